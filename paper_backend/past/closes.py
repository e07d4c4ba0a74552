"""A feed's daily closes, fetched sparingly, since they share its rate limit with the present prices."""

import asyncio
import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from cachetools import LRUCache

from backends.protocol import PriceFeed
from backends.throttle import Throttle
from paper_backend.real_prices import TIMEOUT
from runtime.tasks import together
from schemas.errors import Failure
from schemas.rules.splits import JUMP, Close, Split, factor_between, times
from schemas.symbols import symbol_key
from schemas.times import Clock, NewYorkTime

SYMBOLS_A_MINUTE = 20
SYMBOLS_KEPT = 5000
_LASTING_FAILURES = ("rejected", "invalid_request", "unsupported")


class CloseHistory(NamedTuple):
    """One stock's closes and splits from one day on, as the feed told them at one moment."""

    closes: Sequence[Close]
    reported: Sequence[Split] | None
    """None if the feed does not report splits."""
    since: date
    fetched_at: float

    def paid_on(self, day: date, splits: Sequence[Split]) -> Decimal | None:
        """What a share of that day closed at, whether or not the feed has adjusted it for those splits."""
        place = self._place_of(day)
        if place == len(self.closes) or self.closes[place].day != day:
            return None
        adjusted_for = [split for split in splits if split.ex_date > day and self._is_adjusted_for(split)]
        return times(self.closes[place].price, combined_ratio(adjusted_for))

    def _is_adjusted_for(self, split: Split) -> bool:
        """Feeds adjust their history, unless it plainly shows the split's jump."""
        if split.ex_date > NewYorkTime.at(self.fetched_at).date():
            return False
        place = self._place_of(split.ex_date)
        if not 0 < place < len(self.closes) or max(split.ratio, 1 / split.ratio) < JUMP:
            return True
        before = self.closes[place - 1].price
        after = self.closes[place].price
        return factor_between(before, after) < factor_between(before, times(after, split.ratio))

    def _place_of(self, day: date) -> int:
        return bisect_left(self.closes, day, key=lambda close: close.day)


def combined_ratio(splits: Sequence[Split]) -> Fraction:
    return math.prod((split.ratio for split in splits), start=Fraction(1))


class DailyCloses:
    """Keeps the histories that it has fetched."""

    def __init__(self, feed: PriceFeed, clock: Clock) -> None:
        self._feed = feed
        self._clock = clock
        self._throttle = Throttle(feed.name, clock, limit=SYMBOLS_A_MINUTE)
        self._histories: LRUCache[str, CloseHistory] = LRUCache(SYMBOLS_KEPT)

    async def histories(self, wanted: Mapping[str, date], fetched_since: float) -> dict[str, CloseHistory]:
        """Each symbol's, from its day on.

        Raises `Failure` if the feed cannot be asked, or not for so many. What was fetched is kept for the next call.
        """
        found = {}
        missing = {}
        for symbol, since in wanted.items():
            kept = self._histories.get(symbol)
            if kept is not None and kept.since <= since and kept.fetched_at >= fetched_since:
                found[symbol] = kept
            else:
                missing[symbol] = since
        admitted = self._admitted(missing)
        if admitted:
            found |= await self._fetch(admitted)
        if len(admitted) < len(missing):
            message = f"The closes of at most {SYMBOLS_A_MINUTE} stocks are fetched in a minute, and more are needed."
            raise Failure("backend_unavailable", message)
        return found

    def _admitted(self, missing: dict[str, date]) -> dict[str, date]:
        admitted = {}
        for symbol, since in missing.items():
            try:
                self._throttle.admit()
            except Failure:
                break
            admitted[symbol] = since
        return admitted

    async def _fetch(self, wanted: dict[str, date]) -> dict[str, CloseHistory]:
        now = self._clock()
        histories: dict[str, CloseHistory] = {}

        async def fetch_one(symbol: str, splits: list[Split] | None) -> None:
            own = None if splits is None else [each for each in splits if symbol_key(each.symbol) == symbol_key(symbol)]
            histories[symbol] = CloseHistory(await self._closes(symbol, wanted[symbol]), own, wanted[symbol], now)
            self._histories[symbol] = histories[symbol]

        try:
            async with asyncio.timeout(TIMEOUT):
                splits = await self._splits(list(wanted), min(wanted.values()))
                await together(*(fetch_one(symbol, splits) for symbol in wanted))
        except TimeoutError:
            raise Failure("backend_unavailable", f"The feed sent no closes within {TIMEOUT:g} s.") from None
        return histories

    async def _closes(self, symbol: str, since: date) -> list[Close]:
        try:
            return await self._feed.closes(symbol, since)
        except Failure as failure:
            if failure.code not in _LASTING_FAILURES:
                raise
            return []

    async def _splits(self, symbols: list[str], since: date) -> list[Split] | None:
        try:
            return await self._feed.splits(symbols, since)
        except Failure as failure:
            if failure.code not in _LASTING_FAILURES:
                raise
            return None
