"""A deposit is not a return, and what the records cannot support is null."""

import itertools
from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from schemas.account_ref import AccountRef
from schemas.activity import Valuation
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding
from tests.harness.histories import MONDAY, HandMovedAccount, codes

SPY = Instrument("SPY")
CALL = {"option_type": "call", "strike": Decimal(110), "expiration": date(2026, 3, 6)}

NAMES = itertools.count()
STEPS = st.lists(
    st.tuples(
        st.decimals(-20_000, 20_000, places=2),
        st.sampled_from([0, 0, 1, 90, 7200, 400_000]),
        st.sampled_from(["recorded", "recorded", "missed", "with a trade"]),
    ),
    min_size=1,
    max_size=8,
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([0, 1, 10_000]), STEPS)
def test_deposits_and_withdrawals_at_constant_prices_are_no_profit_and_no_return(opened, opening_cash, steps):
    account = HandMovedAccount(opened, opening_cash, ref=AccountRef("backend", f"a{next(NAMES)}"))
    account.books = "a ledger"
    account.record()
    for amount, seconds, how in steps:
        account.wait(seconds=seconds)
        amount = max(amount, -account.cash)
        if amount:
            account.move("deposit" if amount > 0 else "withdrawal", amount)
        if how == "with a trade" and account.cash >= 100:
            account.trade("buy", 1, price=100)
        if how != "missed":
            account.record()
    last = account.record()
    history = account.history(snapshot=last)
    assert (history.pl, history.return_pct, history.max_drawdown_pct) == (0, 0, 0)
    assert history.net_deposits == last.summary.equity - opening_cash


@pytest.mark.parametrize("amount", [500, -500, Decimal("0.01")])
def test_cash_that_moves_for_no_known_reason_gives_no_return(account, amount):
    account.cash += amount
    moved_by = account.record().freshness.built_at
    account.price("SPY", 110)
    account.record()

    history = account.history()
    assert (history.return_pct, history.pl, history.net_deposits, history.max_drawdown_pct) == (None,) * 4
    assert codes(history) == ["unexplained_cash"]
    assert f"{amount:+,.2f}" in history.warnings[0].message
    assert account.changes(MONDAY).net_deposits is None
    assert account.history(start=moved_by).pl == 500


def test_unexplained_cash_that_comes_and_goes_does_not_cancel_out(account):
    for amount in 5000, -5000:
        account.cash += amount
        account.record()
    assert account.history().return_pct is None


def test_unexplained_cash_is_seen_in_a_snapshot_that_no_worker_has_recorded(account):
    account.cash += 500
    assert codes(account.history()) == ["unexplained_cash"]


@pytest.mark.parametrize(("fee", "is_known"), [(1, True), (10, True), (200, False), (-1, False)])
def test_a_little_cash_that_is_missing_beside_a_trade_is_its_fee(account, fee, is_known):
    account.trade("buy", 10, fee=fee)
    account.record()
    assert account.history().pl == (-fee if is_known else None)


def test_a_fee_that_is_listed_a_day_after_it_was_taken_counts_once(account):
    account.trade("buy", 10, fee=2)
    account.record()
    account.wait(days=1)
    account.move("fee", -2)
    account.cash += 2
    account.record()
    account.wait(days=5)
    account.trade("sell", 1)
    account.record()
    assert account.history().pl == -2


@pytest.mark.parametrize("dated", [timedelta(hours=-10), timedelta(days=-3), timedelta(hours=20)])
def test_a_deposit_counts_where_its_cash_arrives_whatever_its_date(account, dated):
    for _ in range(4):
        account.wait(days=1)
        account.record()
    account.move("deposit", 10_000, dated=dated)
    account.record()
    history = account.history()
    assert (history.net_deposits, history.return_pct, history.max_drawdown_pct) == (10_000, 0, 0)


def test_a_deposit_that_is_listed_late_is_asked_for_again_and_then_explains_its_cash(account):
    account.move("deposit", 700)
    account.deliver(account.built())
    account.fetch(movements=[])
    assert account.history().return_pct is None
    assert not account.deliver(account.built())
    account.wait(seconds=10)
    assert account.deliver(account.built())
    account.fetch(movements=account.movements)
    assert (account.history().net_deposits, account.history().warnings) == (700, [])


