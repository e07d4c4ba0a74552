"""Prints the tables of docs/simulated-market.md. Run it with `python -m benchmarks.market`.

A search is slowest when its level is nearly reached, so each is timed one cent short of the best price in its window.
"""

import asyncio
import math
import statistics
import time
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise

from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument
from schemas.rules.holdings import CENT
from schemas.rules.matching import Trigger, cost_of
from schemas.rules.option_model import expiry_of

START = 1_779_804_873  # 2026-05-26
HOUR = 3600
MONTH = 30 * 86_400
YEAR = 365 * 86_400
JUNE = date(2026, 6, 26)
NEXT_JUNE = date(2027, 6, 18)


def option(option_type, strike, expiration=JUNE):
    return Instrument("SPY", option_type, Decimal(strike), expiration)


def vertical(option_type, bought, sold):
    return (option(option_type, bought), 1), (option(option_type, sold), -1)


STOCK = ((Instrument("TSLA"), 1),)
PUT = ((option("put", 540, NEXT_JUNE), 1),)
SEARCHES = [
    ("A stock, an hour", STOCK, HOUR),
    ("An option, an hour", PUT, HOUR),
    ("A vertical, an hour", vertical("call", 540, 545), HOUR),
    ("A stock, a year", STOCK, YEAR),
    ("An option, a year", PUT, YEAR),
    ("A vertical at the money, a month", vertical("call", 540, 545), MONTH),
    ("A vertical far out of the money, a month", vertical("put", 400, 405), MONTH),
    ("A call vertical near its width, a month", vertical("call", 485, 480), MONTH),
    ("A put vertical near its width, a month", vertical("put", 595, 600), MONTH),
    ("An iron condor, a month", vertical("put", 515, 520) + vertical("call", 565, 560), MONTH),
    ("A box, a month", vertical("call", 540, 545) + vertical("put", 545, 540), MONTH),
]


CHARACTERS = ["SPY", "VOO", "DIA", "QQQ", "SH", "TSLA", "KO", "GLD", "TLT", "SHY"]
FIRST_YEARS = range(2026, 2076)


def daily_returns(symbol, first_year):
    """From one weekday's close to the next, for two years."""
    source = SimulatedPrices(time.time)
    days = [date(first_year, 1, 1) + timedelta(days=number) for number in range(730)]
    closes = [source.price_at(Instrument(symbol), expiry_of(day)).mark for day in days if day.weekday() < 5]
    return [math.log(after / before) for before, after in pairwise(closes)]


def print_characters():
    print("| Symbol | Correlation with SPY | Yearly volatility | As a multiple of SPY's |\n|---|---|---|---|")
    spy = {year: daily_returns("SPY", year) for year in FIRST_YEARS}
    for symbol in CHARACTERS:
        own = {year: daily_returns(symbol, year) for year in FIRST_YEARS}
        correlations = [statistics.correlation(own[year], spy[year]) for year in FIRST_YEARS]
        volatilities = [statistics.stdev(each) * math.sqrt(len(each) / 2) for each in own.values()]
        multiples = [statistics.stdev(own[year]) / statistics.stdev(spy[year]) for year in FIRST_YEARS]
        cells = [span(correlations, ".2f"), span(volatilities, ".1%"), span(multiples, ".2f")]
        print(f"| {symbol} | {' | '.join(cells)} |", flush=True)


def span(values, form):
    low = format(min(values), form)
    high = format(max(values), form)
    return low if low == high else f"{low} to {high}"


def just_missed(source, basket, end):
    """The trigger that is one cent short of being reached, found by halving between a level missed and one reached."""
    reached = cost_of(basket, {instrument: source.price_at(instrument, START) for instrument, _ in basket})
    missed = reached - 1000
    while reached - missed > CENT:
        level = ((reached + missed) / 2).quantize(CENT)
        if source.first_reach(Trigger(basket, level, "down"), START, end) is None:
            missed = level
        else:
            reached = level
    return Trigger(basket, missed, "down")


def search_ms(market, basket, seconds):
    source = SimulatedPrices(time.time, market)
    trigger = just_missed(source, basket, START + seconds)
    began = time.process_time()
    source.first_reach(trigger, START, START + seconds)
    return 1000 * (time.process_time() - began)


async def prices_ms(market, step):
    now = START
    source = SimulatedPrices(lambda: now, market)
    stocks = [Instrument(f"S{number}") for number in range(2000)]
    times = []
    for _ in range(50):
        began = time.process_time()
        await source.prices(stocks)
        times.append(1000 * (time.process_time() - began))
        now += step
    return statistics.median(times)


def print_row(measure, milliseconds):
    print(f"| {measure} | {' | '.join(f'{each:,.1f} ms' for each in milliseconds)} |", flush=True)


if __name__ == "__main__":
    print_characters()
    print("\n| Measure | Present market | Market of 0.1.0 |\n|---|---|---|")
    for measure, step in ("Prices of 2,000 stocks in a new second", 1), ("The same again in that second", 0):
        print_row(measure, [asyncio.run(prices_ms(market, step)) for market in (2, 1)])
    for measure, basket, seconds in SEARCHES:
        print_row(measure, [search_ms(market, basket, seconds) for market in (2, 1)])
