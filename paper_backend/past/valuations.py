"""The pages of what an account was worth, found by walking through its past."""

import asyncio
from itertools import islice
from typing import Any, NamedTuple

from cachetools import LRUCache

from paper_backend.caller import Caller
from paper_backend.database import read_transaction
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.past.protocol import Past, Walk
from paper_backend.prices import PriceSource
from schemas.activity import Valuation, ValuationPage
from schemas.errors import Failure
from schemas.times import UtcTime

MAX_VALUATIONS = 500
MAX_POSITIONS = 5000
"""A page ends once its valuations have this many positions between them."""
MAX_ITEMS = 20_000
"""A page that has a valuation also ends once the walk has taken this many items."""
ITEMS_BETWEEN_PAUSES = 100
ITEMS_BETWEEN_CHECKPOINTS = 2000
ACCOUNTS_KEPT = 16


class _Checkpoint(NamedTuple):
    """A walk that nobody moves, and how many items it has taken since the opening."""

    taken: int
    walk: Walk[Any]


class _Checkpoints:
    """Where walks through one account's past can begin, so that no request repeats much of an earlier one's work."""

    def __init__(self, opening: Walk[Any]) -> None:
        self._opening = _Checkpoint(0, opening)
        self._regular: dict[int, _Checkpoint] = {}
        self._last_stop = self._opening

    def start_for(self, after: UtcTime) -> _Checkpoint:
        usable = [each for each in (self._last_stop, *self._regular.values()) if each.walk.at <= after]
        taken, walk = max(usable, key=lambda each: each.taken, default=self._opening)
        return _Checkpoint(taken, walk.copy())

    def note_passed(self, taken: int, walk: Walk[Any]) -> None:
        if taken % ITEMS_BETWEEN_CHECKPOINTS == 0 and taken not in self._regular:
            self._regular[taken] = _Checkpoint(taken, walk.copy())

    def note_stop(self, taken: int, walk: Walk[Any]) -> None:
        self._last_stop = _Checkpoint(taken, walk.copy())


class _Page:
    """One request's valuations, and the walk that finds them."""

    def __init__(self, ledger: Ledger, checkpoints: _Checkpoints, after: UtcTime, before: UtcTime) -> None:
        self._ledger = ledger
        self._books_id = ledger.books_id()
        self._checkpoints = checkpoints
        self._after = after
        self._before = before
        self._taken, self._walk = checkpoints.start_for(after)
        self._valuations: list[Valuation] = []
        self._positions = 0

    async def fill(self) -> ValuationPage:
        try:
            more = await self._walk_on()
        except Failure:
            if not self._valuations:
                raise
            more = True
        return ValuationPage(valuations=self._valuations, more=more)

    async def _walk_on(self) -> bool:
        """Returns whether it stopped short of `before`."""
        last_item = self._taken + MAX_ITEMS
        while True:
            for following in self._next_items():
                for moment in self._walk.moments(following, self._after):
                    if moment >= self._before:
                        break
                    if moment <= self._after:
                        continue
                    if self._is_full():
                        return True
                    await self._value_at(moment)
                if following is None or self._walk.time_of(following) >= self._before:
                    self._checkpoints.note_stop(self._taken, self._walk)
                    return False
                self._walk.take(following)
                self._taken += 1
                self._checkpoints.note_passed(self._taken, self._walk)
            if self._valuations and self._taken >= last_item:
                return True
            await asyncio.sleep(0)

    def _next_items(self) -> list[Any]:
        """At the end of the ledger, only None."""
        with read_transaction(self._ledger.db):
            if self._ledger.books_id() != self._books_id:
                raise RequestRefused("The account's past was rewritten while it was being read. Ask again.", 503)
            return list(islice(self._walk.upcoming(self._ledger), ITEMS_BETWEEN_PAUSES)) or [None]

    async def _value_at(self, moment: UtcTime) -> None:
        valuation = await self._walk.valuation(self._ledger, moment)
        self._valuations.append(valuation)
        self._positions += len(valuation.stock_positions) + len(valuation.option_positions)
        if self._is_full():
            self._checkpoints.note_stop(self._taken, self._walk)
        await asyncio.sleep(0)

    def _is_full(self) -> bool:
        return len(self._valuations) >= MAX_VALUATIONS or self._positions >= MAX_POSITIONS


class Valuations:
    """Gives pages of valuations, and keeps checkpoints in memory for the accounts that asked last.

    A walk pauses every few milliseconds for other requests. If its caller gives up, its checkpoints serve the next.
    """

    def __init__(self, past: Past) -> None:
        self._past = past
        self._checkpoints: LRUCache[tuple[str, PriceSource], _Checkpoints] = LRUCache(ACCOUNTS_KEPT)
        """By `books_id` and market, because a reset changes both and may come between the reads of the two."""

    async def page(self, caller: Caller, after: UtcTime, before: UtcTime) -> ValuationPage:
        """Those strictly between the two times. Raises `Failure` if not even the first can be priced just now."""
        with read_transaction(caller.ledger.db):
            key = caller.ledger.books_id(), caller.source
            if key not in self._checkpoints:
                self._checkpoints[key] = _Checkpoints(self._past.opening(caller))
            page = _Page(caller.ledger, self._checkpoints[key], after, before)
        return await page.fill()
