"""The history's tools, on accounts whose prices and clock a test sets."""

from decimal import Decimal

import pytest

from tests.harness.agent import held
from tests.harness.processes import ROOT
from tests.harness.sandboxes import attached_sandbox, event, moved, priced, traded
from tests.harness.waiting import until

RECORDINGS = ROOT / "examples" / "recordings"


def on(day, time="12:00:00"):
    return f"2026-02-{day:02}T{time}-05:00"


def published_example(days):
    """The time-weighted example of Portfolio Performance's manual. Each deposit stays in cash."""
    position = {"symbol": "XYZ", "quantity": 1, "avg_price": 177.94}
    return [
        event("account.opened", on(days[0]), balance=0, stock_positions=[position]),
        priced("XYZ", 160.26, on(days[1])),
        moved("deposit", 84, on(days[2])),
        priced("XYZ", 180.57, on(days[3])),
        moved("deposit", 67, on(days[4])),
        priced("XYZ", 275.82, on(days[5])),
    ]


@pytest.mark.parametrize(
    ("days", "lines_in_the_file"),
    [((2, 3, 4, 10, 11, 20), 0), ((2, 3, 3, 10, 10, 20), 6), ((2,) * 6, 0), ((2,) * 6, 3), ((2,) * 6, 6)],
    ids=str,
)
async def test_the_published_time_weighted_return(tmp_path, days, lines_in_the_file):
    lines = published_example(days)
    async with attached_sandbox(tmp_path, lines[:lines_in_the_file]) as box:
        for line in lines[lines_in_the_file:]:
            await box.send(line)
        history = await box.agent.call("portfolio_history", period="all")
    assert history["warnings"] == []
    assert history["return_pct"] == Decimal("25.58")
    assert history["max_drawdown_pct"] == Decimal("9.94")
    assert (history["start_equity"], history["end_equity"]) == (Decimal("177.94"), Decimal("426.82"))
    assert (history["net_deposits"], history["pl"]) == (151, Decimal("97.88"))
    assert (history["from"], history["to"]) == (on(days[0]), on(days[-1]))


A_WEEK = [
    priced("SPY", 500, on(2)),
    traded("buy", 100, "SPY", 500, on(2, "13:00:00")),
    priced("SPY", 550, on(3)),
    traded("sell", 40, "SPY", 550, on(3, "13:00:00")),
    moved("dividend", 120, on(4)),
    priced("SPY", 495, on(5)),
    traded("sell_short", 10, "KO", 70, on(5, "13:00:00")),
    moved("withdrawal", -5000, on(6, "09:00:00")),
    traded("buy", 10, "KO", 75, on(6, "10:00:00")),
]


@pytest.mark.parametrize("is_file", [True, False])
async def test_a_week_of_trading(tmp_path, is_file):
    async with attached_sandbox(tmp_path, A_WEEK if is_file else None) as box:
        if not is_file:
            await box.send(*A_WEEK)
        call = box.agent.call

        whole = await call("portfolio_history", benchmark="SPY")
        assert (whole["pl"], whole["realized_pl"], whole["net_deposits"]) == (1770, 1950, -5000)
        assert whole["benchmark"] == {"symbol": "SPY", "return_pct": -1}
        assert whole["max_drawdown_pct"] == Decimal("3.19")
        assert whole["warnings"] == []

        one_day = await call("portfolio_history", start="2026-02-03", end="2026-02-03", benchmark="QQQ")
        assert (one_day["pl"], one_day["return_pct"], one_day["realized_pl"]) == (5000, 5, 2000)
        assert one_day["benchmark"] == {"symbol": "QQQ", "return_pct": None}
        assert [warning["code"] for warning in one_day["warnings"]] == ["no_benchmark"]

        today = await call("portfolio_history", period="1d")
        assert today["pl"] == (await box.agent.status())["summary"]["day_pl"] == -50

        trades = await call("list_trades")
        assert [trade.get("realized_pl") for trade in trades["trades"]] == [-50, None, 2000, None]
        assert (trades["realized_pl"], trades["next_offset"], trades["warnings"]) == (1950, None, [])
        assert (await call("list_trades", symbols="ko"))["realized_pl"] == -50
        assert len((await call("list_trades", start="2026-02-03", end="2026-02-05"))["trades"]) == 2

        then = await call("list_positions", at=on(3, "12:30:00"))
        assert (held(then), then["stock_positions"][0]["current_price"]) == (100, 550)
        assert then["as_of"] == on(3)
        assert then["freshness"]["source"] == "history"
        assert held(await call("list_positions", at="2026-02-03")) == 60
        assert held(await call("list_positions", at="1d"), "KO") == 0
        assert held(await call("list_positions", at="2h"), "KO") == -10
        assert "was opened at 2026-02-02T12" in (await box.agent.error("list_positions", at="2026-01-01"))["message"]
        assert "in the future" in (await box.agent.error("list_positions", at="2026-03-01"))["message"]

        changes = await call("portfolio_changes")
        assert (changes["equity_change"], changes["cash_change"], changes["net_deposits"]) == (-5050, -5750, -5000)
        assert changes["positions"] == [{"symbol": "KO", "quantity_before": -10, "quantity_after": 0}]


