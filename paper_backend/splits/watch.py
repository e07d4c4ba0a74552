"""Prices that are safe to use with an account's quantities."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from paper_backend import order_prices
from paper_backend.database import transaction
from paper_backend.ledger import Ledger
from paper_backend.prices import NO_PRICE, PriceSource
from paper_backend.quote_age import quoted_before
from paper_backend.real_prices import RealPrices
from paper_backend.repository.known_prices import KnownPriceRepository
from paper_backend.repository.splits import SplitRepository, SplitRow
from paper_backend.splits import detection, from_feed
from paper_backend.splits.days import day_of, start_of
from paper_backend.splits.known import SeenPrices, in_use
from paper_backend.splits.reports import SplitReports
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.matching import Prices
from schemas.rules.splits import Close, close_before_split, likely_ratio, straddles_a_jump
from schemas.snapshot import Notice
from schemas.times import Clock


class CheckedPrices(NamedTuple):
    """The prices that can be used, by the instrument's key, and why others cannot."""

    prices: Prices
    doubts: dict[str, Notice]
    """By the symbol's key. Neither that stock nor an option on it is among the prices."""


class SplitWatch:
    """Whatever values or trades a holding gets its prices here, so that no new price meets an old quantity.

    `changed` is called whenever the outbox may have a new event.
    """

    def __init__(self, db: sqlite3.Connection, source: PriceSource, clock: Clock, changed: Callable[[], None]) -> None:
        self._db = db
        self._clock = clock
        self._changed = changed
        self._known = KnownPriceRepository(db)
        self._reports = SplitReports(db, source.feed, clock) if isinstance(source, RealPrices) else None

    async def prices(self, ledger: Ledger, source: PriceSource, instruments: Collection[Instrument]) -> CheckedPrices:
        """It may apply a split, so read the books afterwards. Raises `Failure` if the source cannot be asked."""
        if self._reports is None or not instruments:
            return CheckedPrices(await order_prices.fetch(source, instruments), {})
        wanted = order_prices.with_underlyings(instruments)
        prices = await order_prices.fetch(source, wanted.values())
        check = _PriceCheck(ledger, self._reports, wanted, prices, self._clock)
        await check.ask_feed()
        check.apply_reported_splits()
        await check.fetch_closes()
        checked = check.judge()
        if check.has_written:
            self._changed()
        return checked

    def suspicions(self, ledger: Ledger, instruments: Iterable[Instrument]) -> dict[str, Notice]:
        """Of those that are stored, the ones about these instruments, by the symbol's key. It asks for no price."""
        suspects = {} if self._reports is None else self._known.suspects(ledger.account_id)
        if not suspects:
            return {}
        return {
            key.symbol: detection.warning_of(ledger.account_id, instrument.symbol, suspects[key])
            for key, instrument in order_prices.with_underlyings(instruments).items()
            if key in suspects
        }

    def split_count(self, ledger: Ledger) -> int:
        """If it has changed, then quantities that were read before do not fit the prices."""
        return 0 if self._reports is None else SplitRepository(self._db).count(ledger.account_id)

    def forget_unused(self, ledger: Ledger) -> None:
        """Call it before a plan, so that a new position is not compared with the price of one that was closed."""
        if self._reports is None:
            return
        with transaction(self._db):
            for key in self._known.instruments(ledger.account_id) - in_use(ledger, self._clock()):
                self._known.delete(ledger.account_id, key)


