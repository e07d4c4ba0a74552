from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.instruments import Instrument
from schemas.rules.collateral import option_collateral

JUNE = date(2026, 6, 18)
JULY = date(2026, 7, 17)
SHARES = Instrument("X")


def call(strike, expiration=JUNE):
    return Instrument("X", "call", Decimal(strike), expiration)


def put(strike, expiration=JUNE):
    return Instrument("X", "put", Decimal(strike), expiration)


def collateral_of(held):
    return option_collateral({instrument: Decimal(quantity) for instrument, quantity in held.items()})


@pytest.mark.parametrize(
    ("held", "dollars"),
    [
        pytest.param({put(100): 3, call(100): 1, SHARES: -50}, 0, id="nothing written"),
        pytest.param({put(100): -2}, 20_000, id="cash-secured puts"),
        pytest.param({put(100): -1, SHARES: -100}, 10_000, id="short shares cover no put"),
        pytest.param({call(110): -1, SHARES: "100.5"}, 0, id="covered call"),
        pytest.param({call(110): -1, SHARES: 100, put(90): -1}, 9000, id="covered strangle"),
        pytest.param({put(100): -1, put(95): 1}, 500, id="credit spread"),
        pytest.param({put(100): 1, put(95): -1}, 0, id="debit spread"),
        pytest.param({put(100): 1, put(95): -2}, 9000, id="put ratio"),
        pytest.param({call(100): -1, call(105): 2}, 500, id="backspread"),
        pytest.param({put(85): 1, put(95): -1, call(105): -1, call(110): 1}, 1000, id="iron condor"),
        pytest.param({call(95): 1, call(100): -2, call(105): 1}, 0, id="butterfly"),
        pytest.param({call(95): 1, call(100): -2, call(110): 1}, 500, id="broken wing"),
        pytest.param({call(100): -1, call(100, JULY): 1}, 0, id="calendar"),
        pytest.param({call(100): -1, call(103, JULY): 1}, 300, id="diagonal"),
        pytest.param(
            {SHARES: 100, call(100): -1, call(110, JULY): 1, call(120, JULY): -1},
            0,
            id="a later debit spread leaves a covered call its shares",
        ),
        pytest.param(
            {SHARES: 100, call(100): -1, call(110, JULY): -1, call(120, JULY): 1},
            1000,
            id="a later credit spread leaves a covered call its shares",
        ),
        pytest.param({SHARES: 100, call(110): -1, call(120): 1}, 0, id="shares are a better cover than a long call"),
        pytest.param({put(100, JULY): -1, put(100): 1}, 10_000, id="a cover that expires sooner is none"),
        pytest.param(
            {put(90): 1, put(95): -1, call(105, JULY): -1, call(110, JULY): 1}, 1000, id="two expirations can both lose"
        ),
    ],
)
def test_written_options_need_their_largest_loss(held, dollars):
    assert collateral_of(held) == (dollars, 0)


@pytest.mark.parametrize(
    "held",
    [
        {call(100): -1},
        {call(100): -1, SHARES: "99.9"},
        {call(100): -2, call(90): 1},
        {call(100, JULY): -1, call(90): 1},
        {call(100): -1, call(100, JULY): -1, SHARES: 100},
        {call(100): -1, put(200): 1},
    ],
)
def test_a_call_is_uncovered_without_shares_or_a_long_call_of_its_own(held):
    assert collateral_of(held).uncovered_calls == 1


OPTIONS = st.builds(lambda make, strike: make(strike), st.sampled_from([call, put]), st.integers(1, 12))


@given(st.dictionaries(OPTIONS, st.integers(-3, 3), max_size=6))
def test_at_no_price_do_the_options_cost_more_than_their_collateral(held):
    def payoff(price):
        gains = {option: (price - option.strike) * (1 if option.option_type == "call" else -1) for option in held}
        return 100 * sum(quantity * max(gains[option], 0) for option, quantity in held.items())

    dollars, uncovered_calls = collateral_of(held)
    assert bool(uncovered_calls) == (payoff(1001) < payoff(1000))
    if not uncovered_calls:
        assert min(payoff(price) for price in range(14)) >= -dollars


DATED = st.builds(lambda option, day: option._replace(expiration=day), OPTIONS, st.sampled_from([JUNE, JULY]))


@given(st.dictionaries(DATED, st.integers(-3, 3), max_size=6), st.sampled_from([0, 100, 200]))
def test_with_two_expirations_the_collateral_covers_any_price_and_june_s_end_adds_none(held, shares):
    def worth(price):
        gains = {option: (price - option.strike) * (1 if option.option_type == "call" else -1) for option in held}
        return shares * price + 100 * sum(quantity * max(gains[option], 0) for option, quantity in held.items())

    dollars, uncovered_calls = collateral_of({**held, SHARES: shares})
    if uncovered_calls:
        return
    assert min(worth(price) for price in (*range(14), 1000)) >= -dollars
    of_july = {option: quantity for option, quantity in held.items() if option.expiration == JULY}
    after_june = collateral_of({**of_july, SHARES: shares})
    assert after_june.uncovered_calls == 0
    assert after_june.dollars <= dollars
