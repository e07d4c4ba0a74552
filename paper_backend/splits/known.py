"""What an account knew of prices before a split could have changed them."""

import logging
import sqlite3
from collections.abc import Collection, Sequence

from paper_backend.accounts import announce_change
from paper_backend.database import change_mark, read_transaction, transaction
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_prices import with_underlyings
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from paper_backend.repository.splits import SplitRepository, SplitRow
from schemas.instruments import Instrument

log = logging.getLogger(__name__)

SUSPECTED_REASON = "possible_split"
"""The `reason` of the event that announces a suspicion."""


class SeenPrices:
    """The known prices of some of an account's instruments, and its splits. Change `known`, and then `save`."""

    def __init__(self, ledger: Ledger, keys: Collection[Instrument], now: float) -> None:
        self._ledger = ledger
        self._keys = keys
        self._prices = KnownPriceRepository(ledger.db)
        self._splits = SplitRepository(ledger.db)
        self._read(now)

    def splits_of(self, key: Instrument) -> Sequence[SplitRow]:
        """Those that have been applied, earliest first."""
        return self._applied.get(key.symbol, ())

    def refresh(self, now: float) -> None:
        """Read them again if anything has been written since. Call it before `known` is changed."""
        if change_mark(self._ledger.db) != self._read_at:
            self._read(now)

    def save(self, now: float) -> bool:
        """Whether there was anything to save.

        What is not stored, because the disk is full or another process was first, is worked out again next time.
        """
        changes = {key: known for key, known in self.known.items() if known != self._stored.get(key)}
        if not changes:
            return False
        try:
            with transaction(self._ledger.db):
                self._write(changes, now)
        except sqlite3.OperationalError as error:
            log.debug("The latest prices were not stored: %s", error)
        return True

    def _read(self, now: float) -> None:
        ledger = self._ledger
        self._read_at = change_mark(ledger.db)
        with read_transaction(ledger.db):
            self._stored = self._prices.find(ledger.account_id, self._keys)
            self.known = self._stored | _first_rows(ledger, [key for key in self._keys if key not in self._stored], now)
            self._applied = self._splits.by_symbol(ledger.account_id)

    def _write(self, changes: dict[Instrument, KnownPrice], now: float) -> None:
        db = self._ledger.db
        account_id = self._ledger.account_id
        is_deleted = AccountRepository(db).find(account_id) is None
        if is_deleted or self._splits.by_symbol(account_id) != self._applied:
            return
        current = self._prices.find(account_id, changes)
        for key, known in changes.items():
            if current.get(key) != self._stored.get(key):
                continue
            self._prices.save(account_id, key, known)
            if known.suspicion:
                announce_change(db, account_id, SUSPECTED_REASON, now)


def known_prices(ledger: Ledger, keys: Collection[Instrument], now: float) -> dict[Instrument, KnownPrice]:
    """For each key what is stored, or else a first row that is not stored yet."""
    stored = KnownPriceRepository(ledger.db).find(ledger.account_id, keys)
    return stored | _first_rows(ledger, [key for key in keys if key not in stored], now)


def _first_rows(ledger: Ledger, keys: Collection[Instrument], now: float) -> dict[Instrument, KnownPrice]:
    """A holding without a row is from format 1, and its last fill is all that is known of its price."""
    if not keys:
        return {}
    holdings = {holding.instrument.key: holding for holding in ledger.holdings()}
    held = set(with_underlyings(holdings))
    rows = {key: KnownPrice(now, None, now) for key in keys if key not in held}
    if len(rows) == len(keys):
        return rows
    opened_at = ledger.account().opened_at.timestamp()
    fills = {fill.ticket.instrument.key: fill for fill in FillRepository(ledger.db).last_of_each(ledger.account_id)}
    for key in held.intersection(keys):
        if key not in holdings:
            rows[key] = KnownPrice(opened_at, None, opened_at)
        elif key in fills:
            rows[key] = KnownPrice(opened_at, fills[key].ticket.price, fills[key].executed_at.timestamp())
        else:
            rows[key] = KnownPrice(opened_at, holdings[key].avg_price, opened_at)
    return rows


def in_use(ledger: Ledger, now: float) -> set[Instrument]:
    """The keys of what is held or ordered, and of their underlyings."""
    held = [holding.instrument.key for holding in ledger.holdings()]
    ordered = [leg.instrument.key for order in OrderBook(ledger).open_orders(now) for leg in order.terms.legs]
    return set(with_underlyings([*held, *ordered]))
