"""Accounts, groups and limits that come, change and go while workers and gateways run."""

import asyncio

import pytest

from foliocast.commands import worker
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from portfolio.orders.oversight import Oversight
from tests.harness.agent import held, http_agent
from tests.harness.databases import opened
from tests.harness.desk import is_refused
from tests.harness.reloads import (
    no_worker_has,
    saved,
    start,
    start_gateway,
    start_worker,
)
from tests.harness.waiting import until

URI = "portfolio://status"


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


async def may_buy(agent, quantity):
    """A worker that was storing the last limit as the file changed stores the new one a moment later."""
    return "error" not in await agent.attempt("plan_trade", symbol="SPY", side="buy", quantity=quantity)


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
        await until(lambda: may_buy(ira, 1))
        await ira.trade()
        assert (await ira.refusal(quantity=10))["code"] == "not_allowed"

        del desk.accounts["ira"]["max_order"]
        await saved(desk, readers=2)
        await until(lambda: may_buy(ira, 10))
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


async def test_a_worker_withdraws_a_limit_though_a_second_reload_comes_before_it_could(rig, desk):
    url = sqlite_url(rig.folder / "foliocast.db")
    rig.variables["FOLIOCAST_DATABASE_URL"] = url
    desk.accounts["ira"]["max_order"] = 1
    desk.save()
    await start_worker(rig)

    async def has_a_limit(expected):
        stored = await Oversight(database, "a test").rules()
        return any(rules.any_set for rules in stored.values()) == expected

    async with opened(url) as database:
        await until(lambda: has_a_limit(True))
        with rig.platform.holding():
            del desk.accounts["ira"]["max_order"]
            await saved(desk)
            desk.accounts["ira"]["rate_limit"] = 600
            await saved(desk)
        await until(lambda: has_a_limit(False))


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
