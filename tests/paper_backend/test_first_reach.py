"""The search for the second at which an order is reached gives what a look at every second gives."""

from datetime import date, timedelta
from decimal import Decimal
from random import Random

import pytest

from paper_backend.simulated import SimulatedPrices
from paper_backend.simulated.fitting import fit_anchors
from paper_backend.simulated.listing import strikes_around
from schemas.instruments import Instrument
from schemas.rules.holdings import CENT
from schemas.rules.matching import Trigger, cost_of
from schemas.rules.option_model import expiry_of

SYMBOLS = ["SPY", "SPY", "TSLA", "SQQQ", "SHY", "SPX", "VIX", "F", "BRK.A", "ZZTOP"]
DAY = 86_400
GAP = 1_909_247_017  # on 2030-07-02, the second at which a sharp fall begins in market 2
SPY = Instrument("SPY")
# Each leg is (call or put, strikes above the first, weeks after the first expiration, weight). None is the stock.
SHAPES = {
    "stock": [(None, 0, 0, 1)],
    "call": [("call", 0, 0, 1)],
    "put": [("put", 0, 0, 1)],
    "call vertical": [("call", 0, 0, 1), ("call", 1, 0, -1)],
    "put vertical": [("put", 2, 0, 1), ("put", 0, 0, -1)],
    "straddle": [("call", 0, 0, 1), ("put", 0, 0, 1)],
    "calendar": [("put", 0, 1, 1), ("put", 0, 0, -1)],
    "butterfly": [("call", 0, 0, 1), ("call", 1, 0, -2), ("call", 2, 0, 1)],
    "condor": [("put", -2, 0, 1), ("put", -1, 0, -1), ("call", 1, 0, -1), ("call", 2, 0, 1)],
    "box": [("call", 0, 0, 1), ("put", 0, 0, -1), ("call", 2, 0, -1), ("put", 2, 0, 1)],
    "covered call": [(None, 0, 0, 1), ("call", 1, 0, -1)],
}


def random_case(random, source, shape):
    """A basket and the start of a window, which is often close to the basket's first expiry."""
    symbol = random.choice(SYMBOLS)
    expiration = date(2026, 1, 1) + timedelta(days=random.randrange(2500))
    start = expiry_of(expiration) - random.randrange(random.choice([900, DAY, 40 * DAY, 700 * DAY]))
    strikes = strikes_around(source.price_at(Instrument(symbol), start).mark, 41)
    first = random.choice([19, 20, 20, random.randrange(2, 39)])
    fraction = random.choice([0, 0, 0, Decimal("0.125")])
    side = random.choice([1, -1])
    basket = []
    for option_type, above, weeks, weight in shape:
        option = Instrument(symbol, option_type, strikes[first + above] + fraction, expiration + timedelta(weeks=weeks))
        basket.append(((option if option_type else Instrument(symbol)).key, side * weight))
    return tuple(basket), start


def prices_at(source, basket, second):
    return {instrument: source.price_at(instrument, second) for instrument, _ in basket}


def compare_with_a_scan(random, source, basket, start, length):
    """At levels that are only just reached or only just missed, where a wrong bound would show."""
    scan = {second: prices_at(source, basket, second) for second in range(start, start + length)}
    costs = sorted(cost_of(basket, prices) for prices in scan.values())
    levels = [costs[0] - CENT, costs[0], costs[0] + CENT / 2, costs[-1] - CENT / 2, costs[-1], costs[-1] + CENT]
    for level in [*levels, *random.choices(costs, k=3)]:
        for direction in "down", "up":
            trigger = Trigger(basket, level, direction)
            expected = next((second for second, prices in scan.items() if trigger.is_reached(prices)), None)
            assert source.first_reach(trigger, start, start + length - 1) == expected, (trigger, start, length)


@pytest.fixture(params=[1, 2], ids=["market 1", "market 2"])
def market(request, clock):
    return SimulatedPrices(clock, request.param)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_search_agrees_with_a_scan(market, shape):
    random = Random(shape)
    for length in 1, 40, 40, 40, 400, 400, 700:
        basket, start = random_case(random, market, SHAPES[shape])
        compare_with_a_scan(random, market, basket, start, length)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_search_over_months_never_passes_a_second_that_reaches_the_level(market, shape):
    random = Random(shape)
    for _ in range(5):
        basket, start = random_case(random, market, SHAPES[shape])
        end = start + random.choice([DAY, 10 * DAY, 90 * DAY])
        samples = [random.randrange(start, end) for _ in range(100)]
        costs = sorted((cost_of(basket, prices_at(market, basket, second)), second) for second in samples)
        for direction, (level, second) in ("down", costs[0]), ("up", costs[-1]):
            trigger = Trigger(basket, level, direction)
            found = market.first_reach(trigger, start, end)
            assert start <= found <= second
            assert trigger.is_reached(prices_at(market, basket, found))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("price", ["0.4312", "33.265", "4100"])
def test_the_search_agrees_with_a_scan_where_a_stock_and_its_options_are_anchored(clock, shape, price):
    random = Random(shape + price)
    stock = Instrument(random.choice(SYMBOLS)).key
    expiration = date(2027, 3, 19)
    strikes = strikes_around(Decimal(price), 7)
    start = expiry_of(expiration) - random.choice([200, 40 * DAY])
    targets = {
        stock: Decimal(price),
        Instrument(stock.symbol, "put", strikes[1], expiration): round(Decimal(price) / 50, 2),
        Instrument(stock.symbol, "call", strikes[5], expiration): round(Decimal(price) / 20, 2),
    }
    source = SimulatedPrices(clock, anchors=fit_anchors(targets, start))
    basket = []
    for option_type, above, weeks, weight in SHAPES[shape]:
        option = Instrument(stock.symbol, option_type, strikes[3 + above], expiration + timedelta(weeks=weeks))
        basket.append((option if option_type else stock, weight))
    compare_with_a_scan(random, source, tuple(basket), start, 400)


def test_the_search_agrees_with_a_scan_for_two_symbols_with_different_ticks(clock):
    cheap = Instrument("TSLA")
    source = SimulatedPrices(clock, anchors=fit_anchors({cheap: Decimal("0.75")}, int(clock())))
    compare_with_a_scan(Random(0), source, ((SPY, 1), (cheap, -300)), int(clock()), 1000)


def test_the_search_agrees_with_a_scan_across_a_gap(clock):
    source = SimulatedPrices(clock)
    start = GAP - 200
    for instrument in SPY, Instrument("VIX"), Instrument("SPY", "put", Decimal(700), date(2030, 8, 16)):
        compare_with_a_scan(Random(0), source, ((instrument, 1),), start, 700)
    assert source.price_at(SPY, GAP).mark < Decimal("0.98") * source.price_at(SPY, GAP - 1).mark


def test_the_search_agrees_with_a_scan_for_two_symbols(market, clock):
    compare_with_a_scan(Random(0), market, ((SPY, 1), (Instrument("TSLA"), -2)), int(clock()), 1000)


def test_a_level_that_is_never_reached_is_ruled_out_for_a_century(market, clock):
    start = int(clock())
    assert market.first_reach(Trigger(((SPY, 1),), Decimal(10), "down"), start, start + 36_500 * DAY) is None


def test_an_empty_window_reaches_nothing(market, clock):
    start = int(clock())
    assert market.first_reach(Trigger(((SPY, 1),), Decimal(9999), "down"), start, start - 1) is None
