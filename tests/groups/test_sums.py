"""From the members' snapshots to the group's."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from portfolio import pending as pending_pages
from portfolio.capping import capped
from schemas.errors import Failure
from schemas.rules.assembly import as_verified, with_warning
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.groups.snapshots import combine
from schemas.snapshot import Greeks, Notice
from tests.harness import samples
from tests.harness.samples import NOW, option, pending, stock, trade

DEAD = Failure("unauthorized", "Log in again.")


def snapshot(**contents):
    return as_verified(samples.snapshot(**contents))


def group(**members):
    found = {name: each for name, each in members.items() if not isinstance(each, Failure)}
    failures = {name: each for name, each in members.items() if isinstance(each, Failure)}
    modes = {name: each.account.mode for name, each in found.items()}
    return combine("home", MemberAnswers(found, failures, modes), dict.fromkeys(members))


def bought_at(price, symbol="SPY", quantity=10):
    return replace(stock(symbol, quantity, value=100 * quantity), avg_price=Decimal(price))


def test_an_instrument_in_several_accounts_is_summed_under_any_spelling_and_its_rows_stay():
    both = group(
        a=snapshot(stocks=[bought_at(100, "BRK.B"), stock("KO"), stock("KO")]),
        b=snapshot(stocks=[bought_at(120, "BRK/B", 30)]),
    )
    [combined] = both.combined_positions
    assert (combined.symbol, combined.accounts) == ("BRK.B", ["a", "b"])
    assert (combined.quantity, combined.avg_price, combined.market_value) == (40, 115, 4000)
    assert [row.account for row in both.stock_positions] == ["a", "a", "a", "b"]


def test_a_long_and_a_short_have_no_average_price():
    [combined] = group(a=snapshot(stocks=[stock()]), b=snapshot(stocks=[stock(quantity=-4)])).combined_positions
    assert combined.quantity == 6
    assert combined.avg_price is None


def test_shares_in_one_account_count_towards_the_options_in_others():
    greeks = group(
        shares=snapshot(stocks=[stock("BRK/B", 100)]),
        covered=snapshot(stocks=[stock("BRK.B", 10)], options=[option("BRKB", -1)]),
        naked=snapshot(options=[option("BRKB", -2)]),
    ).summary.greeks
    assert greeks == {"BRK.B": Greeks(delta=110 - 3 * 48, gamma=Decimal("-3.6"), theta=54, vega=-126)}


def test_one_unknown_greek_makes_that_total_unknown():
    greeks = group(a=snapshot(options=[option()]), b=snapshot(options=[option(delta=None)])).summary.greeks["SPY"]
    assert greeks.delta is None
    assert greeks.vega == 168


def test_a_row_that_was_not_read_may_hold_anything():
    unread = snapshot(stocks=[stock(), stock("UNKNOWN", quantity=None, value=None)])
    both = group(a=unread, b=snapshot(stocks=[stock()], options=[option()]))
    assert both.summary.greeks["SPY"].delta is None
    assert both.combined_positions[0].quantity is None


def test_one_unknown_value_makes_the_equity_unknown_but_not_the_cash():
    both = group(a=snapshot(), b=snapshot(stocks=[stock(value=None)]))
    assert both.summary.equity is None
    assert both.account.balance == 2000


def test_with_a_member_missing_no_figure_passes_for_the_whole():
    held = snapshot(stocks=[stock()], options=[option()])
    short = group(a=held, b=held, c=DEAD)
    sums = [
        *(getattr(short.account, name) for name in ("balance", "starting_balance", "buying_power")),
        *(getattr(short.summary, name) for name in ("equity", "market_value", "unrealized_pl", "total_pl", "day_pl")),
        short.summary.greeks["SPY"].delta,
        *(row.quantity for row in short.combined_positions),
    ]
    assert sums == [None] * 11
    assert len(short.positions) == 4


def test_freshness_is_the_oldest_member_s_and_no_better_than_any_other_s():
    oldest = snapshot(at=NOW - 3)
    both = group(a=samples.snapshot(pending=[pending("p", NOW + 2)]), b=oldest)
    freshness = both.freshness
    assert [(warning.code, warning.message[:2]) for warning in both.summary.warnings] == [("unverified", "a:")]
    assert freshness.built_at == oldest.freshness.built_at
    assert freshness.fresh_until.timestamp() == NOW + 2
    assert not freshness.verified


@pytest.mark.parametrize(
    ("modes", "mode", "codes"),
    [(("paper", "paper"), "paper", []), (("live", "live"), "live", []), (("paper", "live"), "live", ["mixed_modes"])],
)
def test_paper_beside_real_money_is_warned_of(modes, mode, codes):
    a, b = (replace(snapshot(), account=replace(snapshot().account, mode=each)) for each in modes)
    both = group(a=a, b=b)
    assert both.account.mode == mode
    assert [warning.code for warning in both.summary.warnings] == codes


def test_a_warning_names_each_member_that_has_it():
    warned = with_warning(snapshot(), Notice("old_prices", "They are old."))
    assert group(a=warned, b=snapshot(), c=warned).summary.warnings == [Notice("old_prices", "a, c: They are old.")]


def test_the_recent_trades_are_the_newest_twenty_of_all():
    a, b = (snapshot(trades=[trade(f"t{n}", at=NOW - 2 * n - late) for n in range(20)]) for late in (1, 0))
    newest = group(a=a, b=b).recent_trades
    assert [(each.account, each.trade_id) for each in newest] == [(name, f"t{n}") for n in range(10) for name in "ba"]


def test_orders_of_one_id_in_two_accounts_are_not_taken_for_legs():
    waiting = snapshot(pending=[pending("1", None)])
    assert len(pending_pages.by_order(group(a=waiting, b=waiting).pending_trades)) == 2


def test_too_many_combined_positions_are_counted_and_the_largest_stay():
    wide = snapshot(stocks=[stock(f"S{number}", value=number) for number in range(30)])
    short, omitted = capped(group(a=wide, b=wide), 4)
    assert omitted == {"omitted_positions": 56, "omitted_combined": 28}
    assert [row.symbol for row in short.combined_positions] == ["S29", "S28"]
