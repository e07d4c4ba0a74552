"""A worker and an HTTP gateway, both in this process, take up changes of the accounts file."""

import asyncio
import contextlib
import logging
import signal

import nats.errors
import pytest
from prometheus_client import REGISTRY

from foliocast.bootstrap.connector import Connector
from foliocast.commands import gateway, worker
from foliocast.settings import read_settings, reloading
from foliocast.settings.database_url import sqlite_url
from tests.harness.agent import held, http_agent
from tests.harness.desk import Desk, is_refused
from tests.harness.platform import Platform
from tests.harness.processes import free_port, listening
from tests.harness.waiting import until

URI = "portfolio://status"


@pytest.fixture
def desk(rig, monkeypatch, caplog):
    monkeypatch.setattr(reloading, "LOOK_EVERY", 0.02)
    monkeypatch.setattr(reloading, "SETTLE_SECONDS", 0.02)
    monkeypatch.setattr(reloading, "RETRY_EVERY", 0.05)
    caplog.set_level(logging.INFO, reloading.__name__)
    return Desk(rig, "ira", "play")


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"foliocast_config_{name}", labels)


def start(rig, command):
    task = asyncio.create_task(command)
    rig.stack.push_async_callback(asyncio.wait, [task])
    rig.stack.callback(task.cancel)
    return task


async def start_worker(rig):
    task = start(rig, worker.work(read_settings(rig.environ()), None, None))
    await rig.settled(account_id="id-ira")
    await rig.settled(account_id="id-play")
    return task


async def start_gateway(rig):
    port = free_port()
    start(rig, gateway.on_http(read_settings(rig.environ()), ("127.0.0.1", port), None))
    await until(lambda: listening(port))
    return f"http://127.0.0.1:{port}/mcp"


async def accepted(url, token):
    async def is_accepted():
        return not await is_refused(url, token)

    await until(is_accepted)


async def saved(desk, readers=1):
    """Returns once that many workers and gateways have taken it up."""
    wanted = metric("reloads_total", outcome="applied") + readers
    desk.save()
    await until(lambda: metric("reloads_total", outcome="applied") >= wanted)


async def no_worker_has(rig, name):
    try:
        await rig.refresh(account_id=f"id-{name}")
    except nats.errors.NoRespondersError:
        return True
    return False


async def is_given_up(rig, name):
    """A request that is on its way while the worker unsubscribes gets no answer, and so tells nothing."""
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(no_worker_has(rig, name), 1)
    return False


@pytest.mark.parametrize("text", ["[[account", None])
async def test_a_broken_file_leaves_the_last_good_one_in_force_until_it_is_mended(rig, desk, caplog, text):
    await start_worker(rig)
    url = await start_gateway(rig)
    refused = metric("reloads_total", outcome="refused")
    if text is None:
        desk.path.unlink()
    else:
        desk.path.write_text(text)
    await until(lambda: metric("reloads_total", outcome="refused") == refused + 2)
    assert metric("failing") == 1
    assert "the last good one stays in force" in caplog.text
    assert "FOLIOCAST_CONFIG" in caplog.text
    async with http_agent(url, "ira-token") as agent:
        await agent.trade()
    await rig.shows(1, "id-ira")
    assert metric("reloads_total", outcome="refused") == refused + 2

    desk.add("new")
    await saved(desk, readers=2)
    assert metric("failing") == 0
    await rig.settled(account_id="id-new")


async def test_a_refused_file_is_taken_up_once_a_token_file_that_only_it_names_is_mended(rig, desk, caplog):
    url = await start_gateway(rig)
    desk.add_group("home", "ira")
    desk.token_file("home").write_text("ira-token")
    desk.save()
    await until(lambda: "have the same token" in caplog.text)
    desk.token_file("home").write_text("home-token")
    await accepted(url, "home-token")
    assert metric("failing") == 0


async def test_a_bug_in_a_reload_stops_neither_the_worker_nor_later_reloads(rig, desk, caplog, monkeypatch):
    working = await start_worker(rig)
    desk.add("new")
    with monkeypatch.context() as patch:
        patch.setattr(reloading, "read_settings", lambda *_, **__: 1 / 0)
        desk.save()
        await until(lambda: "ZeroDivisionError" in caplog.text or working.done())
        assert not working.done()
        assert metric("failing") == 1
    await saved(desk)
    await rig.settled(account_id="id-new")


