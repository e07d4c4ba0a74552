"""The simulated markets: the first keeps its prices, and the second behaves like a real one."""

import math
import os
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from random import Random
from statistics import correlation, stdev

import pytest

from paper_backend.simulated import SimulatedPrices
from paper_backend.simulated.profiles import WELL_KNOWN
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from schemas.times import NEW_YORK

DAY = 86_400
SPY = Instrument("SPY")
CALM = datetime(2030, 7, 1, tzinfo=NEW_YORK).timestamp()
AFTER_A_FALL = CALM + 10 * DAY


def moment(day, hour=16):
    return datetime.combine(day, time(hour), NEW_YORK).timestamp()


def mark(source, symbol, at):
    return float(source.price_at(Instrument(symbol), at).mark)


def returns(source, symbol, times):
    return [math.log(after / before) for before, after in pairwise(mark(source, symbol, at) for at in times)]


def days_from(first, count):
    return [first + timedelta(days=number) for number in range(count)]


def random_strips(source, count):
    """Each is a symbol, a time, an expiration, and rising strikes both near the money and far from it."""
    random = Random(0)
    for _ in range(count):
        symbol = random.choice([*WELL_KNOWN, "ZZTOP"])
        day = random.choice([date(2030, 7, 11), date(2026, 1, 1) + timedelta(days=random.randrange(3000))])
        at = moment(day) - random.randrange(1, random.choice([600, DAY]))
        expiration = day + timedelta(days=random.choice([0, 1, 7, 30, 365, 3000]))
        spot = mark(source, symbol, at)
        strikes = {spot * math.exp(step * width) for step in range(-8, 9) for width in (0.001, 0.02, 0.25)}
        yield symbol, at, expiration, sorted({Decimal(f"{strike:.2f}") for strike in strikes})


@pytest.fixture
def latest(clock):
    return SimulatedPrices(clock)


@pytest.fixture(params=[1, 2], ids=["market 1", "market 2"])
def market(request, latest):
    return latest.for_market(request.param)


# As commit 404ca79 computes them.
@pytest.mark.parametrize(
    ("at", "instrument", "expected"),
    [
        (1_779_804_873, SPY, "540.72 540.74 540.73 537.49"),
        (1_779_804_873, Instrument("SHY"), "320.02 320.04 320.03 320.79"),
        (1_779_804_873, Instrument("SPY", "call", Decimal(540), date(2026, 6, 18)), "17.28 17.46 17.37 15.84"),
        (1_779_804_873, Instrument("KO", "put", Decimal(206), date(2026, 6, 18)), "5.76 5.82 5.79 5.30"),
        (1_900_000_000, Instrument("TSLA"), "253.86 253.88 253.87 255.21"),
        (1_900_000_000, Instrument("SPY", "call", Decimal(540), date(2030, 6, 21)), "51.25 51.77 51.51 47.08"),
        (1_900_000_000, Instrument("KO", "put", Decimal(213), date(2030, 6, 21)), "11.76 11.88 11.82 11.20"),
    ],
)
def test_market_1_has_the_prices_of_the_first_release(latest, at, instrument, expected):
    price = latest.for_market(1).price_at(instrument, at)
    assert f"{price.bid} {price.ask} {price.mark} {price.previous_close}" == expected


@pytest.mark.parametrize(
    ("at", "instrument", "expected"),
    [
        (1_779_804_873, SPY, "542.43 542.45 542.44 544.81"),
        (1_779_804_873, Instrument("ZZTOP"), "62.54 62.56 62.55 64.49"),
        (1_779_804_873, Instrument("SPY", "put", Decimal(520), date(2026, 6, 18)), "5.07 5.13 5.10 4.62"),
        (1_910_000_000, Instrument("TSLA"), "708.18 708.20 708.19 713.58"),
        (1_910_000_000, Instrument("VIX"), "51.86 51.88 51.87 51.68"),
    ],
)
def test_market_2_keeps_its_prices_because_accounts_hold_positions_in_it(latest, at, instrument, expected):
    price = latest.for_market(2).price_at(instrument, at)
    assert f"{price.bid} {price.ask} {price.mark} {price.previous_close}" == expected


