"""A played account's past, from its journal and its ledger.

A valuation is dated by the account's clock, cut to the whole second, plus a count of microseconds that keeps the order.
The count stays under 400,000, so that the history can put a snapshot of that second after them all.
"""

import copy
import enum
import heapq
import math
from collections.abc import Iterator, Sequence
from datetime import time, timedelta
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Self

from foliocast.playback.journal import Journal, Step
from foliocast.playback.market import RecordedMarket
from paper_backend.caller import Caller
from paper_backend.ledger import Ledger
from paper_backend.past import entries
from paper_backend.past.books import PastBooks
from paper_backend.past.days import days_from, time_on
from paper_backend.past.entries import Entry
from paper_backend.repository.cash_movements import MovementRow
from paper_backend.simulated.hours import next_midnight
from schemas.activity import Valuation
from schemas.instruments import Instrument
from schemas.times import UtcTime

SECONDS_VALUED_A_DAY = 100
QUARTER_HOUR = 900
"""After a day's first seconds with lines, only the last of each quarter of an hour is valued."""
DAY_ENDS_AFTER_A_LINE = 366
"""In a longer gap between two lines, the later days are not valued."""
END_OF_DAY = time(23, 59, 59, 399_999)
MOVEMENTS_VALUED_A_SECOND = END_OF_DAY.microsecond - 2
"""Each takes a microsecond of the count. Two stay free, for the end of that second and for the end of the day."""


class PlayedPast:
    """The `Past` of accounts that keep a journal."""

    def opening(self, caller: Caller) -> "PlayedWalk":
        return PlayedWalk(caller.ledger)

    async def prices_at(self, caller: Caller, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        """From `price.changed` lines alone.

        A whole recording may have one time. So a period that begins at the opening begins at that second's first price.
        """
        journal = Journal(caller.ledger.db, caller.ledger.account_id)
        seconds = [math.floor(at.timestamp()) for at in times]
        prices = []
        for place, second in enumerate(seconds):
            price = None
            if place == 0 and second == math.floor(caller.ledger.account().opened_at.timestamp()):
                price = journal.first_quote(symbol, second, second + 1)
            if price is None:
                price = journal.last_quote(symbol, second + 1)
            if price is None:
                price = journal.first_quote(symbol, second, next_midnight(second))
            prices.append(price)
        return prices


class _Last(enum.Enum):
    """What a walk took last."""

    OPENING = enum.auto()
    MOVEMENT = enum.auto()
    OTHER = enum.auto()


class PlayedWalk:
    """A `Walk` through the journal's steps and the ledger's entries. Only the steps move its clock."""

    def __init__(self, ledger: Ledger) -> None:
        self._books = PastBooks.at_opening(ledger)
        self._market = RecordedMarket(ledger.account().opened_at.timestamp())
        self._last = _Last.OPENING
        self._last_step = 0
        self._second = math.floor(self._market.now)
        self._movements = 0
        """Those of this second."""
        self._day_ends = next_midnight(self._second)
        self._seconds_today = 1
        """Those in which anything happened."""

    @property
    def at(self) -> UtcTime:
        return self._dated(self._movements)

    def upcoming(self, ledger: Ledger) -> Iterator[Step | Entry]:
        steps = Journal(ledger.db, ledger.account_id).steps_after(self._last_step)
        kinds: list[Iterator[Step | Entry]] = [steps, entries.entries_after(ledger, self._books.place)]
        return iter(heapq.merge(*kinds, key=_rank))

    def time_of(self, following: Step | Entry) -> UtcTime:
        return UtcTime.at(self._second_of(following))

    def take(self, following: Step | Entry) -> None:
        if isinstance(following, Step):
            self._take_step(following)
            return
        self._books.take(following)
        self._last = _Last.OTHER
        if isinstance(following, MovementRow) and self._movements < MOVEMENTS_VALUED_A_SECOND:
            self._movements += 1
            self._last = _Last.MOVEMENT

    def moments(self, following: Step | Entry | None, after: UtcTime) -> Iterator[UtcTime]:
        if isinstance(following, Step) and following.kind == "opening":
            return
        if self._last is not _Last.OTHER:
            yield self.at
        elif following is None or self._ends_a_valued_second(following):
            yield self._dated(self._movements + 1)
        if following is None or self._second_of(following) < self._day_ends:
            return
        for day in islice(days_from(self.at), DAY_ENDS_AFTER_A_LINE):
            day_end = time_on(day, END_OF_DAY)
            if day_end >= self.time_of(following):
                return
            yield day_end

    async def valuation(self, ledger: Ledger, moment: UtcTime) -> Valuation:
        market = self._market.seen_at(math.floor(moment.timestamp()))
        return await self._books.valuation(moment, cache(market.price_of))

    def copy(self) -> Self:
        other = copy.copy(self)
        other._books = self._books.copy()
        other._market = self._market.copy()
        return other

    def _take_step(self, step: Step) -> None:
        self._last_step = step.number
        self._last = _Last.OPENING if step.kind == "opening" else _Last.OTHER
        second = self._second_of(step)
        if second >= self._day_ends:
            self._day_ends = next_midnight(second)
            self._seconds_today = 0
        if second > self._second:
            self._second = second
            self._movements = 0
            self._seconds_today += 1
        self._market.advance(step.at)
        if step.change is None:
            return
        if step.kind == "quote":
            self._market.quote(step.change)
        else:
            self._market.note_trade(Instrument.of(step.change), step.change.price)

    def _ends_a_valued_second(self, following: Step | Entry) -> bool:
        second = self._second_of(following)
        if second == self._second:
            return False
        return self._seconds_today <= SECONDS_VALUED_A_DAY or second // QUARTER_HOUR > self._second // QUARTER_HOUR

    def _second_of(self, following: Step | Entry) -> int:
        if isinstance(following, Step):
            return max(self._second, math.floor(following.at))
        return self._second

    def _dated(self, count: int) -> UtcTime:
        return UtcTime.at(self._second) + timedelta(microseconds=count)


def _rank(item: Step | Entry) -> tuple[int, ...]:
    if isinstance(item, Step):
        return item.after_fill, item.after_movement, 0, item.number
    return entries.rank(item)
