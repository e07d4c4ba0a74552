"""The past on simulated prices, which are known for every second."""

import math
from collections.abc import Iterator, Sequence
from datetime import time
from decimal import Decimal
from functools import cache, partial

from paper_backend.caller import Caller
from paper_backend.ledger import Ledger
from paper_backend.past.books import PastBooks, PriceLookup
from paper_backend.past.days import days_from, end_of_day, time_on
from paper_backend.past.ledger_walk import LedgerWalk
from paper_backend.prices import Timeline
from schemas.instruments import Instrument
from schemas.times import Clock, UtcTime

HOUR = 3600
HOURLY_FOR = 7 * 24 * HOUR
CLOSE = time(16)


class SimulatedPast:
    """A `Past`. Each account is priced in its own version of the market."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def opening(self, caller: Caller) -> LedgerWalk:
        return LedgerWalk(caller.ledger, _SimulatedMarket(_timeline_of(caller), self._clock))

    async def prices_at(self, caller: Caller, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        """A time that is yet to come gets the present price, or an agent could trade on the answer."""
        timeline = _timeline_of(caller)
        now = self._clock()
        return [timeline.price_at(Instrument(symbol), min(at.timestamp(), now)).mark for at in times]


class _SimulatedMarket:
    """A `PastMarket`."""

    def __init__(self, timeline: Timeline, clock: Clock) -> None:
        self._timeline = timeline
        self._clock = clock

    def regular_times(self, start: UtcTime) -> Iterator[UtcTime]:
        now = self._clock()
        first_hour = max(start.timestamp(), now - HOURLY_FOR)
        hour = math.ceil(first_hour / HOUR) * HOUR
        for day in days_from(start):
            for daily in (time_on(day, CLOSE), end_of_day(day)):
                seconds = daily.timestamp()
                while hour <= min(seconds, now):
                    if hour < seconds:
                        yield UtcTime.at(hour)
                    hour += HOUR
                if seconds > now:
                    return
                if daily >= start:
                    yield daily

    async def prices(self, ledger: Ledger, books: PastBooks, at: UtcTime) -> PriceLookup:
        return cache(partial(self._timeline.price_at, at=at.timestamp()))


def _timeline_of(caller: Caller) -> Timeline:
    assert caller.source.timeline is not None
    return caller.source.timeline
