"""Settling: finding the record in which each entry first shows, and storing what is left unexplained."""

from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from database.history import entries, records, stretches
from database.history.entries import StoredFill, StoredMovement
from database.history.progress import Progress
from database.history.records import HAS_BOOKS, Record
from database.history.tables import RECORDS
from schemas.rules.history.books import Books
from schemas.rules.history.realized import Realized
from schemas.rules.history.reconciling import Reconciler
from schemas.times import UtcTime

T = TypeVar("T")


class Settled(NamedTuple):
    """How well the entries explain the records that were settled."""

    is_exact: bool
    is_open: bool
    """Whether a figure is unknown until the backend lists more."""


def settle(connection: Connection, progress: Progress, start: UtcTime) -> Settled:
    """Work out every record from `start` on, whether or not it was before."""
    account = progress.account
    anchor = records.newest(connection, account, RECORDS.c.at < start, HAS_BOOKS)
    anchor_at = anchor.at if anchor else None
    later = records.all_where(connection, account, *([RECORDS.c.at > anchor_at] if anchor else []))
    fills = entries.fills_after(connection, progress, anchor_at)
    movements = entries.movements_after(connection, progress, anchor_at)

    books = _BooksReader(connection, account)
    begins_with_equities = anchor is None and progress.opened_at is not None and later and later[0].holdings is None
    reconciler = Reconciler(
        books.of(anchor) if anchor else None,
        [each.fill for each in fills],
        [each.movement for each in movements],
        first_equity=later[0].equity if begins_with_equities else None,
        is_a_ledger=bool(progress.books),
    )
    settled = []
    fill_shown_at: dict[str, UtcTime] = {}
    movement_shown_at: dict[str, UtcTime] = {}
    realized: dict[str, Realized] = {}
    is_exact = True
    for previous, record in zip([anchor, *later], later, strict=False):
        if previous and previous.holdings and record.holdings != previous.holdings:
            reconciler.revalue(books.own(previous))  # a split is told by its value
        step = reconciler.step(record.at, books.of(record), record.newest_trade_id)
        is_exact = is_exact and step.is_exact
        fill_shown_at.update((fill.trade.trade_id, record.at) for fill in step.fills)
        movement_shown_at.update((movement.movement_id, record.at) for movement in step.movements)
        realized.update((each.trade_id, each) for each in step.realized)
        settled.append(record.with_result_of(step)._replace(is_settled=True))

    _mark_equities_before_unexplained(settled)

    def fill_outcome(stored: StoredFill) -> StoredFill:
        trade_id = stored.fill.trade.trade_id
        as_told = Realized(trade_id, stored.fill.realized_pl is not None, stored.fill.realized_pl)
        return StoredFill(stored.fill, fill_shown_at.get(trade_id), realized.get(trade_id, as_told))

    def movement_outcome(stored: StoredMovement) -> StoredMovement:
        return StoredMovement(stored.movement, movement_shown_at.get(stored.movement.movement_id))

    records.save_outcomes(connection, account, _changed(later, settled))
    entries.save_fill_outcomes(connection, account, _changed(fills, [*map(fill_outcome, fills)]))
    entries.save_movement_outcomes(connection, account, _changed(movements, [*map(movement_outcome, movements)]))
    stretches.forget_after(connection, account, anchor_at)
    return Settled(is_exact, any(record.is_unexplained or record.unlisted_expiry for record in settled))


def _mark_equities_before_unexplained(settled: list[Record]) -> None:
    """What a record finds unexplained may have happened at any of the records without books just before it."""
    for place in reversed(range(len(settled) - 1)):
        following = settled[place + 1]
        if settled[place].holdings is None:
            settled[place] = settled[place]._replace(
                unexplained_cash=following.unexplained_cash, unexplained_holdings=following.unexplained_holdings
            )


def _changed(before: list[T], after: list[T]) -> list[T]:
    return [new for old, new in zip(before, after, strict=True) if old != new]


class _BooksReader:
    """Reads a record's body only if its holdings differ from those of the last one that it read."""

    def __init__(self, connection: Connection, account: int) -> None:
        self._connection = connection
        self._account = account
        self._last: tuple[Record, Books] | None = None

    def of(self, record: Record) -> Books | None:
        """Its values may be those of an earlier record."""
        if record.holdings is None:
            return None
        if self._last is not None and self._last[0].holdings == record.holdings:
            return self._last[1]
        return self.own(record)

    def own(self, record: Record) -> Books:
        if self._last is None or self._last[0] != record:
            self._last = record, Books.of(records.snapshot_of(self._connection, self._account, record))
        return self._last[1]
