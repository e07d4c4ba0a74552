"""What a feed says of splits, asked for sparingly. A feed that fails has said nothing, and fails no caller."""

import asyncio
import logging
import math
import sqlite3
from collections.abc import Collection
from datetime import date

from backends.cache import Cache
from backends.protocol import PriceFeed
from backends.throttle import Throttle
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.splits.days import day_of, start_of
from schemas.errors import Failure
from schemas.rules.splits import Close, Split
from schemas.symbols import symbol_key
from schemas.times import Clock

log = logging.getLogger(__name__)

TIMEOUT = 2.0
"""Short, because a read waits for it."""
ASK_AGAIN_AFTER = 300.0
"""Seconds, after a failure or for a symbol whose price has jumped."""
HISTORIES_A_MINUTE = 20
"""Each takes a request, and most of the feed's rate limit must stay for quotes."""


class SplitReports:
    """Asks once in a trading day, for all that any account holds."""

    def __init__(self, db: sqlite3.Connection, feed: PriceFeed, clock: Clock) -> None:
        self._db = db
        self._feed = feed
        self._clock = clock
        self._asking = asyncio.Lock()
        self._failed_at = -math.inf
        # Both are by the symbol's key.
        self._asked_at: dict[str, float] = {}
        self._splits: dict[str, list[Split]] = {}
        self._feed_reports_splits = False
        self._histories = Cache[tuple[str, date], list[Close]](ttl=60, size=256, timeout=TIMEOUT, clock=clock)
        self._history_budget = Throttle(feed.name, clock, limit=HISTORIES_A_MINUTE)

    def of(self, symbol: str) -> list[Split]:
        """As of the last `refresh`, earliest first. Some may be yet to come."""
        return self._splits.get(symbol_key(symbol), [])

    def knows_of_none(self, symbol: str, since: date) -> bool:
        """Whether the feed reports splits, and in the last minutes had none from that day on, nor one to come."""
        age = self._clock() - self._asked_at.get(symbol_key(symbol), -math.inf)
        if not self._feed_reports_splits or age >= 2 * ASK_AGAIN_AFTER:
            return False
        return all(split.ex_date < since for split in self.of(symbol))

    async def refresh(self, symbols: Collection[str], *, suspects: Collection[str]) -> None:
        """`suspects` are those of the `symbols` to ask about every few minutes."""
        if not self._due(symbols, suspects):
            return
        async with self._asking:
            due = self._due(symbols, suspects)
            if due:
                await self._ask({*due, *self._due(PositionRepository(self._db).symbols("real"), ())})

    async def history(self, symbol: str, since: date) -> list[Close]:
        """Empty if it cannot be had."""

        async def fetch() -> list[Close]:
            self._history_budget.admit()
            return await self._feed.closes(symbol, since)

        try:
            return await self._histories.one((symbol, since), fetch)
        except Failure as failure:
            log.warning("Cannot tell a split of %s from a slow move: %s", symbol, failure)
            return []

    def _due(self, symbols: Collection[str], suspects: Collection[str]) -> list[str]:
        now = self._clock()
        if abs(now - self._failed_at) < ASK_AGAIN_AFTER:
            return []
        day_began = start_of(day_of(now))
        due = []
        for symbol in symbols:
            asked_at = self._asked_at.get(symbol_key(symbol), -math.inf)
            if asked_at < day_began or (symbol in suspects and now - asked_at >= ASK_AGAIN_AFTER):
                due.append(symbol)
        return due

    async def _ask(self, symbols: Collection[str]) -> None:
        now = self._clock()
        openings = [listed.account.opened_at.timestamp() for listed in AccountRepository(self._db).list_all()]
        try:
            async with asyncio.timeout(TIMEOUT):
                splits = await self._feed.splits(sorted(symbols), day_of(min([now, *openings])))
        except (Failure, TimeoutError) as error:
            self._failed_at = now
            log.warning("The feed does not report splits now, so only prices show them: %s", str(error) or "timed out")
            return
        self._feed_reports_splits = splits is not None
        for symbol in symbols:
            self._asked_at[symbol_key(symbol)] = now
            self._splits.pop(symbol_key(symbol), None)
        for split in sorted(splits or [], key=lambda split: split.ex_date):
            self._splits.setdefault(symbol_key(split.symbol), []).append(split)
