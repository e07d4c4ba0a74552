from decimal import Decimal

import pytest
from rich.console import Console

from foliocast.terminal.live_view import LiveView, sparkline
from tests.harness.samples import NOW, option, pending, snapshot, stock, trade, working_spread


def screen(view, height=24, colour=None):
    console = Console(width=80, height=height, force_terminal=True, color_system=colour, no_color=False)
    with console.capture() as capture:
        console.print(view)
    return capture.get()


def test_the_sparkline_spans_its_range():
    assert sparkline([Decimal(n) for n in (10, 17, 13, 10)]) == "▁█▄▁"
    assert sparkline([Decimal(5)] * 2) == "▄▄"


def test_plans_count_down_and_the_age_turns_red_at_expiry(clock):
    view = LiveView(clock)
    view.show(snapshot(pending=[pending("t", NOW + 45)]))
    clock.now += 9
    assert "\x1b[32m9.0 s old" in screen(view, colour="standard")
    assert " 36 s" in screen(view)
    clock.now += 2
    assert "\x1b[1;31m11.0 s old, stale" in screen(view, colour="standard")
    assert " 34 s" in screen(view)


@pytest.mark.parametrize("height", [24, 50])
def test_a_large_account_fits_the_terminal_and_says_what_is_left_out(clock, height):
    view = LiveView(clock)
    stocks = [stock(f"S{n}", value=1_000_000 + n) for n in range(100)]
    plans = [pending(f"p{n}", NOW + 45) for n in range(30)]
    trades = [trade(str(n)) for n in range(20)]
    view.show(snapshot(12_345_678, stocks, [option(delta=None)], plans, trades))
    text = screen(view, height)
    assert len(text.splitlines()) <= height
    for part in "S99 ", " smaller", " of 30", "Recent trade", "no_greeks", "112,351,478.00":
        assert part in text


@pytest.mark.parametrize("height", [22, 24, 27, 50])
def test_wide_spreads_fit_the_terminal_and_none_is_cut_in_half(clock, height):
    view = LiveView(clock)
    legs = [leg for n in range(20) for leg in working_spread(f"o{n}", quantity=10**15)]
    view.show(snapshot(stocks=[stock(f"S{n}") for n in range(100)], pending=legs, trades=[trade("t")]))
    text = screen(view, height)
    assert len(text.splitlines()) <= height
    assert text.count("┌") == text.count("└")
    assert " of 40" in text or "40 pending" in text
