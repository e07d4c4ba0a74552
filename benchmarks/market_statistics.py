"""Prints the table of docs/simulated-market.md. Run it with `python -m benchmarks.market_statistics`."""

import math
import statistics
import time
from datetime import date, timedelta
from itertools import pairwise

from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument
from schemas.rules.option_model import expiry_of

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


if __name__ == "__main__":
    print_characters()