class _PriceCheck:
    """The steps of one call of `SplitWatch.prices`, in their order. On most calls only `judge` has anything to do."""

    def __init__(
        self, ledger: Ledger, reports: SplitReports, wanted: dict[Instrument, Instrument], prices: Prices, clock: Clock
    ) -> None:
        self._ledger = ledger
        self._reports = reports
        self._prices = prices
        self._clock = clock
        self._stocks = {key: instrument.symbol for key, instrument in wanted.items() if not key.is_option}
        """The spelling that the feed knows, by key."""
        self._seen = SeenPrices(ledger, wanted, clock())
        self._closes: dict[Instrument, list[Close]] = {}
        self._doubts: dict[str, Notice] = {}
        self.has_written = False

    async def ask_feed(self) -> None:
        """Daily for what was held or ordered before today, and more often for a stock whose price may have split."""
        now = self._clock()
        day_began = start_of(day_of(now))
        symbols = []
        suspects = set()
        for key, symbol in self._stocks.items():
            known = self._seen.known[key]
            if known.suspicion or detection.has_moved_far(known, self._price(key), now):
                suspects.add(symbol)
            if known.since < day_began or symbol in suspects:
                symbols.append(symbol)
        await self._reports.refresh(symbols, suspects=suspects)

    def apply_reported_splits(self) -> None:
        now = self._clock()
        for key, symbol in self._stocks.items():
            for split in self._reports.of(symbol):
                if not from_feed.is_new(split, self._seen.known[key], self._seen.splits_of(key), now):
                    continue
                try:
                    with transaction(self._ledger.db):
                        from_feed.apply(self._ledger, split, now)
                except sqlite3.OperationalError as error:
                    cause = f"{symbol} has split, and the database did not take that ({error})"
                    self._doubts[key.symbol] = _waiting(cause)
                    break
                self.has_written = True

    async def fetch_closes(self) -> None:
        """Of the stocks that have moved far over days that nobody saw."""
        now = self._clock()
        self._seen.refresh(now)
        known = self._seen.known
        keys = [key for key in self._stocks if detection.needs_history(known[key], self._price(key), now)]
        requests = [self._reports.history(self._stocks[key], day_of(known[key].quoted_at)) for key in keys]
        self._closes = dict(zip(keys, await together(*requests), strict=True))

    def judge(self) -> CheckedPrices:
        """Compare each price with the known one, and store what is learned."""
        now = self._clock()
        seen = self._seen
        seen.refresh(now)
        for key in self._stocks:
            doubt = self._doubts.get(key.symbol) or self._doubt_about(key, now)
            if doubt is not None:
                self._doubts[key.symbol] = doubt
        usable = {}
        for key, price in self._prices.items():
            splits = seen.splits_of(key)
            if key.symbol not in self._doubts and not _is_before_split(price, splits):
                seen.known[key] = detection.with_price(seen.known[key], price, now)
                usable[key] = _with_close_of_a_new_share(key, price, splits, now)
        if seen.save(now):
            self.has_written = True
        return CheckedPrices(usable, self._doubts)

    def _doubt_about(self, key: Instrument, now: float) -> Notice | None:
        """Why the stock's price cannot be used. A jump is noted as a suspicion, which lasts until it is explained."""
        symbol = self._stocks[key]
        price = self._price(key)
        known = self._seen.known[key]
        if known.suspicion:
            return detection.warning_of(self._ledger.account_id, symbol, known)
        if _is_before_split(price, self._seen.splits_of(key)):
            return _waiting(f"{symbol} has split, and has not been quoted since")
        if not price.mark or not detection.may_have_split(known, now):
            return None
        is_denied = self._reports.knows_of_none(symbol, since=day_of(known.quoted_at))
        suspicion = detection.suspicion_of(known, price.mark, self._closes.get(key, []), now, is_denied=is_denied)
        if suspicion:
            self._seen.known[key] = known._replace(suspicion=suspicion)
            return detection.warning_of(self._ledger.account_id, symbol, self._seen.known[key])
        if straddles_a_jump(price):
            return _waiting(f"{symbol}'s last trade is far from its bid and ask")
        return None

    def _price(self, key: Instrument) -> Price:
        return self._prices.get(key, NO_PRICE)


def _waiting(cause: str) -> Notice:
    return Notice("split_pending", f"{cause}. For now its value and profit are null, and it cannot be traded.")


def _is_before_split(price: Price, splits: Sequence[SplitRow]) -> bool:
    """Such a price is of no use: nothing says whether the feed has adjusted it."""
    return bool(splits) and quoted_before(price, start_of(splits[-1].ex_date))


def _with_close_of_a_new_share(key: Instrument, price: Price, splits: Sequence[SplitRow], now: float) -> Price:
    """The price with a previous close that fits the quantity after the splits, or else with none."""
    if not splits:
        return price
    today = day_of(now)
    close = price.previous_close
    for split in splits:
        if split.ratio == 1:
            continue
        if key.is_option:
            # One that was closed in cash today has a name that may now be another contract's.
            was_closed_today = split.ratio.denominator != 1 and split.applied_at >= start_of(today)
            if split.ex_date >= today or was_closed_today:
                close = None
        elif split.ex_date >= today:
            close = close_before_split(replace(price, previous_close=close), split.ratio)
        elif close and price.mark and likely_ratio(close, price.mark) == split.ratio:
            close = None  # a thin stock's previous close can be days old
    return replace(price, previous_close=close)