async def test_sighup_has_the_file_read_at_once(rig, desk, monkeypatch):
    monkeypatch.setattr(reloading, "LOOK_EVERY", 3600)
    await start_worker(rig)
    for name in "new", "newer":  # the reading that follows the start could find the first
        desk.add(name)
        desk.save()
        signal.raise_signal(signal.SIGHUP)
        await rig.settled(account_id=f"id-{name}")


async def test_a_token_file_that_never_rests_does_not_hold_up_a_reload(rig, desk):
    async def keep_touching():
        while True:
            desk.token_file("play").touch()
            await asyncio.sleep(0)

    await start_worker(rig)
    start(rig, keep_touching())
    desk.add("new")
    desk.save()
    await rig.settled(account_id="id-new")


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


async def test_a_group_comes_changes_and_goes(rig, desk):
    rig.platform.fill(quantity=1, account_id="id-ira")
    rig.platform.fill(quantity=10, account_id="id-play")
    url = await start_gateway(rig)
    desk.add_group("home", "ira", "play")
    await saved(desk)
    async with http_agent(url, "home-token") as home:
        assert held(await home.status()) == 11
        desk.add_group("home", "play")
        await saved(desk)
        assert held(await home.status()) == 10
        assert (await home.error(account="ira"))["code"] == "invalid_request"
    del desk.groups["home"]
    await saved(desk)
    assert await is_refused(url, "home-token")
    assert not await is_refused(url, "play-token")


async def test_a_limit_comes_changes_and_goes(rig, desk):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    await start_worker(rig)
    url = await start_gateway(rig)
    async with http_agent(url, "ira-token") as ira, http_agent(url, "play-token") as play:
        plan = await ira.plan(quantity=10)
        desk.accounts["ira"]["max_order"] = 1
        await saved(desk, readers=2)
        assert (await ira.confirm(plan))["code"] == "not_allowed"
        assert (await ira.refusal())["code"] == "not_allowed"
        await play.trade()

        desk.accounts["ira"]["max_order"] = 2000
        await saved(desk, readers=2)
        await ira.trade()
        assert (await ira.refusal(quantity=10))["code"] == "not_allowed"

        del desk.accounts["ira"]["max_order"]
        await saved(desk, readers=2)
        await ira.trade(quantity=10)


@pytest.mark.parametrize("meanwhile", ["its token is missing", "its backend is down"])
async def test_a_limit_goes_though_it_was_removed_while_its_account_was_out_of_reach(rig, desk, meanwhile):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    desk.accounts["ira"]["max_order"] = 1
    desk.add_group("home", "ira")
    desk.save()
    url = await start_gateway(rig)
    async with http_agent(url, "ira-token") as ira:
        assert (await ira.refusal())["code"] == "not_allowed"
        del desk.accounts["ira"]["max_order"]
        if meanwhile == "its token is missing":
            desk.accounts["ira"]["token_file"] = "nowhere.token"
            await saved(desk)
            desk.accounts["ira"]["token_file"] = "ira.token"
            await saved(desk)
        else:
            with rig.platform.holding():
                await saved(desk)
                desk.accounts["ira"]["rate_limit"] = 600
                await saved(desk)
        await ira.trade()


async def test_a_subscriber_hears_of_its_account_through_a_reload_and_a_removed_one_s_stream_ends(rig, desk):
    await start_worker(rig)
    url = await start_gateway(rig)
    seen = await rig.watch("id-ira")
    async with (
        http_agent(url, "ira-token") as ira,
        http_agent(url, "play-token") as play,
        ira.client.listen(resource_subscriptions=[URI]) as changes,
        play.client.listen(resource_subscriptions=[URI]) as ending,
    ):
        del desk.accounts["play"]
        desk.add("new")
        await saved(desk, readers=2)
        async with asyncio.timeout(20):
            assert [change async for change in ending] == []
            rig.platform.fill(account_id="id-ira")
            await rig.announce("id-ira")
            assert (await anext(changes)).uri == URI
    await until(lambda: held(seen[-1]) == 1)
    assert await no_worker_has(rig, "play")
    await rig.announce("id-play")
    await rig.acknowledged()


async def test_a_second_entry_for_one_account_is_left_out_until_the_first_goes(rig, desk, caplog):
    await start_worker(rig)
    desk.accounts["twin"] = desk.accounts["ira"]
    await saved(desk)
    await until(lambda: "twin is left out" in caplog.text)
    del desk.accounts["ira"]
    await saved(desk)
    rig.platform.fill(account_id="id-ira")
    await rig.announce("id-ira")
    await rig.shows(1, "id-ira")


