"""Tokens that are rotated or go missing while workers and gateways run."""

from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from tests.harness.agent import held, http_agent
from tests.harness.desk import is_refused
from tests.harness.platform import Platform
from tests.harness.reloads import (
    accepted,
    is_given_up,
    metric,
    start_gateway,
    start_worker,
)
from tests.harness.waiting import until


async def test_a_missing_token_affects_only_its_account(rig, desk, caplog):
    desk.add_group("home", "ira", "play")
    desk.save()
    await start_worker(rig)
    url = await start_gateway(rig)
    desk.token_file("play").unlink()
    await until(lambda: is_refused(url, "play-token"))
    await until(lambda: is_given_up(rig, "play"))
    assert metric("missing_secrets") == 1
    assert metric("failing") == 0
    assert "play.token, which does not exist" in caplog.text
    async with http_agent(url, "ira-token") as agent, http_agent(url, "home-token") as home:
        await agent.trade()
        assert held(await agent.reads_from("snapshot")) == 1
        assert "token is missing" in (await home.error(account="play"))["message"]
        assert "token is missing" in (await home.refusal(account="play"))["message"]
        assert "token is missing" in str(await home.status())

        desk.token_file("play").write_text("play-token")
        await accepted(url, "play-token")
        await home.trade(account="play")
        assert held(await home.status()) == 2
    await rig.shows(1, "id-play")
    await until(lambda: metric("missing_secrets") == 0)


async def test_a_missing_token_does_not_have_one_platform_asked_about_another_s_tokens(rig, desk):
    (rig.folder / "other").mkdir()
    async with Platform(rig.folder / "other").running() as other:
        rig.stack.callback(other.db.close)
        desk.accounts["play"]["url"] = other.url
        desk.save()
        url = await start_gateway(rig)
        desk.token_file("play").unlink()
        await until(lambda: is_refused(url, "play-token"))
        assert await is_refused(url, "next-token-of-play")
        assert rig.platform.calls(token="next-token-of-play") == []


async def test_a_missing_token_does_not_end_the_platform_s_tokens_that_the_file_does_not_name(rig, desk):
    del desk.accounts["play"]
    desk.save()
    url = await start_gateway(rig)
    desk.token_file("ira").unlink()
    await until(lambda: is_refused(url, "ira-token"))
    assert not await is_refused(url, "play-token")


async def test_a_rotated_token_stops_even_if_its_platform_still_takes_it(rig, desk):
    url = await start_gateway(rig)
    assert not await is_refused(url, "ira-token")
    desk.token_file("ira").write_text("second-token")
    await until(lambda: is_refused(url, "ira-token"))


def test_a_token_s_holder_keeps_its_account_when_names_are_swapped(rig, desk):
    environ = rig.environ(TRADING_TOKEN="play-token")
    entry = read_settings(environ).own_entry()
    desk.accounts["ira"], desk.accounts["play"] = desk.accounts["play"], desk.accounts["ira"]
    desk.save()
    found = read_settings(environ, allow_missing=True).scope_of(entry)
    assert (found.name, found.token) == ("ira", "play-token")


async def test_on_stdio_a_read_token_that_was_replaced_still_cannot_trade(rig, desk):
    del desk.accounts["play"]
    desk.accounts["ira"]["read_token_file"] = "read.token"
    desk.save()
    assert not read_settings(rig.environ(TRADING_TOKEN="missing")).own_token_may_write
    assert read_settings(rig.environ(TRADING_TOKEN="ira-token")).own_token_may_write
    (rig.folder / "read.token").write_text("second")
    async with rig.agent_process(TRADING_TOKEN="first") as agent:
        assert "can only read" in (await agent.refusal())["message"]


async def test_a_missing_token_that_only_clients_send_leaves_the_account_to_its_group(rig, desk):
    (rig.folder / "pension.csv").write_text("Symbol,Quantity,Price\nSPY,3,100\n")
    (rig.folder / "pension.token").write_text("pension-token")
    desk.accounts["pension"] = {"backend": "file", "path": "pension.csv", "token_file": "pension.token"}
    desk.add_group("home", "pension")
    desk.save()
    url = await start_gateway(rig)
    (rig.folder / "pension.token").unlink()
    await until(lambda: is_refused(url, "pension-token"))
    async with http_agent(url, "home-token") as home:
        assert held(await home.call("portfolio_status", account="pension")) == 3


async def test_a_token_is_rotated_though_the_file_is_broken(rig, desk):
    desk.add_group("home", "ira")
    desk.save()
    url = await start_gateway(rig)
    refused = metric("reloads_total", outcome="refused")
    desk.path.write_text("[[account")
    await until(lambda: metric("reloads_total", outcome="refused") > refused)
    desk.token_file("home").write_text("second-token")
    await until(lambda: is_refused(url, "home-token"))
    await accepted(url, "second-token")
    assert metric("failing") == 1


async def test_halt_and_doctor_work_for_the_others_while_a_token_is_missing(rig, desk):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    desk.token_file("play").unlink()
    assert "ira (id-ira): halted" in (await rig.run("halt", "--account", "ira")).stdout
    examined = await rig.run("doctor")
    assert examined.returncode == 2
    assert "It answers for id-ira" in examined.stdout
    assert "play.token" in examined.stderr
