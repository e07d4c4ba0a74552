"""Account commands and resting orders, on the real embedded stack."""

import asyncio
import json
import time
from datetime import datetime

import nats
import pytest

from foliocast import __version__
from foliocast.settings import read_settings
from foliocast.stack.supervisor import Supervisor
from tests.harness.agent import exact, held, stdio_agent
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.local_gateway import local_agent
from tests.harness.processes import run
from tests.harness.resting import coming_low, place_limit
from tests.harness.stacks import paper_client, processes_in, stack_folder, stack_process, status
from tests.harness.waiting import until

LEADS = (4, 8, 16, 32)
"""Seconds from placing an order to its fill. A machine that was too slow for one gets the next."""


@pytest.fixture
def environ(newcomer):
    """No snapshot expires, so only an event can bring a change to light."""
    return newcomer | {"CACHE_TTL_PORTFOLIO": "600", "FOLIOCAST_KEEP_WARM": "0"}


async def account(*arguments, environ):
    result = await run("account", *arguments, environ=environ)
    assert result.returncode == 0, result.stderr
    assert result.stderr == ""
    return result.stdout


async def test_the_very_next_read_shows_a_deposit_a_withdrawal_and_a_reset(environ):
    async with local_agent(environ) as agent:
        await agent.status()
        steps = ("deposit paper-001 $2,500.50", 102_500.5), ("withdraw paper-001 102500.50", 0), ("reset -y", 100_000)
        for command, cash in steps:
            await account(*command.split(), environ=environ)
            answer = await agent.status()
            assert answer["account"]["balance"] == cash
            assert (answer["summary"]["total_pl"], answer["summary"]["day_pl"]) == (0, 0)
            assert answer["freshness"]["source"] == "snapshot"


async def test_a_command_does_not_return_before_the_stack_has_announced_its_change(environ):
    await status(environ)
    backend = stack_process(environ, "supervisor")  # the paper backend runs in it
    backend.suspend()
    try:
        result = await run("account", "deposit", "paper-001", "1", environ=environ)
    finally:
        backend.resume()
    assert result.returncode == 0
    assert "has not announced this yet" in result.stderr


async def test_the_first_read_shows_a_deposit_that_was_made_while_the_stack_was_down(environ):
    await status(environ)
    await run("down", environ=environ)
    await account("deposit", "paper-001", "1", environ=environ)
    assert (await status(environ))["account"]["balance"] == 100_001


async def test_a_deleted_account_is_served_no_more_and_a_gateway_with_no_settings_gets_a_new_one(environ):
    async with local_agent(environ) as default:
        await default.trade("buy", 3)
        variables = stack_folder(environ).state().variables
        async with local_agent(environ | variables) as by_token:
            assert held(await by_token.status()) == 3
            assert (await run("account", "delete", "paper-001", environ=environ, stdin=b"n\n")).returncode == 1
            assert held(await by_token.status()) == 3
            assert "Opened paper-002" in await account("delete", "paper-001", "--yes", environ=environ)
            assert (await by_token.error())["code"] == "unauthorized"
        answer = await default.status()
        assert (answer["account"]["account_id"], held(answer)) == ("paper-002", 0)
        assert answer["freshness"]["source"] == "snapshot"


async def test_a_resting_order_s_fill_is_announced_and_reaches_the_bucket_with_nobody_reading(environ):
    await status(environ)
    events = []

    async def note(message):
        events.append(exact(message.data))

    async with await nats.connect(stack_folder(environ).state().variables["NATS_URL"]) as connection:
        await connection.subscribe("foliocast.trades.paper-001", cb=note)
        bucket = await connection.jetstream().key_value("foliocast_snapshots")
        async with paper_client(environ) as http:
            for lead in LEADS:
                low = coming_low(time.time(), lead)
                order = await place_limit(http, low.symbol, low.ask)
                if order["status"] == "working":
                    break
        assert order["status"] == "working"

        async def fills_in_bucket():
            trades = exact((await bucket.get("paper-001")).value)["recent_trades"]
            return [trade["price"] for trade in trades if trade["trade_id"] == order["trade_id"]]

        assert await until(fills_in_bucket, 60) == [low.ask]
    steps = [event["type"] for event in events if event["data"].get("trade_id") == order["trade_id"]]
    assert steps == ["trade.planned", "trade.working", "trade.executed"]