async def test_an_entry_that_turns_out_late_to_be_a_second_one_does_not_stop_a_reloaded_worker(rig, desk, caplog):
    del desk.accounts["play"]
    desk.accounts["ira"]["routes.account"] = "/slow"
    desk.save()
    arrived = asyncio.Event()
    answer = asyncio.Event()

    async def slowly(request):
        arrived.set()
        await answer.wait()
        return as_account

    async def as_account(scope, receive, send):
        await rig.platform.app(scope | {"path": scope["path"].replace("/slow", "/account")}, receive, send)

    with rig.platform.hooked(slowly, "/slow"):
        working = start(rig, worker.work(read_settings(rig.environ()), None, None))
        await arrived.wait()
        desk.accounts["twin"] = {"url": rig.platform.url, "token_file": "ira.token"}
        desk.save()
        await rig.settled(account_id="id-ira")
        answer.set()
        await until(lambda: "ira is left out" in caplog.text or working.done())
    assert not working.done()


async def test_after_a_restart_of_nats_a_worker_answers_for_the_accounts_that_it_has_now(rig, desk):
    await start_worker(rig)
    del desk.accounts["play"]
    desk.add("new")
    await saved(desk)
    await rig.settled(account_id="id-new")
    await rig.server.restart(empty=True)
    await rig.settled(account_id="id-new")
    assert not await no_worker_has(rig, "new")
    assert await no_worker_has(rig, "play")


async def test_a_gateway_on_stdio_follows_its_group(rig, desk):
    rig.platform.fill(quantity=1, account_id="id-ira")
    rig.platform.fill(quantity=10, account_id="id-play")
    desk.add_group("home", "ira")
    desk.save()

    async def shares_are(expected):
        answer = await agent.attempt("portfolio_status")
        return (answer["error"]["code"] if "error" in answer else held(answer)) == expected

    async with rig.agent_process(FOLIOCAST_GROUP="home") as agent:
        assert await shares_are(1)
        del desk.groups["home"]
        desk.save()
        await until(lambda: shares_are("unauthorized"))
        desk.add_group("home", "ira", "play")
        desk.save()
        await until(lambda: shares_are(11))


async def test_the_changes_of_an_added_holdings_file_are_announced(rig, desk):
    await start_worker(rig)
    export = rig.folder / "pension.csv"
    export.write_text("Symbol,Quantity,Price\nSPY,3,100\n")
    desk.accounts["pension"] = {"backend": "file", "path": export.name}
    await saved(desk)
    await rig.shows(3, "pension")
    export.write_text("Symbol,Quantity,Price\nSPY,40,100\n")
    await rig.shows(40, "pension")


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
    assert read_settings(rig.environ(TRADING_TOKEN="missing")).own_token_only_reads
    assert not read_settings(rig.environ(TRADING_TOKEN="ira-token")).own_token_only_reads
    (rig.folder / "read.token").write_text("second")
    async with rig.agent_process(TRADING_TOKEN="first") as agent:
        assert "can only read" in (await agent.refusal())["message"]


async def test_a_reload_before_the_first_call_is_kept(rig, desk):
    connector = Connector(read_settings(rig.environ()))
    rig.stack.push_async_callback(connector.aclose)
    del desk.accounts["play"]
    desk.save()
    await connector.take(read_settings(rig.environ(), allow_missing=True))
    assert [account.name for account in (await connector.open()).settings.accounts] == ["ira"]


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


async def test_limits_stay_with_their_accounts_when_names_are_swapped_and_one_limit_goes(rig, desk):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    desk.accounts["ira"]["max_order"] = 1
    desk.accounts["play"]["max_daily"] = 1
    desk.save()
    await start_worker(rig)
    url = await start_gateway(rig)
    async with http_agent(url, "ira-token") as ira, http_agent(url, "play-token") as play:
        assert (await ira.refusal())["code"] == "not_allowed"
        del desk.accounts["ira"]["max_order"]
        desk.accounts["ira"], desk.accounts["play"] = desk.accounts["play"], desk.accounts["ira"]
        await saved(desk, readers=2)
        await ira.trade()
        assert (await play.refusal())["code"] == "not_allowed"


async def test_halt_and_doctor_work_for_the_others_while_a_token_is_missing(rig, desk):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    desk.token_file("play").unlink()
    assert "ira (id-ira): halted" in (await rig.run("halt", "--account", "ira")).stdout
    examined = await rig.run("doctor")
    assert examined.returncode == 2
    assert "It answers for id-ira" in examined.stdout
    assert "play.token" in examined.stderr
