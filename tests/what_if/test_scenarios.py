"""Moves of price, volatility and time, on snapshots that are built by hand."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from schemas import wire
from schemas.rules.assembly import with_warning
from schemas.rules.black_scholes import american_valuation
from schemas.rules.option_model import expiry_of
from schemas.rules.what_if.account import WhatIfAccount
from schemas.rules.what_if.scenario import Scenario
from schemas.snapshot import Notice
from tests.harness import samples
from tests.harness.what_if import CASH, EXPIRATION, NOW, contracts, holding, quoted, shares, warnings_of, what_if


def formula(option_type="call", spot=500, strike=500, days=30, volatility=0.2, rate=0.04):
    terms = {"spot": spot, "strike": strike, "years": days / 365, "volatility": volatility, "rate": rate}
    return american_valuation(call=option_type == "call", **terms)


def at_20_percent(option_type="call", strike=500, **fields):
    return contracts(option_type, strike, round(formula(option_type, strike=strike).value, 4), **fields)


def price_after(result):
    [effect] = result.positions
    return float(effect.price_after)


def move(symbol, pct):
    return {"symbol": symbol, "price_change_pct": pct}


def test_a_long_stock_loses_what_a_short_one_gains():
    result = what_if(holding(shares("KO", 10, 60), shares("SPY", -4, 500)), price_change_pct=-10)
    assert [(effect.symbol, effect.pl, effect.price_after) for effect in result.positions] == [
        ("SPY", 200, 450),
        ("KO", -60, 54),
    ]
    assert result.after.equity == result.before.equity + 140
    assert result.after.balance == CASH
    assert result.warnings == []


@pytest.mark.parametrize("option_type", ["call", "put"])
@pytest.mark.parametrize(
    ("arguments", "inputs"),
    [
        ({"price_change_pct": -10}, {"spot": 450}),
        ({"vol_change_points": 15}, {"volatility": 0.35}),
        ({"days": 12.5}, {"days": 17.5}),
        ({"price_change_pct": 4, "vol_change_points": -5, "days": 7}, {"spot": 520, "volatility": 0.15, "days": 23}),
    ],
)
def test_an_option_is_repriced_at_the_volatility_of_its_price_and_not_the_feed_s(option_type, arguments, inputs):
    result = what_if(holding(at_20_percent(option_type, quantity=-3, iv=0.9)), **arguments)
    expected = formula(option_type, **inputs)
    assert price_after(result) == pytest.approx(expected.value, abs=0.0051)
    assert float(result.after.greeks["SPY"].delta) == pytest.approx(-300 * expected.delta, abs=0.02)
    assert float(result.after.greeks["SPY"].theta) == pytest.approx(-300 * expected.theta, abs=0.02)


def test_on_simulated_prices_there_is_no_interest():
    call = contracts(price=round(formula(rate=0).value, 4))
    snapshot = with_warning(holding(call), Notice("simulated_prices", ""))
    expected = formula(spot=600, rate=0).value
    assert price_after(what_if(snapshot, price_change_pct=20)) == pytest.approx(expected, abs=0.0051)


def test_a_put_is_never_under_its_exercise_value():
    # The European formula gives less: 4.8399 in the published example, with its rate of 4.88%.
    put = contracts("put", 45, 0.96, underlying_price=45)
    assert price_after(what_if(holding(put), price_change_pct=-100 / 9)) == 5


ODD_OPTIONS = {
    "under its exercise value": contracts("put", 600, 97),
    "under the interest on its strike": contracts("call", 400, 100.2),
    "at zero": contracts("put", 300, 0),
    "between two cents": contracts(price=12.345),
    "dearer than its stock": contracts(price=700),
    "expired": contracts(expiration=date(2026, 1, 16)),
    "with no underlying price": contracts(underlying_price=None),
    "with no price": contracts(price=None),
    "with no greeks": contracts(delta=None, gamma=None),
}


@pytest.mark.parametrize("option", ODD_OPTIONS.values(), ids=ODD_OPTIONS)
def test_no_change_changes_nothing(option):
    result = what_if(holding(shares("KO", "0.333333333", 61.07), option))
    assert result.pl == 0
    assert result.after == result.before
    assert result.positions == []


@pytest.mark.parametrize("option", ODD_OPTIONS.values(), ids=ODD_OPTIONS)
def test_a_move_of_one_symbol_leaves_the_options_on_another_alone(option):
    result = what_if(holding(shares("KO", 10, 60), option), moves=[move("KO", 10)])
    assert result.pl == 60
    assert result.after.greeks == result.before.greeks


def test_a_price_between_two_cents_does_not_gain_by_rounding():
    assert what_if(holding(contracts(price=12.345, quantity=1000)), days=0.0001).pl == 0


def test_an_option_under_its_exercise_value_steps_up_to_it_with_a_warning():
    result = what_if(holding(contracts("put", 600, 97)), price_change_pct=-1)
    assert price_after(result) == 105
    assert "SPY 2026-09-18 600 put" in warnings_of(result)["under_exercise_value"]


def test_a_call_that_is_priced_with_no_interest_keeps_its_time_value():
    call = contracts("call", 440, round(formula(strike=440, rate=0).value, 4))
    expected = formula(spot=440, strike=440, rate=0).value
    assert price_after(what_if(holding(call), price_change_pct=-12)) == pytest.approx(expected, abs=0.02)


def test_a_worthless_option_moves_like_its_exercise_value_with_a_warning():
    result = what_if(holding(contracts("put", 300, 0, quantity=-1)), price_change_pct=-50)
    assert result.pl == -5000
    assert "no_implied_volatility" in warnings_of(result)


def test_where_many_volatilities_give_the_price_the_feed_s_chooses():
    result = what_if(holding(contracts("put", 400, 0, iv=0.2)), price_change_pct=-20)
    assert price_after(result) == round(formula("put", spot=400, strike=400).value, 2)


def test_the_feed_s_volatility_is_cut_to_one_that_gives_the_price():
    snapshot = holding(contracts("put", 400, 0, iv=3))
    assert what_if(snapshot, days=0.01).pl == 0
    assert 9 < price_after(what_if(snapshot, price_change_pct=-20)) < 12


def test_a_cent_in_the_last_seconds_still_has_a_volatility():
    snapshot = holding(contracts("put", 450, 0.01), at=expiry_of(EXPIRATION) - 5)
    assert what_if(snapshot, price_change_pct=-50).pl == 19_999


def test_volatility_stops_at_zero():
    result = what_if(holding(at_20_percent("put", 490)), vol_change_points=-30)
    assert price_after(result) == 0
    assert "volatility_at_zero" in warnings_of(result)


def test_at_minus_100_percent_only_cash_and_puts_are_left():
    result = what_if(holding(shares(), at_20_percent("call"), at_20_percent("put", 480)), price_change_pct=-100)
    assert result.after.equity == CASH + 48_000


def test_past_its_expiry_an_option_is_cash_and_has_no_greeks():
    later = contracts(price=25, expiration=date(2026, 12, 18))
    options = [contracts("call", 500, quantity=2), contracts("call", 520, 4, quantity=-1), contracts("put", 480, 4)]
    result = what_if(holding(*options, later), price_change_pct=10, days=30)
    assert result.after.balance == CASH + 2 * 5000 - 3000
    assert result.after.greeks == what_if(holding(later), price_change_pct=10, days=30).after.greeks
    assert "480 put" in warnings_of(result)["expired"]


@pytest.mark.parametrize("option", [contracts("put", 490, 0), contracts("call", 490, 10)])
def test_a_move_does_not_reach_an_option_that_had_expired_before_it(option):
    on_saturday = holding(option, at=NOW + 31 * 86_400)
    assert what_if(on_saturday, price_change_pct=-10).pl == 0


def test_just_before_its_expiry_an_option_is_still_held():
    assert what_if(holding(contracts()), price_change_pct=10, days=29.99).after.balance == CASH


@pytest.mark.parametrize(
    ("position", "said"),
    [
        (shares("KO", price=None), "No price for KO"),
        (shares("KO", quantity=None, market_value=600), "quantity of KO is unknown"),
        (contracts(price=None), "No price for SPY 2026-09-18 500 call"),
        (contracts(quantity=None, market_value=1200), "quantity of SPY 2026-09-18 500 call"),
        (contracts(underlying_price=None), "underlying of SPY 2026-09-18 500 call"),
        (contracts(underlying_price=0), "underlying of SPY 2026-09-18 500 call"),
        (contracts(market_value=120), "SPY 2026-09-18 500 call may not be for 100 shares"),
        (contracts(price=700), "price of SPY 2026-09-18 500 call does not fit"),
        (contracts(strike=0), "does not fit"),
    ],
)
def test_a_position_that_cannot_be_repriced_nulls_the_total_and_is_named(position, said):
    result = what_if(holding(shares("F", 10, 10), position), price_change_pct=-10)
    assert (result.pl, result.after.equity) == (None, None)
    assert said in warnings_of(result)["not_repriced"]
    assert [(effect.symbol, effect.pl) for effect in result.positions] == [("F", -10), (position.symbol, None)]


def test_the_cash_is_unknown_once_an_option_that_cannot_be_repriced_has_expired():
    snapshot = holding(contracts(underlying_price=None))
    assert what_if(snapshot, days=29).after.balance == CASH
    assert what_if(snapshot, days=31).after.balance is None


def test_an_underlying_s_price_may_come_from_its_shares_or_from_a_quote():
    stated = what_if(holding(contracts(symbol="BRKB")), days=5).pl
    option = contracts(symbol="BRKB", underlying_price=None)
    assert what_if(holding(option, shares("BRK.B")), days=5).pl == stated
    assert what_if(holding(option), quoted(499, 501, "BRK/B"), days=5).pl == stated


@pytest.mark.parametrize(("held", "named"), [("BRK/B", "brk.b"), ("$SPX", "^SPX"), ("ETHUSD", "ETH/USD")])
def test_a_move_finds_its_symbol_in_any_spelling_and_overrides_the_rest(held, named):
    result = what_if(holding(shares(held), shares("KO", 1, 60)), price_change_pct=-50, moves=[move(named, 10)])
    assert result.pl == 500 - 30
    assert result.warnings == []


def test_a_move_of_what_is_not_held_is_warned_of():
    result = what_if(holding(shares()), moves=[move("SPYY", -10)])
    assert result.not_held == ["SPYY"]
    assert "SPYY" in warnings_of(result)["not_held"]


def test_a_bond_moves_by_its_value_and_not_by_its_price_times_its_quantity():
    result = what_if(holding(shares("912828YK0", 25, 99.75, market_value=24_937.5)), price_change_pct=-10)
    assert result.pl == Decimal("-2493.75")
    assert "912828YK0" in warnings_of(result)["bond_moved"]


def test_a_bond_under_its_isin_is_warned_of_too():
    result = what_if(holding(shares("US912828YK04", 25_000, 99, market_value=24_750)), price_change_pct=-10)
    assert "US912828YK04" in warnings_of(result)["bond_moved"]


def test_a_money_market_fund_moves_only_by_name():
    snapshot = holding(shares("SWVXX", 5000, 1), shares("PENY", 100, 1))
    result = what_if(snapshot, price_change_pct=-10)
    assert result.pl == -10
    assert "SWVXX" in warnings_of(result)["not_moved"]
    assert what_if(snapshot, moves=[move("SWVXX", -1)]).pl == -50


def test_a_cheap_coin_keeps_its_digits():
    result = what_if(holding(shares("SHIBUSD", 10**8, "0.00001234")), price_change_pct=-10)
    assert result.positions[0].price_after == Decimal("0.000011106")


def test_the_snapshot_s_warnings_that_matter_are_passed_on():
    snapshot = holding(shares(), pending=[samples.pending("stop", None, stage="working")])
    snapshot = replace(snapshot, freshness=replace(snapshot.freshness, verified=False))
    for code in "day_pl_uncertain", "possible_split":
        snapshot = with_warning(snapshot, Notice(code, ""))
    assert set(warnings_of(what_if(snapshot, days=1))) == {"working_orders", "possible_split", "unverified"}


def test_a_warning_names_ten_and_counts_the_rest():
    snapshot = holding(*(shares(f"S{number}", price=None) for number in range(500)))
    assert "S9 and 490 more" in warnings_of(what_if(snapshot, price_change_pct=1))["not_repriced"]


def hundredths(low, high):
    return st.integers(100 * low, 100 * high).map(lambda number: Decimal(number) / 100)


OPTIONS = st.builds(
    contracts,
    option_type=st.sampled_from(["call", "put"]),
    strike=st.integers(1, 1500),
    price=hundredths(0, 120),
    quantity=st.integers(-50, 50).filter(bool),
    expiration=st.dates(date(2026, 8, 1), date(2029, 1, 1)),
    iv=st.none() | hundredths(0, 3),
)
SCENARIOS = st.builds(
    Scenario,
    price_change_pct=hundredths(-100, 1000),
    vol_change_points=hundredths(-500, 500),
    days=hundredths(0, 40) | hundredths(0, 3650),
)


@given(OPTIONS, SCENARIOS)
def test_no_option_ends_under_its_exercise_value_or_under_zero(option, scenario):
    result = WhatIfAccount(holding(option)).under(scenario)
    wire.encode(result)
    spot = 5 * (100 + scenario.price_change_pct)
    exercise = spot - option.strike if option.option_type == "call" else option.strike - spot
    if scenario.changes_anything and result.pl is not None:
        assert (result.after.equity - CASH) / option.quantity / 100 >= max(0, exercise)


@given(OPTIONS, hundredths(-100, 100), hundredths(0, 50))
def test_a_call_rises_and_a_put_falls_with_its_underlying(option, change, further):
    account = WhatIfAccount(holding(option))
    lower, higher = (account.under(Scenario(price_change_pct=pct, days=1)).pl for pct in (change, change + further))
    if lower is not None:
        assert (higher - lower) * option.quantity * (1 if option.option_type == "call" else -1) >= 0


@given(st.lists(OPTIONS, max_size=5), SCENARIOS)
def test_the_whole_is_the_sum_of_its_parts(options, scenario):
    parts = [WhatIfAccount(holding(position)).under(scenario).pl for position in (shares(), *options)]
    whole = WhatIfAccount(holding(shares(), *options)).under(scenario)
    assert whole.pl == (None if None in parts else sum(parts))


@given(st.lists(OPTIONS, max_size=5), SCENARIOS)
def test_one_scenario_leaves_no_trace_in_the_next(options, scenario):
    account = WhatIfAccount(holding(shares(), *options))
    account.under(scenario)
    unchanged = account.under(Scenario())
    assert unchanged.pl == 0
    assert unchanged.after == unchanged.before
