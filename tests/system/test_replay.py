import logging
import random
from decimal import Decimal

import pytest

from foliocast.recordings import lines, reading
from paper_backend import recorded_trades
from tests.harness.agent import exact, held
from tests.harness.local_gateway import local_agent
from tests.harness.processes import ROOT, run
from tests.harness.replays import replayed_lines

RECORDINGS = ROOT / "examples" / "recordings"


@pytest.fixture
def replay(caplog):
    """The snapshots of a replay in this process, which must warn of nothing."""

    async def snapshots(environ, path, *, each=False):
        caplog.clear()
        printed = await replayed_lines(environ, path, each=each)
        assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []
        return [exact(line) for line in printed]

    return snapshots


async def replay_command(environ, path, *options):
    result = await run("replay", path, "--json", *options, environ=environ)
    assert result.stderr == ""
    assert result.returncode == 0
    return [exact(line) for line in result.stdout.splitlines()]


def positions(snapshot, *fields):
    return [tuple(p[name] for name in fields) for p in snapshot["stock_positions"] + snapshot["option_positions"]]


def timeless(snapshot):
    return {name: part for name, part in snapshot.items() if name != "freshness"}


async def test_an_ordinary_day_twice_over_with_a_live_account_in_the_settings(rig, tmp_path):
    [snapshot] = await replay_command(rig.environ(), RECORDINGS / "ordinary-day.jsonl")
    assert snapshot["account"]["balance"] == 48_000 - 5358 - 16_122 + Decimal("8086.5")
    assert positions(snapshot, "symbol", "quantity", "avg_price", "current_price") == [
        ("KO", 40, 60, 62),
        ("SPY", 25, 537, Decimal("539.1")),
    ]
    assert snapshot["summary"]["total_pl"] == 564
    assert snapshot["summary"]["day_pl"] == 84
    assert snapshot["account"]["as_of"] == "2026-05-26T15:55:30-04:00"
    assert snapshot["freshness"]["verified"] is True
    (tmp_path / "twice.jsonl").write_text(2 * (RECORDINGS / "ordinary-day.jsonl").read_text())
    assert list(map(timeless, await replay_command(rig.environ(), tmp_path / "twice.jsonl"))) == [timeless(snapshot)]
    assert rig.platform.requests == []
    assert await rig.stored() is None


async def test_options(replay, newcomer):
    [snapshot] = await replay(newcomer, RECORDINGS / "options.jsonl")
    assert snapshot["account"]["balance"] == 100_000 - 1230 - 270 + 475
    assert positions(snapshot, "option_type", "quantity", "market_value", "unrealized_pl") == [("call", 2, 950, 130)]
    assert snapshot["summary"]["day_pl"] == -270


@pytest.mark.parametrize(
    ("name", "equity", "total_pl"),
    [
        ("crash", 9568 + 120 * 385 + 100 * 96 + 150 * 105 + 10_279, -8603),
        ("gap-through-a-stop", 100_000 - 200 * 200 + 100 * 162 + 100 * 158, -8000),
        ("short-put-in-the-money", 100_000 + 533 - 1800, -1267),
        ("a-year-with-deposits", Decimal("34422.60"), Decimal("34422.60") - 20_000 - 12 * 1000 + 500),
    ],
)
async def test_a_scenario_ends_as_the_manual_says_every_time(replay, newcomer, name, equity, total_pl):
    [snapshot] = await replay(newcomer, RECORDINGS / f"{name}.jsonl")
    assert (snapshot["summary"]["equity"], snapshot["summary"]["total_pl"]) == (equity, total_pl)
    assert f"| {equity:,} of " in (ROOT / "docs" / "replay.md").read_text()
    *_, last = await replay(newcomer, RECORDINGS / f"{name}.jsonl", each=True)
    assert timeless(last) == timeless(snapshot)


async def test_a_lapsed_plan_after_each_event(newcomer):
    snapshots = await replay_command(newcomer, RECORDINGS / "lapsed-plan.jsonl", "--each")
    assert [[trade["trade_id"] for trade in s["pending_trades"]] for s in snapshots] == [["t1"], ["t1", "t2"], ["t2"]]
    assert [s["account"]["buying_power"] for s in snapshots] == [57_000, 56_375, 99_375]


async def test_two_accounts(replay, newcomer):
    snapshots = await replay(newcomer, RECORDINGS / "two-accounts.jsonl")
    assert [(s["account"]["account_id"], *positions(s, "quantity", "current_price")) for s in snapshots] == [
        ("desk.a", (7, 537)),
        ("café b", (4, 536)),
    ]


async def test_the_day_when_the_clocks_change(replay, newcomer):
    [snapshot] = await replay(newcomer, RECORDINGS / "clocks-change.jsonl")
    assert [trade["executed_at"][8:] for trade in snapshot["recent_trades"]] == [
        "01T01:10:00-05:00",
        "01T01:50:00-04:00",
        "31T23:00:00-04:00",
    ]
    assert snapshot["summary"]["day_pl"] == 2 * 5 + 2


async def test_an_impossible_line_stops_the_replay_and_no_snapshot_is_printed(newcomer, tmp_path):
    path = tmp_path / "day.jsonl"
    path.write_text((RECORDINGS / "ordinary-day.jsonl").read_text().replace('"quantity": 15', '"quantity": 41'))
    result = await run("replay", path, "--json", "--each", environ=newcomer)
    assert result.returncode == 1
    assert result.stdout == ""
    assert result.stderr == f"Error: {path}, line 7: Cannot sell 41 SPY: the account holds 40.\n"


