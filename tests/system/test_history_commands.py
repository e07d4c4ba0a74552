import csv
import io
import json
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from foliocast.playback.dry_run import playable_lines
from foliocast.recordings import lines
from foliocast.terminal import curve, trades_csv
from schemas.history import PastTrade
from schemas.times import NewYorkTime
from tests.harness.agent import exact, held
from tests.harness.local_gateway import local_agent
from tests.harness.processes import run
from tests.harness.sandboxes import attached_sandbox, event, moved, priced, traded


def at(time):
    return f"2026-02-02T{time}:00-05:00"


A_BAD_DAY = [
    traded("buy", 100, "SPY", 500, at("09:30"), trade_id="=cmd|' /C calc'!A0"),
    priced("SPY", 480, at("10:30")),
    moved("deposit", 2000, at("11:00")),
    traded("sell", 40, "SPY", 470, at("12:00")),
    priced("SPY", 400, at("14:00")),
    moved("dividend", 25, at("15:00")),
    priced("SPY", 450, at("16:00")),
]


async def test_history_trades_and_status_at(tmp_path):
    async with attached_sandbox(tmp_path, A_BAD_DAY) as box:
        drawn = (await box.run("history", "--benchmark", "spy")).stdout
        as_json = exact((await box.run("history", "--period", "ALL", "--json")).stdout)
        from_the_tool = await box.agent.call("portfolio_history", period="all")
        table = (await box.run("trades")).stdout
        rows = list(csv.DictReader(io.StringIO((await box.run("trades", "--csv")).stdout)))
        then = exact((await box.run("status", "--at", "2026-02-02 11:30", "--json")).stdout)
        too_early = await box.run("status", "--at", "2025-01-01", "--json")
    assert "-4,175.00" in drawn and "█" in drawn and "SPY" in drawn
    assert as_json | {"freshness": None} == from_the_tool | {"freshness": None}
    assert "Realized in all: -1,200.00" in table
    assert [(row["side"], row["realized_pl"]) for row in rows] == [("sell", "-1200.00"), ("buy", "")]
    assert rows[1]["trade_id"].startswith("'=")
    assert (then["account"]["as_of"], then["summary"]["equity"], held(then)) == (at("11:00"), 100_000, 100)
    assert len(then["recent_trades"]) == 1
    assert (too_early.returncode, exact(too_early.stdout)["error"]["code"]) == (1, "rejected")


@pytest.mark.parametrize("arguments", [["--csv", "--json"], ["--start", "3/4/2026"]], ids=str)
async def test_wrong_usage_starts_no_stack(newcomer, tmp_path, arguments):
    assert (await run("trades", *arguments, environ=newcomer)).returncode == 2
    assert not (tmp_path / "home").exists()


async def test_a_bad_day_is_recorded_with_its_prices_and_replays_through_the_same_equities(tmp_path):
    order = event("trade.working", at("09:31"), trade_id="o", symbol="SPY", side="buy", quantity=1, limit_price=300)
    async with attached_sandbox(tmp_path) as box:
        equities = [(await box.send(line))["summary"]["equity"] for line in [A_BAD_DAY[0], order, *A_BAD_DAY[1:]]]
        recorded = await box.run("record", tmp_path / "day.jsonl")
        assert (recorded.returncode, recorded.stderr) == (0, "")
        replayed = await box.run("replay", tmp_path / "day.jsonl", "--json", "--each")
    replayed_equities = [exact(line)["summary"]["equity"] for line in replayed.stdout.splitlines()]
    assert list(dict.fromkeys(replayed_equities)) == list(dict.fromkeys(equities))


async def test_a_fill_that_was_corrected_is_recorded_as_corrected(tmp_path):
    stop = event("trade.working", at("10:00"), trade_id="stop", symbol="SPY", side="sell", quantity=50, stop_price=95)
    async with attached_sandbox(tmp_path) as box:
        await box.send(traded("buy", 50, "SPY", 100, at("09:30")), stop, priced("SPY", 90, at("11:00")))
        await box.send(traded("sell", 50, "SPY", 94, at("11:01"), trade_id="stop"))
        assert (await box.run("record", tmp_path / "day.jsonl")).returncode == 0
        replayed = exact((await box.run("replay", tmp_path / "day.jsonl", "--json")).stdout)
    assert [trade["price"] for trade in replayed["recent_trades"]] == [94, 100]
    assert replayed["summary"]["total_pl"] == replayed["summary"]["day_pl"] == -300