@pytest.mark.parametrize("is_file", [True, False])
async def test_what_the_clock_brings_about_counts_on_its_own_day_and_a_late_line_where_it_comes(tmp_path, is_file):
    put = {"option_type": "put", "strike": 100, "expiration": "2026-02-13"}
    lines = [
        priced("XYZ", 100, on(2)),
        traded("sell_short", 2, "XYZ", 3, on(2), **put),
        priced("XYZ", 92, on(9)),
        event("account.changed", on(17)),
        moved("deposit", 5000, on(4)),
    ]
    async with attached_sandbox(tmp_path, lines if is_file else None) as box:
        if not is_file:
            await box.send(*lines)
        today = await box.agent.call("portfolio_history", period="1d")
        expiry_day = await box.agent.call("portfolio_history", start="2026-02-13", end="2026-02-13")
    assert (today["pl"], today["net_deposits"], today["warnings"]) == (0, 5000, [])
    assert (expiry_day["pl"], expiry_day["realized_pl"], expiry_day["warnings"]) == (-1000, -1000, [])


async def test_changes_since_an_earlier_answer_while_the_clock_stands_still(tmp_path):
    async with attached_sandbox(tmp_path) as box:
        order = event("trade.working", trade_id="dip", symbol="KO", side="buy", quantity=5, limit_price=60)
        await box.send(priced("SPY", 500), priced("KO", 70), traded("buy", 10, "SPY", 500), order)
        seen = await box.agent.status()
        await box.send(priced("SPY", 510), moved("deposit", 1000), priced("KO", 60))
        plan = await box.agent.plan("sell", 1)

        changes = await box.agent.call("portfolio_changes", since=seen["freshness"]["built_at"])
        assert (changes["equity_change"], changes["cash_change"], changes["net_deposits"]) == (1100, 700, 1000)
        assert [trade["trade_id"] for trade in changes["trades"]] == ["dip"]
        assert changes["movers"] == [{"symbol": "KO", "value_change": 300}, {"symbol": "SPY", "value_change": 100}]
        assert [(order["trade_id"], order["status"]) for order in changes["orders_ended"]] == [("dip", "executed")]
        assert [order["trade_id"] for order in changes["orders_added"]] == [plan["trade_id"]]
        assert changes["warnings"] == []

        again = await box.agent.call("portfolio_changes", since=changes["freshness"]["built_at"])
        assert again["equity_change"] == 0
        assert again["trades"] == again["positions"] == again["movers"] == again["orders_added"] == []


async def test_changes_list_the_alerts_that_fired_since(tmp_path):
    async with attached_sandbox(tmp_path) as box:
        await box.send(traded("buy", 100, "SPY", 500))
        alert = await box.agent.call("set_alert", metric="price", symbol="SPY", direction="below", threshold=450)
        seen = await box.agent.status()
        await box.send(priced("SPY", 440))

        async def fired():
            return (await box.agent.call("list_alerts"))["alerts"][0]["status"] == "fired"

        await until(fired)
        changes = await box.agent.call("portfolio_changes", since=seen["freshness"]["built_at"])
        assert [each["alert_id"] for each in changes["alerts"]] == [alert["alert_id"]]
        assert (await box.agent.call("portfolio_changes", since=changes["freshness"]["built_at"]))["alerts"] == []


async def test_all_of_a_file_s_trades_are_listed_in_pages(tmp_path):
    sides = ["buy", "sell"] * 65
    lines = [traded(side, 1, "SPY", 500 + (side == "sell"), on(2), trade_id=f"t{n}") for n, side in enumerate(sides)]
    async with attached_sandbox(tmp_path, lines) as box:
        pages = [await box.agent.call("list_trades", offset=offset) for offset in (0, 50, 100)]
        changes = await box.agent.call("portfolio_changes")
    assert [page["next_offset"] for page in pages] == [50, 100, None]
    assert [trade["trade_id"] for page in pages for trade in page["trades"]] == [f"t{n}" for n in range(129, -1, -1)]
    assert {page["realized_pl"] for page in pages} == {65}
    assert (len(changes["trades"]), changes["omitted_trades"]) == (50, 80)


@pytest.mark.parametrize("name", sorted(path.name for path in RECORDINGS.iterdir()))
async def test_the_history_of_each_shipped_recording_agrees_with_its_snapshot(tmp_path, name):
    async with attached_sandbox(tmp_path, RECORDINGS / name) as box:
        history = await box.agent.call("portfolio_history", period="all")
        status = await box.agent.status()
    assert history["warnings"] == []
    assert history["end_equity"] == history["points"][-1][1] == status["summary"]["equity"]
    assert history["pl"] == history["end_equity"] - history["start_equity"] - history["net_deposits"]
    assert history["return_pct"] is not None
    assert len(history["points"]) <= 60
