"""Prices that are safe to use with an account's quantities."""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from paper_backend import order_prices
from paper_backend.accounts import announce_change
from paper_backend.database import read_transaction, transaction
from paper_backend.ledger import Ledger
from paper_backend.prices import NO_PRICE, PriceSource
from paper_backend.quote_age import quoted_before
from paper_backend.real_prices import RealPrices
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from paper_backend.repository.splits import SplitRepository, SplitRow
from paper_backend.splits import adjustment, detection
from paper_backend.splits.days import day_of, start_of
from paper_backend.splits.known import first_rows, in_use, known_prices
from paper_backend.splits.reports import SplitReports
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.matching import Prices
from schemas.rules.splits import Close, close_before_split, likely_ratio, straddles_a_jump
from schemas.snapshot import Notice
from schemas.times import Clock

log = logging.getLogger(__name__)

SUSPECTED_REASON = "possible_split"
"""The `reason` of the event that announces a suspicion."""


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
        self._splits = SplitRepository(db)
        self._reports = SplitReports(db, source.feed, clock) if isinstance(source, RealPrices) else None

    async def prices(self, ledger: Ledger, source: PriceSource, instruments: Collection[Instrument]) -> CheckedPrices:
        """It may apply a split, so read the books afterwards. Raises `Failure` if the source cannot be asked."""
        if self._reports is None or not instruments:
            return CheckedPrices(await order_prices.fetch(source, instruments), {})
        wanted = with_underlyings(instruments)
        stocks = {key: instrument.symbol for key, instrument in wanted.items() if not key.is_option}
        now = self._clock()
        known = known_prices(ledger, wanted, now)
        day_began = start_of(day_of(now))
        from_earlier_days = [symbol for key, symbol in stocks.items() if known[key].since < day_began]
        suspects = {symbol for key, symbol in stocks.items() if known[key].suspicion}
        prices, _ = await together(
            order_prices.fetch(source, wanted.values()), self._reports.refresh(from_earlier_days, suspects=suspects)
        )
        doubts = self._apply_reported(ledger, stocks, known)
        histories = await self._histories(stocks, known, prices)
        return self._check(ledger, wanted, prices, histories, doubts)

    def suspicions(self, ledger: Ledger, instruments: Iterable[Instrument]) -> dict[str, Notice]:
        """Of those that are stored, the ones about these instruments, by the symbol's key. It asks for no price."""
        if self._reports is None:
            return {}
        suspects = self._known.of_account(ledger.account_id, only_suspects=True)
        return {
            key.symbol: detection.warning_of(ledger.account_id, instrument.symbol, suspects[key])
            for key, instrument in with_underlyings(instruments).items()
            if key in suspects
        }

    def split_count(self, ledger: Ledger) -> int:
        """If it has changed, then quantities that were read before do not fit the prices."""
        return 0 if self._reports is None else self._splits.count(ledger.account_id)

    def forget_unused(self, ledger: Ledger) -> None:
        """Call it before a plan, so that a new position is not compared with the price of one that was closed."""
        if self._reports is None:
            return
        with transaction(self._db):
            for key in self._known.of_account(ledger.account_id).keys() - in_use(ledger, self._clock()):
                self._known.delete(ledger.account_id, key)

    def _apply_reported(
        self, ledger: Ledger, stocks: dict[Instrument, str], known: dict[Instrument, KnownPrice]
    ) -> dict[str, Notice]:
        """Keeps `known` up to date, and returns the doubts about those that the database did not take."""
        assert self._reports is not None
        now = self._clock()
        applied = self._splits.by_symbol(ledger.account_id)
        doubts = {}
        for key, symbol in stocks.items():
            earlier = applied.get(key.symbol, [])
            new = [split for split in self._reports.of(symbol) if adjustment.is_new(split, known[key], earlier, now)]
            if not new:
                continue
            try:
                with transaction(self._db):
                    for split in new:
                        adjustment.apply_reported(ledger, split, now)
                    known[key] = known_prices(ledger, [key], now)[key]
            except sqlite3.OperationalError as error:
                doubts[key.symbol] = _waiting(f"{symbol} has split, and the database did not take that ({error})")
            self._changed()
        return doubts

    async def _histories(
        self, stocks: dict[Instrument, str], known: dict[Instrument, KnownPrice], prices: Prices
    ) -> dict[Instrument, list[Close]]:
        assert self._reports is not None
        now = self._clock()
        keys = [key for key in stocks if detection.needs_history(known[key], prices.get(key, NO_PRICE), now)]
        histories = await together(*(self._reports.history(stocks[key], day_of(known[key].quoted_at)) for key in keys))
        return dict(zip(keys, histories, strict=True))

    def _check(
        self,
        ledger: Ledger,
        wanted: dict[Instrument, Instrument],
        prices: Prices,
        histories: dict[Instrument, list[Close]],
        doubts: dict[str, Notice],
    ) -> CheckedPrices:
        """Compare each price with the known one, and store what is learned."""
        now = self._clock()
        with read_transaction(self._db):
            stored = self._known.of_account(ledger.account_id)
            known = stored | first_rows(ledger, wanted.keys() - stored.keys(), now)
            applied = self._splits.by_symbol(ledger.account_id)
            split_count = self._splits.count(ledger.account_id)
        for key, stock in wanted.items():
            if key.is_option or key.symbol in doubts:
                continue
            price = prices.get(key, NO_PRICE)
            if known[key].suspicion is None and _is_before_split(price, applied.get(key.symbol, [])):
                doubts[key.symbol] = _waiting(f"{stock.symbol} has split, and has not been quoted since")
            elif known[key].suspicion is None and price.mark and detection.may_have_split(known[key], now):
                suspicion = detection.suspicion_of(known[key], price.mark, histories.get(key, []), now)
                known[key] = known[key]._replace(suspicion=suspicion)
                if straddles_a_jump(price):
                    doubts[key.symbol] = _waiting(f"{stock.symbol}'s last trade is far from its bid and ask")
            if known[key].suspicion:
                doubts[key.symbol] = detection.warning_of(ledger.account_id, stock.symbol, known[key])

        usable = {}
        for key, price in prices.items():
            splits = applied.get(key.symbol, [])
            if key.symbol not in doubts and not _is_before_split(price, splits):
                known[key] = detection.with_price(known[key], price, now)
                usable[key] = _with_close_of_a_new_share(key, price, splits, now)
        self._store(ledger, stored, known, split_count)
        return CheckedPrices(usable, doubts)

    def _store(
        self,
        ledger: Ledger,
        before: dict[Instrument, KnownPrice],
        after: dict[Instrument, KnownPrice],
        split_count: int,
    ) -> None:
        """What is not stored, because the disk is full or another process was first, is worked out again next time."""
        changes = {key: known for key, known in after.items() if known != before.get(key)}
        if not changes:
            return
        try:
            with transaction(self._db):
                is_deleted = AccountRepository(self._db).find(ledger.account_id) is None
                if is_deleted or self._splits.count(ledger.account_id) != split_count:
                    return
                current = self._known.of_account(ledger.account_id)
                for key, known in changes.items():
                    if current.get(key) != before.get(key):
                        continue
                    self._known.save(ledger.account_id, key, known)
                    if known.suspicion:
                        announce_change(self._db, ledger.account_id, SUSPECTED_REASON, self._clock())
        except sqlite3.OperationalError as error:
            log.debug("The latest prices were not stored: %s", error)
        self._changed()


def with_underlyings(instruments: Iterable[Instrument]) -> dict[Instrument, Instrument]:
    """By key. A stock's own spelling wins over an option's, because the source is known to have a price for it."""
    wanted = {instrument.key: instrument for instrument in instruments}
    underlyings = [Instrument(option.symbol) for option in wanted.values() if option.is_option]
    return {stock.key: stock for stock in underlyings} | wanted


def _waiting(cause: str) -> Notice:
    return Notice("split_pending", f"{cause}. For now its value and profit are null, and it cannot be traded.")


def _is_before_split(price: Price, splits: Sequence[SplitRow]) -> bool:
    """Such a price is of no use: nothing says whether the feed has adjusted it."""
    return any(quoted_before(price, start_of(split.ex_date)) for split in splits)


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