def test_another_process_has_the_same_prices(latest):
    program = (
        "from paper_backend.simulated import SimulatedPrices; from schemas.instruments import Instrument;"
        "print(SimulatedPrices(float).price_at(Instrument('ANY'), 1_800_000_000).mark)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})
    assert float(printed) == mark(latest, "ANY", 1_800_000_000)


def test_each_market_s_source_is_made_once(latest):
    assert latest.for_market(1) is latest.for_market(1)
    assert latest.for_market(1).for_market(2) is latest


def test_an_unknown_market_is_named(latest):
    with pytest.raises(ValueError, match="no simulated market 3"):
        latest.for_market(3)


async def test_the_present_prices_are_those_of_the_whole_second(market, clock):
    instruments = [SPY, Instrument("SPY", "put", Decimal(540), date(2026, 6, 18))]
    for step in 0, 0.99, 0.02, DAY, -DAY:
        clock.now += step
        expected = {instrument: market.price_at(instrument, int(clock.now)) for instrument in instruments}
        assert await market.prices(instruments) == expected
        assert {instrument: market.price_at(instrument, clock.now) for instrument in instruments} == expected
        assert (await market.quotes(["SPY"]))["SPY"].ask == expected[SPY].ask


def test_a_stock_s_bid_is_always_above_zero(market):
    for year in range(1990, 2101, 2):
        at = moment(date(year, 3, 1))
        assert min(market.price_at(Instrument(symbol), at).bid for symbol in [*WELL_KNOWN, "ZZTOP"]) > 0


def test_no_option_is_bid_under_its_exercise_value(market):
    for symbol, at, expiration, strikes in random_strips(market, 40):
        spot = market.price_at(Instrument(symbol), at).mark
        for strike in strikes:
            for option_type, gain in ("call", spot - strike), ("put", strike - spot):
                price = market.price_at(Instrument(symbol, option_type, strike, expiration), at)
                assert price.ask > price.mark >= price.bid >= max(gain, 0)


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (date(2026, 6, 15), [date(2026, 6, 18), date(2026, 6, 26), date(2026, 7, 2)]),  # Juneteenth, Independence Day
        (date(2026, 6, 19), [date(2026, 6, 26), date(2026, 7, 2), date(2026, 7, 10)]),
        (date(2027, 3, 25), [date(2027, 3, 25), date(2027, 4, 2), date(2027, 4, 9)]),  # Good Friday
    ],
)
async def test_a_holiday_s_options_are_listed_on_the_trading_day_before(market, clock, today, expected):
    clock.now = moment(today, hour=10)
    assert (await market.chain(ChainRequest("SPY", None, 1))).available_expirations[:3] == expected


@pytest.mark.parametrize("symbol", ["F", "SQQQ", "KO", "SPY", "SPX", "NDX", "BRK.A"])
@pytest.mark.parametrize("year", [2026, 2060])
async def test_strikes_suit_the_price(latest, clock, symbol, year):
    clock.now = moment(date(year, 6, 1))
    chain = await latest.chain(ChainRequest(symbol, None, 3))
    [expiration] = chain.expirations.values()
    below, nearest, above = (call.strike for call in expiration.calls)
    assert below < chain.underlying_price < above
    assert 0.004 < (above - nearest) / nearest < 0.13


@pytest.mark.parametrize(
    "first_day", [date(1995, 1, 1), date(2026, 5, 26), date(2030, 3, 1), date(2077, 9, 9)], ids=str
)
@pytest.mark.parametrize(("hour", "weekdays"), [(16, 5), (0, 7)], ids=["weekday closes", "every midnight"])
def test_two_years_of_daily_returns_have_each_symbol_s_character(latest, first_day, hour, weekdays):
    times = [moment(day, hour) for day in days_from(first_day, 731) if day.weekday() < weekdays]
    spy = returns(latest, "SPY", times)
    assert 0.14 < stdev(spy) * math.sqrt(len(spy) / 2) < 0.21
    assert abs(correlation(spy[1:], spy[:-1])) < 0.2
    assert correlation(spy, returns(latest, "VOO", times)) > 0.9
    assert correlation(spy, returns(latest, "DIA", times)) > 0.9
    assert correlation(spy, returns(latest, "SH", times)) < -0.9
    assert correlation(spy, returns(latest, "VIX", times)) < -0.7
    assert correlation(returns(latest, "QQQ", times), returns(latest, "SQQQ", times)) < -0.95
    assert 0.1 < correlation(spy, returns(latest, "ZZTOP", times)) < 0.9
    assert stdev(returns(latest, "TSLA", times)) >= 2 * stdev(spy)
    for short_bonds in "SHY", "BIL", "SGOV":
        assert stdev(returns(latest, short_bonds, times)) < stdev(spy) / 5


