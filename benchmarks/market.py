"""The CPU time of finding when the simulated market reaches an order's price.

A search is slowest when its level is nearly reached, so each is timed one cent short of the best price in its window.
"""

import time
from datetime import date
from decimal import Decimal

from benchmarks.lab import Result
from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument
from schemas.rules.holdings import CENT
from schemas.rules.matching import Trigger, cost_of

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
    ("a stock", STOCK, HOUR),
    ("an option", PUT, HOUR),
    ("a vertical", vertical("call", 540, 545), HOUR),
    ("a stock", STOCK, YEAR),
    ("an option", PUT, YEAR),
    ("a vertical at the money", vertical("call", 540, 545), MONTH),
    ("a vertical far out of the money", vertical("put", 400, 405), MONTH),
    ("a call vertical near its width", vertical("call", 485, 480), MONTH),
    ("a put vertical near its width", vertical("put", 595, 600), MONTH),
    ("an iron condor", vertical("put", 515, 520) + vertical("call", 565, 560), MONTH),
    ("a box", vertical("call", 540, 545) + vertical("put", 545, 540), MONTH),
]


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


def search_ms(basket, seconds):
    source = SimulatedPrices(time.time)
    trigger = just_missed(source, basket, START + seconds)
    began = time.process_time()
    source.first_reach(trigger, START, START + seconds)
    return 1000 * (time.process_time() - began)


async def market_searches(lab, quick):
    for span, name in (HOUR, "an hour"), (MONTH, "a month"), (YEAR, "a year"):
        if quick and span != HOUR:
            break
        times = {order: search_ms(basket, span) for order, basket, seconds in SEARCHES if seconds == span}
        measured = "; ".join(f"{order} {taken:.1f} ms" for order, taken in times.items())
        yield Result(f"Paper: searching {name} of simulated prices for a resting order's fill", "", measured)