async def test_record_adds_what_nobody_announced(rig, tmp_path):
    rig.variables["FOLIOCAST_DATABASE_URL"] = f"sqlite:///{tmp_path}/history.db"
    await rig.worker()
    async with rig.agent() as agent:
        await agent.call("portfolio_changes")
        rig.platform.fill("buy", 5, "KO", price=60)
        rig.platform.ledger().move_cash("dividend", Decimal(12), rig.platform.clock())
        await rig.announce()
        live = await agent.status()
    assert (await rig.run("record", tmp_path / "day.jsonl")).returncode == 0
    written = [json.loads(line) for line in (tmp_path / "day.jsonl").read_text().splitlines()]
    assert written[0]["data"]["balance"] == 100_000
    assert [line["data"] for line in written if line["type"] == "cash.moved"] == [{"kind": "dividend", "amount": 12}]
    replayed = exact((await rig.run("replay", tmp_path / "day.jsonl", "--json")).stdout)
    assert replayed["summary"]["equity"] == live["summary"]["equity"]


def test_a_price_that_would_fill_an_order_is_left_out_of_a_recording():
    events = [
        event("account.opened", at("09:00"), balance=1000),
        event("trade.working", at("09:31"), trade_id="o", symbol="SPY", side="buy", quantity=1, limit_price=300),
        *(priced("SPY", price, at("10:00")) for price in (301, 300, 302)),
    ]
    parsed = [lines.line_of({"subject": "a", **each}, str(number)) for number, each in enumerate(events)]
    assert [line.content.price for line in playable_lines(parsed)[2:]] == [301, 302]


async def test_the_embedded_stack_needs_no_set_up_and_its_history_outlasts_it(newcomer, tmp_path):
    async with local_agent(newcomer) as agent:
        await agent.trade("buy", 10)
        assert len((await agent.call("portfolio_changes"))["trades"]) == 1
    await run("down", environ=newcomer)
    assert (await run("account", "deposit", "paper-001", "5000", environ=newcomer)).returncode == 0
    history = exact((await run("history", "--json", environ=newcomer)).stdout)
    assert (history["start_equity"], history["net_deposits"]) == (100_000, 5000)
    assert [warning["code"] for warning in history["warnings"]] == ["simulated_prices"]
    assert (tmp_path / "home" / "foliocast.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1", "a;=1", 'a,"=1'])
def test_no_cell_can_be_taken_for_a_formula(text):
    numbers = {"quantity": Decimal(1), "price": Decimal("1E+3"), "realized_pl": Decimal(-5)}
    trade = PastTrade(trade_id=text, symbol=text, side="sell", executed_at=NewYorkTime.at(0), **numbers)
    written = trades_csv.text([trade])
    [row] = csv.DictReader(io.StringIO(written))
    assert (row["price"], row["realized_pl"]) == ("1000", "-5")
    for cell in row["trade_id"], row["symbol"]:
        parts = cell.replace(";", ",").split(",")
        assert not any(part.lstrip(' "').startswith(tuple("=+-@\t\r\uff1d")) for part in parts)


def test_the_curve_follows_time_and_fits_its_width():
    start = datetime.fromisoformat(at("09:00"))
    points = [(start + timedelta(hours=hours), Decimal(value)) for hours, value in [(0, 100), (1, 200), (4, 150)]]
    top, *_, bottom, times = drawn = curve.lines(points, 47)
    assert max(map(len, drawn)) == 47
    assert top == "200.00 " + " " * 10 + "█" * 29
    assert bottom == "100.00 " + "▁" * 10 + "█" * 30
    assert times.split() == ["Feb", "02", "09:00", "Feb", "02", "13:00"]
    assert len(curve.lines([(start, Decimal(5))] * 2, 40, ascii_only=True)) == 2
