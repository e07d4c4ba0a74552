from decimal import Decimal

import pytest
from rich.console import Console

from foliocast.terminal import tables
from mcp_gateway.answers import EncodedStatus
from portfolio.results import SnapshotRead
from tests.harness.samples import NOW, pending, snapshot, stock, working_spread


def printed(*stocks):
    console = Console(force_terminal=True, color_system="standard", no_color=False, width=80)
    read = SnapshotRead(snapshot(stocks=stocks), "snapshot", age_ms=5)
    with console.capture() as capture:
        tables.print_answer(EncodedStatus(read.snapshot, max_positions=0).of(read), console)
    return capture.get()


def test_gains_are_green_and_losses_red():
    text = printed(stock(gain=1234.5), stock("KO", gain=-3))
    assert "\x1b[32m+1,234.50" in text
    assert "\x1b[31m    -3.00" in text


def test_a_backend_s_text_stays_text():
    assert r"[red]A\x1b[2J" in printed(stock("[red]A\x1b[2J"))


def rows(**contents):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        tables.print_snapshot(snapshot(**contents), "", NOW, console)
    return [" ".join(line.split()) for line in capture.get().splitlines()]


@pytest.mark.parametrize(
    ("expires_at", "terms", "row"),
    [
        (NOW + 45, {"stage": "planned"}, "SPY plan buy 1 100.00 45 s"),
        (NOW + 7200, {"limit_price": Decimal("200.1255")}, "SPY working buy 1 limit 200.1255 2 h"),
        (None, {"stop_price": Decimal(190), "time_in_force": "gtc"}, "SPY working buy 1 stop 190.00 gtc"),
        (None, {"net_limit_price": Decimal("-1.4")}, "SPY working buy 1 net credit 1.40"),
        (None, {"stop_price": Decimal(9), "limit_price": Decimal(8)}, "SPY working buy 1 stop 9.00 limit 8.00"),
        (None, {"quantity": Decimal("0.000000001")}, "SPY working buy 0.000000001 100.00"),
        (
            None,
            {"quantity": None, "price": None, "amount": Decimal(500), "order_type": "market"},
            "SPY working buy $500.00 market",
        ),
    ],
)
def test_a_pending_trade_shows_its_stage_and_what_its_price_means(expires_at, terms, row):
    assert row in rows(pending=[pending("t", expires_at, **{"stage": "working"} | terms)])


def test_a_spread_s_legs_stand_together():
    first, second = working_spread("o")
    assert rows(pending=[first, pending("t", None), second])[-3:-1] == [
        "┌ SPY 2026-06-18 540 put working buy 1 limit gtc",
        "└ SPY 2026-06-18 530 put working sell 1 limit gtc",
    ]


def test_a_short_position_is_negative_and_a_fraction_is_not_rounded():
    shown = rows(stocks=[stock("KO", -10, -1000), stock("F", "0.123456789", 12)])
    assert "KO -10 100.00 100.00 -1,000.00 0.00" in shown
    assert "F 0.123456789 100.00 100.00 12.00 0.00" in shown