def test_a_dividend_that_overtakes_a_listed_deposit_is_told_from_it(account):
    account.move("deposit", 700)
    account.cash -= 700
    account.move("dividend", 30)
    account.record()
    assert (account.history().net_deposits, account.history().pl) == (0, 30)
    account.cash += 700
    account.record()
    assert (account.history().net_deposits, account.history().pl) == (700, 30)


def test_shares_that_arrive_with_no_trade_are_no_return(account):
    account.holdings[SPY] = Holding(SPY, Decimal(80), Decimal(8000))
    account.record()
    assert (account.history().return_pct, codes(account.history())) == (None, ["gap"])
    assert codes(account.trades()) == ["gap"]


@pytest.mark.parametrize(("value", "pl"), [(Decimal(3000), 0), (None, None)])
def test_a_transfer_of_shares_is_a_deposit_of_their_value_if_that_is_known(account, value, pl):
    account.holdings[SPY] = Holding(SPY, Decimal(80), Decimal(8000))
    account.move("transfer", 0, transferred=value, symbols=("SPY",))
    account.record()
    assert (account.history().net_deposits, account.history().pl) == (value, pl)


def test_a_split_and_an_expiry_need_no_trade(account):
    account.trade("buy", 1, price=2, **CALL)
    account.record()
    account.wait(days=4, hours=7)
    account.holdings = {SPY: Holding(SPY, Decimal(200), Decimal(5000))}
    account.price("SPY", 25)
    account.record()
    assert account.history().pl == -200
    [warning] = account.history().warnings
    assert "`realized_pl` lacks it" in warning.message


def test_an_expiry_that_the_backend_lists_afterwards_is_realized(account):
    account.trade("buy", 1, price=2, **CALL)
    account.record()
    account.wait(days=4, hours=7)
    account.trade("sell", 1, price=0, **CALL)
    expiry = account.fills.pop()
    assert account.deliver(account.built())
    account.fetch(fills=[expiry])
    assert account.history().realized_pl == -200
    assert account.history().warnings == []


def test_shares_that_arrive_with_no_cost_are_no_split(account):
    account.holdings[SPY] = Holding(SPY, Decimal(100), Decimal(5000))
    account.record()
    assert account.history().pl is None


def test_trades_whose_profit_equals_their_fees_are_all_listed(account):
    for _ in range(5):
        account.trade("buy", 10, "KO", 100, fee=1)
        account.trade("sell", 10, "KO", 101, fee=1)
    account.record()
    assert account.trades().realized_pl == 50
    assert account.history().pl == 40


def test_many_trades_do_not_hide_a_large_withdrawal(account):
    for _ in range(30):
        account.trade("buy", 10, "KO", 100)
        account.trade("sell", 10, "KO", 101)
    account.cash -= 500
    account.record()
    assert account.history().pl is None


def test_cash_that_could_be_fees_is_asked_about(account):
    for _ in range(15):
        account.trade("buy", 1)
    account.move("withdrawal", -30)
    account.record()
    assert account.history().pl == 0


def test_a_withdrawal_whose_date_the_records_disprove_does_not_magnify_a_loss(opened):
    account = HandMovedAccount(opened, 100_000)
    account.trade("buy", 1000, price=100)
    account.wait(minutes=1)
    account.record()
    account.wait(hours=5)
    account.trade("sell", 1000, price=98)
    account.move("withdrawal", -97_000, dated=timedelta(hours=-15))
    account.record()
    assert account.history().return_pct == -2
    assert "estimates" in account.history().warnings[0].message


def test_a_past_return_is_the_same_after_thinning(account):
    for price in 104, 110:
        account.wait(minutes=1)
        account.price("SPY", price)
        account.record()
    account.move("deposit", 90_000, dated=timedelta(hours=-10))
    account.record()
    for _ in range(6):
        assert account.history().return_pct == 5
        account.wait(days=4)
        account.record()