async def test_record_then_replay_ends_on_the_live_cash_and_holdings(replay, newcomer, tmp_path):
    async with local_agent(newcomer) as agent:
        await agent.trade("buy", 10)
        since = (await agent.trade("buy", 3, "KO"))["executed_at"]
        await agent.trade("buy", 2, option_type="put", strike=400, expiration="2036-06-20")
        await agent.call("execute_trade", trade_id=(await agent.plan())["trade_id"], action="cancel")
        await agent.trade("sell", 4)
        await agent.trade("sell", 3, "KO")
        live = await agent.status()
    for options, trades in [([], 5), (["--since", since, "--account", "paper-001"], 4)]:
        assert (await run("record", tmp_path / "day.jsonl", *options, environ=newcomer)).returncode == 0
        [replayed] = await replay(newcomer, tmp_path / "day.jsonl")
        assert replayed["account"]["balance"] == live["account"]["balance"]
        assert positions(replayed, "symbol", "quantity", "avg_price") == positions(
            live, "symbol", "quantity", "avg_price"
        )
        assert replayed["recent_trades"] == live["recent_trades"][:trades]


async def test_record_keeps_short_sales_spreads_resting_orders_and_deposits(replay, newcomer, tmp_path):
    put = {"option_type": "put", "expiration": "2036-06-20"}
    async with local_agent(newcomer) as agent:
        await agent.trade("sell_short", 10, "KO")
        await agent.trade("buy", 4, "KO")
        assert (await run("account", "deposit", "paper-001", "2500", environ=newcomer)).returncode == 0
        await agent.trade(
            "buy", 1, legs=[{**put, "side": "sell_short", "strike": 400}, {**put, "side": "buy", "strike": 390}]
        )
        await agent.trade("sell_short", 1, "TSLA", limit_price=9000, time_in_force="gtc")
        live = await agent.status()
    assert (await run("record", tmp_path / "day.jsonl", environ=newcomer)).returncode == 0
    recorded = [exact(line) for line in (tmp_path / "day.jsonl").read_text().splitlines()]
    assert recorded[0]["data"] == {
        "balance": 100_000,
        "starting_balance": 100_000,
        "stock_positions": [],
        "option_positions": [],
    }
    sides = [line["data"]["side"] for line in recorded if line["type"] in ("trade.executed", "trade.working")]
    assert sides == ["sell_short", "buy", "sell_short", "buy", "sell_short"]
    assert [line["data"] for line in recorded if line["type"] == "cash.moved"] == [{"kind": "deposit", "amount": 2500}]
    [replayed] = await replay(newcomer, tmp_path / "day.jsonl")
    for name in ("balance", "starting_balance"):
        assert replayed["account"][name] == live["account"][name]
    assert positions(replayed, "symbol", "quantity", "avg_price") == positions(live, "symbol", "quantity", "avg_price")
    assert replayed["recent_trades"] == live["recent_trades"]
    assert replayed["pending_trades"] == live["pending_trades"]


async def test_record_takes_in_bare_signals_fees_and_trades_that_nobody_announced(rig, tmp_path):
    await rig.worker()
    rig.platform.fill("buy", 7, fee=1)
    await rig.announce(body=b"\xffjunk")
    async with rig.agent() as agent:
        live = await agent.trade("sell", 2)
    assert (await rig.run("record", tmp_path / "day.jsonl")).returncode == 0
    [replayed] = await replay_command(rig.environ(), tmp_path / "day.jsonl")
    assert replayed["account"]["balance"] == live["new_balance"]
    assert held(replayed) == 5
    missing = await rig.run("record", tmp_path / "day.jsonl", "--account", "nobody")
    assert missing.returncode == 1
    assert "It has: paper-001" in missing.stderr
    assert len((tmp_path / "day.jsonl").read_text().splitlines()) == 4


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_events_delivered_twice_and_in_any_order_end_on_the_same_snapshot(rig, seed):
    await rig.worker()
    recorded = [line for _, line in reading.read(RECORDINGS / "ordinary-day.jsonl")]
    deliveries = random.Random(seed).sample(2 * recorded, 2 * len(recorded))
    for line in recorded:
        if line.event.type == "trade.executed":
            recorded_trades.fill(
                rig.platform.ledger(), lines.ticket_from_event(line.event), line.event.time.timestamp()
            )
        await rig.announce(body=deliveries.pop().encoded())
    for line in deliveries:
        await rig.announce(body=line.encoded())
    snapshot = await rig.settled(lambda snapshot: snapshot["freshness"]["event_seq"] == 2 * len(recorded))
    assert snapshot["account"]["balance"] == 86_606.5
    assert positions(snapshot, "quantity", "avg_price") == [(25, 537)]
    assert [trade["trade_id"] for trade in snapshot["recent_trades"]] == ["t4", "t3", "t1"]


async def test_a_slip_is_a_warning_on_standard_error_and_lines_out_of_order_are_listed_by_time(newcomer, tmp_path):
    first, second, third = (RECORDINGS / "clocks-change.jsonl").read_text().splitlines()
    (tmp_path / "day.jsonl").write_text("\n".join([second, first.replace('"source"', '"sorce"'), third]))
    result = await run("replay", tmp_path / "day.jsonl", "--json", environ=newcomer)
    assert f" warning foliocast: {tmp_path / 'day.jsonl'}, line 2: `sorce`" in result.stderr
    assert [trade["trade_id"] for trade in exact(result.stdout)["recent_trades"]] == ["t3", "t2", "t1"]