async def test_an_order_that_was_reached_while_the_stack_was_down_fills_at_that_time_and_price(environ):
    for lead in LEADS:
        await status(environ)
        low = coming_low(time.time(), lead)
        async with paper_client(environ) as http:
            order = await place_limit(http, low.symbol, low.ask)
        assert (await run("down", environ=environ)).stdout == "Stopped 1 stack.\n"
        if time.time() < low.second:
            break
    assert time.time() < low.second
    await until(lambda: time.time() > low.second + 1, 60)
    fill = (await status(environ))["recent_trades"][0]
    assert (fill["trade_id"], fill["price"]) == (order["trade_id"], low.ask)
    assert datetime.fromisoformat(fill["executed_at"]).timestamp() == low.second


async def would_stay_up(environ):
    """Whether a supervisor with no client and no time to linger goes on."""
    folder = stack_folder(environ)
    idle = asyncio.create_task(Supervisor(read_settings(environ), folder).until_idle(0))
    await asyncio.sleep(0)
    return idle.cancel()


async def test_on_real_prices_a_working_order_keeps_the_stack_up_and_down_says_that_it_cannot_fill(newcomer, tmp_path):
    async with AlpacaStandIn(tmp_path).running() as broker:
        environ = newcomer | broker.variables | {"FOLIOCAST_PRICES": "alpaca"}
        await status(environ)
        await status(newcomer)
        assert not await would_stay_up(environ)
        async with paper_client(newcomer) as http:
            await place_limit(http, "KO", 1)
        async with paper_client(environ) as http:
            orders = [await place_limit(http, "KO", 1) for _ in range(2)]
        assert await would_stay_up(environ)
        assert not await would_stay_up(newcomer)

        stopped = await run("down", environ=newcomer)
        assert "\n2 working orders on real prices cannot fill until the stack runs again." in stopped.stdout
        assert processes_in(tmp_path) == []

        await status(environ)
        async with paper_client(environ) as http:
            for order in orders:
                await http.delete(f"/trades/{order['trade_id']}")
        assert not await would_stay_up(environ)


async def test_the_very_next_read_shows_that_a_split_has_ended_an_order(environ, tmp_path):
    async with AlpacaStandIn(tmp_path).running() as broker:
        environ = environ | broker.variables | {"FOLIOCAST_PRICES": "alpaca"}
        async with local_agent(environ) as agent:
            await agent.status()
            async with paper_client(environ) as http:
                await place_limit(http, "KO", 1)
            printed = await account("split", "paper-001", "ko", "4:1", "--ex-date", "2020-06-10", environ=environ)
            assert printed.startswith("Applied a 4:1 split of KO to paper-001. Open orders ended: 1.")
            assert (await agent.status())["pending_trades"] == []


def pass_off_as_released(environ):
    """Leave the running stack's state with only the fields that version 0.1.0 wrote. Returns its supervisor."""
    path = stack_folder(environ).path / "state.json"
    state = json.loads(path.read_text())
    path.write_text(json.dumps({name: state[name] for name in ("variables", "ports", "password", "processes")}))
    return state["processes"]["supervisor"][0]


@pytest.mark.parametrize("command", ["status", "account list"])
async def test_an_older_stack_is_replaced_and_its_gateway_carries_on(newcomer, command):
    async with stdio_agent(newcomer) as agent:
        await agent.trade("buy", 1)
        old = pass_off_as_released(newcomer)
        result = await run(*command.split(), environ=newcomer)
        assert result.returncode == 0
        assert "older foliocast" in result.stderr
        assert stack_process(newcomer, "supervisor").pid != old
        assert held(await until(lambda: agent.reads_from("snapshot"))) == 1


async def test_an_older_stack_of_other_settings_is_stopped_because_it_shares_the_database(newcomer):
    other = newcomer | {"FOLIOCAST_NAMESPACE": "other"}
    await status(other)
    pass_off_as_released(other)
    await status(newcomer)
    assert not stack_folder(other).running.held_elsewhere()


async def test_a_stack_that_is_as_new_or_newer_is_left_alone(newcomer):
    await status(newcomer)
    folder = stack_folder(newcomer)
    state = folder.state()
    for version in __version__, "10.0.0":
        state.version = version
        folder.save(state)
        await status(newcomer)
        assert folder.state().processes == state.processes


@pytest.mark.parametrize("command", ["status", "account new"])
async def test_an_older_stack_that_cannot_be_stopped_is_named_and_its_database_is_not_touched(newcomer, command):
    folder = stack_folder(newcomer)
    folder.create()
    # As one in another container looks: its locks are held, and its pids name nothing here.
    folder.running.take()
    folder.ready.take()
    state = {"ports": {"paper": 1}, "processes": {"supervisor": [2**22 + 1, 0]}}
    (folder.path / "state.json").write_text(json.dumps(state))
    result = await run(*command.split(), environ=newcomer)
    folder.running.release()
    folder.ready.release()
    assert result.returncode == 1
    assert "Run `foliocast down`" in result.stderr
    assert not read_settings(newcomer).paper_path.exists()
