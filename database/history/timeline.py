"""Reading one account's history, up to a snapshot that the caller has just read."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from decimal import Decimal

from sqlalchemy import ColumnElement, Connection

from database import accounts
from database.history import entries, progress, records, stretches
from database.history.entries import RealizedTotal, Selection, StoredFill
from database.history.progress import Progress
from database.history.recording import time_by_own_clock
from database.history.records import HAS_BOOKS, HAS_EQUITY, IS_SNAPSHOT, Record
from database.history.tables import IS_OPEN, RECORDS
from database.orders import rows as orders
from schemas.account_ref import AccountRef
from schemas.activity import Fill, Movement
from schemas.rules.history.books import Books
from schemas.rules.history.reconciling import Reconciler, Step
from schemas.rules.history.returns import Point, Stretch, Transfer
from schemas.snapshot import Snapshot
from schemas.symbols import symbol_key
from schemas.times import UtcTime

_MICROSECOND = timedelta(microseconds=1)
_NAMES_IN_A_QUERY = 1000
_BEFORE_ALL = UtcTime.parse("0001-01-01T00:00:00Z")


def load_progress(connection: Connection, account: AccountRef) -> Progress | None:
    number = accounts.find(connection, account)
    return None if number is None else progress.load(connection, number)


class Timeline:
    """An account's records, of which the last is always `present`. Use it within one transaction.

    The workers have usually recorded the snapshot. If they have not, as after a direct read, it is reconciled here
    with the last record before it. So an answer never lacks what the snapshot shows.
    """

    def __init__(
        self, connection: Connection, state: Progress | None, books: str, snapshot: Snapshot, problem: str | None = None
    ) -> None:
        self.problem = problem
        """Why the workers are not recording, if that is known."""
        self.connection = connection
        self.snapshot = snapshot
        self.own_clock = state is not None and state.own_clock
        self.progress = state if state is not None and state.books == books else None
        """None if nothing has been recorded, or nothing since the account was reset."""
        self._account = self.progress.account if self.progress else accounts.NO_ACCOUNT
        built_at = snapshot.freshness.built_at
        self._last_stored = records.last_built_by(connection, self._account, built_at)
        # What leads from that record to the snapshot.
        self._step = Step()
        if self._last_stored is not None and self._last_stored.built_at == built_at:
            self.present = self._last_stored
        else:
            self.present = self._reconciled()

    @property
    def now(self) -> UtcTime:
        return self.time_of(self.present)

    def time_of(self, record: Record) -> UtcTime:
        """The time that answers give for a record."""
        if self.own_clock:
            return record.at.replace(microsecond=0)
        return record.built_at or record.at

    def first(self, *, with_books: bool = False) -> Record:
        """The oldest record that has an equity. `with_books` asks for one that has books instead."""
        return self._oldest(HAS_BOOKS if with_books else HAS_EQUITY) or self.present

    def at(self, moment: UtcTime, *, with_books: bool = False) -> Record | None:
        """The last record by that time that has an equity. `with_books` asks for one that has books instead.

        A snapshot's `built_at` finds that very snapshot, also in a sandbox, whose own clock has only whole seconds.
        """
        built = records.last_built_by(self.connection, self._account, moment)
        if self.is_a_build_time(moment) and built is not None:
            return self.present if moment >= self.snapshot.freshness.built_at else built
        if moment >= self.now:
            return self.present
        if built is not None and built.built_at == moment and (with_books or built.equity is not None):
            return built
        if self.own_clock:
            moment = moment.replace(microsecond=999_999)
        return self._newest(RECORDS.c.at <= moment, HAS_BOOKS if with_books else HAS_EQUITY)

    def is_a_build_time(self, moment: UtcTime) -> bool:
        """Whether it cannot be by a sandbox's own clock, which has only whole seconds and the ends of days."""
        return self.own_clock and moment.microsecond not in (0, 999_999)

    def following(self, moment: UtcTime) -> Record:
        """The first record after that time that has books."""
        return self._oldest(RECORDS.c.at > moment, HAS_BOOKS) or self.present

    def snapshot_of(self, record: Record) -> Snapshot:
        """Only for a record that has books."""
        if record == self.present:
            return self.snapshot
        return records.snapshot_of(self.connection, self._account, record)

    def last_snapshot_by(self, record: Record) -> Snapshot | None:
        """A backend's valuation does not say what was pending, and the snapshot before it does."""
        found = record if record.built_at else self._newest(RECORDS.c.at <= record.at, IS_SNAPSHOT)
        return None if found is None else self.snapshot_of(found)

    def stretch(self, first: Record, last: Record) -> Stretch:
        """`first` must have an equity."""
        stretch = stretches.between(self.connection, self._account, first, self._stored_until(last))
        if self._includes_step(first, last):
            # The stretch ends at its last equity, and stored records without one may show transfers after that.
            waiting = entries.movements_shown(self.connection, self._account, stretch.last_at, self._stored_until(last))
            movements = [*waiting, *(Transfer(last.at, movement) for movement in self._step.movements)]
            stretch.follow([last.point], [each for each in movements if each.movement.transferred != 0])
        return stretch

    def equity_records(self, first: Record, last: Record) -> tuple[list[Point], list[Transfer]]:
        """Every point, with both ends, and the transfers that those after the first show."""
        points, transfers = stretches.equity_records(self.connection, self._account, first.at, self._stored_until(last))
        if self._includes_step(first, last):
            points.append(last.point)
            transfers += [Transfer(last.at, each) for each in self._step.movements if each.transferred != 0]
        return [first.point, *points], transfers

    def transfers(self, first: Record, last: Record) -> list[Transfer]:
        """Those that `last` shows and `first` does not."""
        shown = entries.movements_shown(self.connection, self._account, first.at, self._stored_until(last))
        if self._includes_step(first, last):
            shown = [*shown, *(Transfer(last.at, movement) for movement in self._step.movements)]
        return [each for each in shown if each.movement.transferred != 0]

    def points(self, first: Record, last: Record) -> list[Point]:
        """At most 60 that have an equity, with both ends."""
        between = stretches.points_between(self.connection, self._account, first.at, last.at)
        ends = [first.point] if first == last else [first.point, last.point]
        return [point for point in (ends[0], *between, *ends[1:]) if point.equity is not None]

    def with_books(self, first: Record) -> list[Record]:
        """All from that one on that have books, oldest first."""
        between = RECORDS.c.at.between(first.at, self._stored_until(self.present))
        stored = records.all_where(self.connection, self._account, between, HAS_BOOKS, RECORDS.c.is_settled)
        return stored if self.present == self._last_stored else [*stored, self.present]

    def open_records(self, first: Record, last: Record) -> list[Record]:
        """Those after one and up to another that have something unexplained, or an expiry that no fill lists."""
        between = RECORDS.c.at > first.at, RECORDS.c.at <= self._stored_until(last)
        found = records.all_where(self.connection, self._account, *between, IS_OPEN)
        if self._includes_step(first, last) and (last.is_unexplained or last.unlisted_expiry):
            found.append(last)
        return found

    def unexplained(self, first: Record, last: Record) -> list[Point]:
        """The records after one and up to another in which something changed for no known reason."""
        return [record.point for record in self.open_records(first, last) if record.is_unexplained]

    def executed(self, trade_ids: Collection[str]) -> set[str]:
        """Those that are the id of a fill."""
        known = {trade.trade_id for trade in self.snapshot.recent_trades}
        return (known & set(trade_ids)) | entries.stored_fill_ids(self.connection, self._account, trade_ids)

    def agents_order_ids(self, names: Sequence[str]) -> dict[str, str]:
        """A backend names a fill's order by its own id. This gives the gate's `trade_id`, where that differs."""
        found: dict[str, str] = {}
        for start in range(0, len(names), _NAMES_IN_A_QUERY):
            found |= orders.trade_ids_of(self.connection, self._account, names[start : start + _NAMES_IN_A_QUERY])
        return found

    def movements(self, first: Record, last: Record) -> list[Movement]:
        """Those that `last` shows and `first` does not, oldest first."""
        stored = entries.movements_shown(self.connection, self._account, first.at, self._stored_until(last))
        unrecorded = self._step.movements if self._includes_step(first, last) else ()
        return [*(each.movement for each in stored), *unrecorded]

    def fills_shown(self, first: Record | None, last: Record) -> "Fills":
        """Those that `last` shows and `first` does not."""
        which = entries.shown(first.at if first else None, self._stored_until(last))
        unrecorded = self._unrecorded_fills() if self._includes_step(first, last) else []
        return Fills(self.connection, self._account, which, unrecorded)

    def realized(self, first: Record | None, last: Record) -> RealizedTotal:
        """The same as that of `fills_shown`, and as quick for many years as for one."""
        after = first.at if first else None
        stored = stretches.realized_between(self.connection, self._account, after, self._stored_until(last))
        return stored.plus(_realized_by(self._unrecorded_fills() if self._includes_step(first, last) else []))

    def fills_executed(self, start: UtcTime | None, end: UtcTime | None, symbols: Collection[str] = ()) -> "Fills":
        """From one time up to and including another, in those symbols and their options."""
        keys = {symbol_key(symbol) for symbol in symbols}
        unrecorded = [
            each
            for each in self._unrecorded_fills()
            if (start is None or start <= each.fill.trade.executed_at)
            and (end is None or each.fill.trade.executed_at <= end)
            and (not keys or symbol_key(each.fill.trade.symbol) in keys)
        ]
        which = entries.executed(start, end, symbols, self._stored_until(self.present))
        return Fills(self.connection, self._account, which, unrecorded)

    def _reconciled(self) -> Record:
        last = self._last_stored
        snapshot = self.snapshot
        at = time_by_own_clock(snapshot, last) if self.own_clock else snapshot.freshness.built_at
        record = Record.of(snapshot, at if last is None else max(at, last.at + _MICROSECOND))
        if last is not None and last.holdings == record.holdings:
            return record
        fills = []
        movements = []
        earlier = None
        if self.progress is not None and last is not None:
            earlier = Books.of(records.snapshot_of(self.connection, self._account, last))
            fills = [each.fill for each in entries.fills_after(self.connection, self.progress, last.at)]
            movements = [each.movement for each in entries.movements_after(self.connection, self.progress, last.at)]
            fills += entries.unknown_trades(self.connection, self._account, snapshot.recent_trades)
        else:
            fills = [Fill(trade=trade) for trade in reversed(snapshot.recent_trades)]
        step = Reconciler(earlier, fills, movements).step(record.at, Books.of(snapshot), record.newest_trade_id)
        self._step = step
        return record._replace(
            unexplained_cash=step.unexplained_cash,
            unexplained_holdings=step.unexplained_holdings,
            unlisted_expiry=step.unlisted_expiry,
        )

    def _unrecorded_fills(self) -> list[StoredFill]:
        """Newest first."""
        realized = {each.trade_id: each for each in self._step.realized}
        return [StoredFill(fill, self.present.at, realized[fill.trade.trade_id]) for fill in reversed(self._step.fills)]

    def _includes_step(self, first: Record | None, last: Record) -> bool:
        return first != last and last == self.present and last != self._last_stored

    def _stored_until(self, record: Record) -> UtcTime:
        """The database may already hold records that are newer than the snapshot. They are left out."""
        if self._last_stored is None:
            return _BEFORE_ALL
        return min(record.at, self._last_stored.at)

    def _newest(self, *conditions: ColumnElement[bool]) -> Record | None:
        stored = RECORDS.c.at <= self._stored_until(self.present)
        return records.newest(self.connection, self._account, *conditions, stored)

    def _oldest(self, *conditions: ColumnElement[bool]) -> Record | None:
        stored = RECORDS.c.at <= self._stored_until(self.present)
        return records.oldest(self.connection, self._account, *conditions, stored)


class Fills:
    """Some of an account's fills."""

    def __init__(self, connection: Connection, account: int, which: Selection, unrecorded: list[StoredFill]) -> None:
        self._connection = connection
        self._account = account
        self._which = which
        self._unrecorded = unrecorded

    def newest(self, limit: int, offset: int = 0) -> list[StoredFill]:
        found = self._unrecorded[offset : offset + limit]
        skipped = max(0, offset - len(self._unrecorded))
        return [
            *found,
            *entries.newest_fills(self._connection, self._account, self._which, limit - len(found), skipped),
        ]

    def count(self) -> int:
        return len(self._unrecorded) + entries.count_fills(self._connection, self._account, self._which)

    def realized(self) -> RealizedTotal:
        return entries.realized_total(self._connection, self._account, self._which).plus(_realized_by(self._unrecorded))


def _realized_by(fills: list[StoredFill]) -> RealizedTotal:
    amounts = [each.realized.amount for each in fills if each.realized.reduces]
    return RealizedTotal(sum((amount for amount in amounts if amount), Decimal(0)), amounts.count(None))
