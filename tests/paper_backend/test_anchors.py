"""Simulated prices that are anchored to given ones."""

from datetime import date, timedelta
from decimal import Decimal
from random import Random

import pytest

from paper_backend.simulated import SimulatedPrices
from paper_backend.simulated.fitting import fit_anchors
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from schemas.rules.black_scholes import valuation

DAY = 86_400
EXPIRATION = date(2026, 9, 18)
F = Instrument("F")


def option(option_type, strike, expiration=EXPIRATION):
    return Instrument("F", option_type, Decimal(strike), expiration)


def anchored(clock, targets):
    prices = {key: None if price is None else Decimal(price) for key, price in targets.items()}
    return SimulatedPrices(clock, anchors=fit_anchors(prices, int(clock())))


@pytest.mark.parametrize("symbol", ["F", "VIX", "BRKA", "ZZTOP"])
@pytest.mark.parametrize("price", ["0.000004", "0.0035", "0.01", "0.4312", "1", "33.265", "99.7972", "9999999.99"])
def test_a_stock_starts_at_its_very_price(clock, symbol, price):
    stock = Instrument(symbol)
    assert anchored(clock, {stock: price}).mark_at(stock, clock()) == Decimal(price)


@pytest.mark.parametrize("price", ["0.0035", "0.4312", "700000"])
def test_a_stock_moves_by_the_market_s_percentages(clock, price):
    stock = Instrument("NDX")
    own = anchored(clock, {stock: price})
    market = SimulatedPrices(clock)
    for days in -30, 1, 400:
        then = clock() + days * DAY
        expected = Decimal(price) * market.mark_at(stock, then) / market.mark_at(stock, clock())
        assert own.mark_at(stock, then) == pytest.approx(expected, rel=Decimal("0.0003"))


def test_a_high_price_moves_in_cents_although_the_market_s_is_low(clock):
    own = anchored(clock, {F: "50000"})
    assert len({own.mark_at(F, clock() + second) for second in range(60)}) > 50


@pytest.mark.parametrize(("price", "bid", "ask"), [("0.4312", "0.4311", "0.4313"), ("33.265", "33.255", "33.275")])
def test_the_spread_is_a_cent_each_way_and_under_a_dollar_a_tick(clock, price, bid, ask):
    quote = anchored(clock, {F: price}).price_at(F, clock())
    assert (quote.bid, quote.ask) == (Decimal(bid), Decimal(ask))


@pytest.mark.parametrize("price", ["1.00", None])
def test_a_money_market_fund_stays_at_a_dollar_with_no_spread(clock, price):
    fund = Instrument("SWVXX")
    quote = anchored(clock, {fund: price}).price_at(fund, clock() + 500 * DAY)
    assert {quote.bid, quote.ask, quote.mark, quote.previous_close} == {1}


def test_a_stock_that_happens_to_cost_a_dollar_moves(clock):
    assert anchored(clock, {F: "1.00"}).mark_at(F, clock() + 500 * DAY) != 1


@pytest.mark.parametrize("spelling", ["BRK/B", "BRK.B", "BRK-B", "BRKB"])
def test_every_spelling_has_the_anchor(clock, spelling):
    assert anchored(clock, {Instrument("BRKB"): "123.45"}).mark_at(Instrument(spelling), clock()) == Decimal("123.45")


def test_a_symbol_with_no_anchor_has_the_market_s_prices(clock):
    own = anchored(clock, {Instrument("KO"): "5"})
    for instrument in F, option("put", 11):
        assert own.price_at(instrument, clock() + DAY) == SimulatedPrices(clock).price_at(instrument, clock() + DAY)


@pytest.mark.parametrize("has_stock_price", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_options_that_a_real_market_could_quote_start_at_their_very_prices(clock, seed, has_stock_price):
    random = Random(seed)
    spot = round(10 ** random.uniform(0.5, 3.7), 2)
    targets = {F: str(spot)} if has_stock_price else {}
    for percent in random.sample(range(80, 125, 5), random.randint(1, 4)):
        days = random.choice([2, 30, 700])
        call = random.random() < 0.5
        strike = round(spot * percent / 100, 2)
        volatility = random.uniform(0.15, 0.9)
        value = valuation(call=call, spot=spot, strike=strike, years=days / 365, volatility=volatility, rate=0).value
        key = option("call" if call else "put", str(strike), date(2026, 5, 26) + timedelta(days=days))
        targets[key] = f"{value:.2f}"
    own = anchored(clock, targets)
    assert {key: own.mark_at(key, clock()) for key in targets} == {key: Decimal(p) for key, p in targets.items()}


def test_a_call_and_a_put_of_one_strike_give_their_stock_its_price(clock):
    own = anchored(clock, {option("call", 100): "9.50", option("put", 100): "6.25"})
    marks = [own.mark_at(each, clock()) for each in (F, option("call", 100), option("put", 100))]
    assert marks == [Decimal("103.25"), Decimal("9.50"), Decimal("6.25")]


def test_a_call_and_a_put_that_disagree_with_their_stock_keep_their_sum(clock):
    own = anchored(clock, {F: "100", option("call", 100): "9.50", option("put", 100): "6.50"})
    assert [own.mark_at(option(kind, 100), clock()) for kind in ("call", "put")] == [8, 8]


def test_an_option_under_its_exercise_value_starts_at_that_value(clock):
    assert anchored(clock, {F: "100", option("call", 60): "39.10"}).mark_at(option("call", 60), clock()) == 40


def test_the_greeks_are_in_dollars_whatever_the_tick(clock):
    call = option("call", 100)
    in_cents = anchored(clock, {F: "100", call: "8"}).price_at(call, clock())
    finer = anchored(clock, {F: "100.0001", call: "8"}).price_at(call, clock())
    for name in "delta", "gamma", "theta", "vega", "iv":
        assert getattr(finer, name) == pytest.approx(getattr(in_cents, name), abs=Decimal("0.0003"))


async def test_a_chain_lies_around_the_anchored_price_and_runs_through_the_anchored_options(clock):
    own = anchored(clock, {F: "100", option("call", 98): "14", option("call", 103): "11.80"})
    chain = await own.chain(ChainRequest(symbol="F", expiration=EXPIRATION, strike_count=11))
    prices = {contract.strike: contract.last for contract in chain.expirations[EXPIRATION].calls}
    assert list(prices) == list(range(95, 106))
    assert (prices[98], prices[103]) == (14, Decimal("11.80"))
    assert list(prices.values()) == sorted(prices.values(), reverse=True)
