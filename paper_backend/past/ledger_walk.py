"""Walking through the past of an account whose clock is the real one."""

import copy
from collections.abc import Iterator
from datetime import timedelta
from typing import Protocol, Self

from paper_backend.ledger import Ledger
from paper_backend.past import entries
from paper_backend.past.books import PastBooks, PriceLookup
from paper_backend.past.days import end_of_day
from paper_backend.past.entries import Entry, NumberedFill
from schemas.activity import Valuation
from schemas.times import NewYorkTime, UtcTime

ORDERS_VALUED_A_DAY = 50
_MICROSECOND = timedelta(microseconds=1)


class PastMarket(Protocol):
    """The prices of the past."""

    def regular_times(self, start: UtcTime) -> Iterator[UtcTime]:
        """When every account is valued, from `start` inclusive up to the present."""

    async def prices(self, ledger: Ledger, books: PastBooks, at: UtcTime) -> PriceLookup:
        """Those of what the books hold. Raises `Failure` if they cannot be had just now."""


class LedgerWalk:
    """A `Walk` through the ledger's entries.

    Each entry is dated at least a microsecond after the one before it, so that their order holds even if they share a
    time, or the clock was set back.
    """

    def __init__(self, ledger: Ledger, market: PastMarket) -> None:
        self._market = market
        self._books = PastBooks.at_opening(ledger)
        self.at = ledger.account().opened_at
        self._order_id: str | None = None
        """That of the last entry, if it is a fill."""
        self._day_ends = end_of_day(NewYorkTime.of(self.at).date())
        self._orders_today = 0

    def upcoming(self, ledger: Ledger) -> Iterator[Entry]:
        return entries.entries_after(ledger, self._books.place)

    def time_of(self, following: Entry) -> UtcTime:
        entered_at = entries.time_of(following)
        return entered_at if entered_at > self.at else self.at + _MICROSECOND

    def take(self, following: Entry) -> None:
        self.at = self.time_of(following)
        if self.at > self._day_ends:
            self._day_ends = end_of_day(NewYorkTime.of(self.at).date())
            self._orders_today = 0
        order_id = _order_id_of(following)
        if order_id not in (None, self._order_id):
            self._orders_today += 1
        self._order_id = order_id
        self._books.take(following)

    def moments(self, following: Entry | None, after: UtcTime) -> Iterator[UtcTime]:
        until = None if following is None else self.time_of(following)
        if until is not None and until <= after:
            return
        is_valued = self._is_valued(following)
        if is_valued:
            yield self.at
        for moment in self._market.regular_times(max(self.at, after)):
            if until is not None and moment >= until:
                return
            if moment > self.at or not is_valued:
                yield moment

    async def valuation(self, ledger: Ledger, moment: UtcTime) -> Valuation:
        return await self._books.valuation(moment, await self._market.prices(ledger, self._books, moment))

    def copy(self) -> Self:
        other = copy.copy(self)
        other._books = self._books.copy()
        return other

    def _is_valued(self, following: Entry | None) -> bool:
        """Whether the last entry is valued. A leg before its order's last is not, nor a fill amid a busy day."""
        if self._order_id is None or not isinstance(following, NumberedFill):
            return True
        if self.time_of(following) > self._day_ends:
            return True
        return following.fill.order_id != self._order_id and self._orders_today <= ORDERS_VALUED_A_DAY


def _order_id_of(entry: Entry) -> str | None:
    return entry.fill.order_id if isinstance(entry, NumberedFill) else None