@pytest.mark.parametrize("step", [1, 60, 3600])
def test_moves_grow_with_the_root_of_time(latest, clock, step):
    moves = returns(latest, "SPX", [clock.now + number * step for number in range(2000)])
    assert stdev(moves) * math.sqrt(365 * DAY / step) == pytest.approx(0.165, rel=0.1)


def test_well_known_symbols_stay_at_a_plausible_level(latest):
    for symbol, profile in WELL_KNOWN.items():
        factor = 4 if abs(profile.beta) < 2 else 7
        for at in range(int(moment(date(2026, 1, 1))), int(moment(date(2031, 1, 1))), 30 * DAY):
            assert profile.level / factor < mark(latest, symbol, at) < profile.level * factor, symbol


def test_the_market_can_fall_sharply(latest):
    assert mark(latest, "SPY", AFTER_A_FALL) < 0.88 * mark(latest, "SPY", CALM)


def test_implied_volatility_rises_in_a_fall_and_settles_again(latest):
    calm, fallen, later = (mark(latest, "VIX", at) for at in (CALM, AFTER_A_FALL, AFTER_A_FALL + 240 * DAY))
    assert fallen > 2 * max(calm, later)


@pytest.mark.parametrize("at", [CALM, AFTER_A_FALL])
def test_the_indexes_agree_with_spy_and_its_options(latest, at):
    assert mark(latest, "$SPX", at) == pytest.approx(10 * mark(latest, "SPY", at), rel=0.005)
    expiration = datetime.fromtimestamp(at, NEW_YORK).date() + timedelta(days=30)
    at_the_money = Instrument("SPY", "put", latest.price_at(SPY, at).mark, expiration)
    assert mark(latest, "^VIX", at) == pytest.approx(100 * float(latest.price_at(at_the_money, at).iv), rel=0.01)


@pytest.mark.parametrize(("symbol", "low_strikes_are_dearer"), [("SPY", True), ("AAPL", True), ("SQQQ", False)])
async def test_protection_against_a_fall_has_the_higher_implied_volatility(latest, symbol, low_strikes_are_dearer):
    [expiration] = (await latest.chain(ChainRequest(symbol, date(2026, 7, 17), 9))).expirations.values()
    volatilities = [put.iv for put in expiration.puts]
    assert volatilities == sorted(set(volatilities), reverse=low_strikes_are_dearer)


@pytest.mark.parametrize(("option_type", "sign"), [("call", 1), ("put", -1)])
def test_a_vertical_is_worth_between_nothing_and_its_width(latest, option_type, sign):
    for symbol, at, expiration, strikes in random_strips(latest, 80):
        marks = [latest.price_at(Instrument(symbol, option_type, strike, expiration), at).mark for strike in strikes]
        for (low, high), (at_low, at_high) in zip(pairwise(strikes), pairwise(marks), strict=True):
            assert 0 <= sign * (at_low - at_high) <= high - low, (symbol, at, expiration, low)


def test_no_butterfly_can_be_bought_for_nothing(latest):
    for symbol, at, expiration, strikes in random_strips(latest, 40):
        for low, middle in pairwise(strikes):
            wing, body, other_wing = (
                latest.price_at(Instrument(symbol, "put", strike, expiration), at)
                for strike in (low, middle, 2 * middle - low)
            )
            assert wing.ask - 2 * body.bid + other_wing.ask > 0, (symbol, at, expiration, low)


@pytest.mark.parametrize("option_type", ["call", "put"])
def test_a_later_expiration_is_worth_no_less(latest, option_type):
    for symbol, at, first, strikes in random_strips(latest, 40):
        expirations = [first + timedelta(days=days) for days in (0, 1, 2, 7, 30, 90, 365, 1000)]
        for strike in strikes[::4]:
            marks = [latest.price_at(Instrument(symbol, option_type, strike, day), at).mark for day in expirations]
            assert marks == sorted(marks), (symbol, at, first, strike)