def test_a_record_without_an_equity_is_passed_over_and_its_deposit_still_counts(account):
    account.prices[SPY] = None
    account.move("deposit", 1000)
    account.record()
    assert (account.history().pl, account.history().end_equity, codes(account.history())) == (None, None, ["unpriced"])
    account.price("SPY", 100)
    assert (account.history().net_deposits, account.history().pl) == (1000, 0)


def test_an_equity_below_zero_has_a_profit_and_no_return(account):
    account.trade("sell", 550)
    account.record()
    for price in 130, 90:
        account.wait(minutes=1)
        account.price("SPY", price)
        account.record()
    history = account.history()
    assert (history.pl, history.return_pct, codes(history)) == (5000, None, ["no_return"])


def test_a_period_that_begins_before_the_records_says_where_they_begin(account):
    history = account.history("1y")
    assert (history.from_, codes(history)) == (MONDAY + timedelta(minutes=1), ["gap"])


def test_a_long_pause_is_named_and_a_deposit_in_it_is_weighted_by_its_time(account):
    account.wait(days=10)
    account.move("deposit", 10_000)
    account.wait(days=10)
    account.price("SPY", 130)
    account.record()
    history = account.history()
    assert (history.pl, history.return_pct, codes(history)) == (1500, 10, ["gap", "gap"])
    assert "not known between" in history.warnings[0].message


def test_a_broker_s_daily_equities_give_the_time_before_the_first_record(opened):
    account = HandMovedAccount(opened, 1000)
    closes = [Valuation(at=account.now, equity=Decimal(1000))]
    account.wait(hours=23)
    account.trade("buy", 10, price=100)
    account.wait(hours=1)
    closes.append(Valuation(at=account.now, equity=Decimal(1100)))
    account.wait(days=1)
    account.move("deposit", 5000)
    closes.append(Valuation(at=account.now, equity=Decimal(6100)))
    account.wait(days=1)
    account.trade("sell", 4, price=110)
    account.deliver(account.built())
    assert "still being fetched" in account.history().warnings[0].message
    account.fetch(closes, opened_at=MONDAY)

    history = account.history("1y")
    assert (history.return_pct, history.net_deposits, history.realized_pl, history.warnings) == (10, 5000, 40, [])
    assert [equity for _, equity in history.points] == [1000, 1100, 6100, 6100]


@pytest.mark.parametrize("lists_its_opening_cash", [True, False])
def test_a_deposit_that_a_broker_s_equities_show_and_its_list_lacks_is_no_return(opened, lists_its_opening_cash):
    account = HandMovedAccount(opened, 0)
    account.move("deposit", 10_000)
    closes = []
    for day in range(3):
        if day == 1:
            account.move("deposit", 5000)
        closes.append(Valuation(at=account.now, equity=account.cash))
        account.wait(days=1)
    account.deliver(account.built())
    account.fetch(closes, opened_at=MONDAY, movements=account.movements[:1] if lists_its_opening_cash else [])
    assert account.history().return_pct is None
    assert account.history(end=closes[-1].at).return_pct is None

    account.wait(seconds=10)
    assert account.deliver(account.built())
    account.fetch(movements=account.movements[1:])
    assert (account.history().return_pct, account.history().net_deposits) == (0, 5000)


def test_a_deposit_that_was_listed_before_the_first_record_and_arrives_after_it_is_a_deposit(opened):
    account = HandMovedAccount(opened)
    account.move("deposit", 700, dated=timedelta(hours=-1))
    account.cash -= 700
    account.record()
    account.wait(days=1)
    account.cash += 700
    account.record()
    assert (account.history().net_deposits, account.history().pl) == (700, 0)


@pytest.mark.parametrize("cash", [0, 1])
def test_a_trade_that_is_not_priced_in_dollars_realizes_no_known_amount(account, cash):
    for side, price in ("buy", 100), ("sell", 102):
        account.trade(side, 10, "ETH/BTC", price)
    account.fills[1:] = [replace(fill, cash=Decimal(cash)) for fill in account.fills[1:]]
    account.cash += 1
    account.record()
    assert account.trades().trades[0].realized_pl is None
