"""Reading one account's history, up to a snapshot that the caller has just read."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, Connection

from database import accounts
from database.history import entries, progress, records, stretches
from database.history.entries import RealizedTotal, StoredFill
from database.history.fills import Fills, realized_by
from database.history.progress import Progress
from database.history.recording import time_by_own_clock
from database.history.records import HAS_BOOKS, HAS_EQUITY, IS_SNAPSHOT, Record
from database.history.span import Span
from database.history.tables import RECORDS
from database.orders import rows as orders
from schemas.account_ref import AccountRef
from schemas.activity import Fill
from schemas.rules.history.books import Books
from schemas.rules.history.reconciling import Reconciler, Step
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

    def span(self, first: Record, last: Record) -> Span:
        unrecorded = self._step if self._includes_step(first, last) else None
        return Span(self.connection, self._account, first, last, self._stored_until(last), unrecorded)

    def with_books(self, first: Record) -> list[Record]:
        """All from that one on that have books, oldest first."""
        between = RECORDS.c.at.between(first.at, self._stored_until(self.present))
        stored = records.all_where(self.connection, self._account, between, HAS_BOOKS, RECORDS.c.is_settled)
        return stored if self.present == self._last_stored else [*stored, self.present]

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

    def fills_shown(self, first: Record | None, last: Record) -> Fills:
        """Those that `last` shows and `first` does not."""
        which = entries.shown(first.at if first else None, self._stored_until(last))
        unrecorded = self._unrecorded_fills() if self._includes_step(first, last) else []
        return Fills(self.connection, self._account, which, unrecorded)

    def realized(self, first: Record | None, last: Record) -> RealizedTotal:
        """The same as that of `fills_shown`, and as quick for many years as for one."""
        after = first.at if first else None
        stored = stretches.realized_between(self.connection, self._account, after, self._stored_until(last))
        return stored.plus(realized_by(self._unrecorded_fills() if self._includes_step(first, last) else []))

    def fills_executed(self, start: UtcTime | None, end: UtcTime | None, symbols: Collection[str] = ()) -> Fills:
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
        self._step = self._reconciler().step(record.at, Books.of(snapshot), record.newest_trade_id)
        return record.with_result_of(self._step)

    def _reconciler(self) -> Reconciler:
        """It begins at the last stored record, with the entries which that does not show."""
        last = self._last_stored
        trades = self.snapshot.recent_trades
        if self.progress is None or last is None:
            return Reconciler(None, [Fill(trade=trade) for trade in reversed(trades)], [])
        earlier = Books.of(records.snapshot_of(self.connection, self._account, last))
        fills = [each.fill for each in entries.fills_after(self.connection, self.progress, last.at)]
        fills += entries.unknown_trades(self.connection, self._account, trades)
        movements = [each.movement for each in entries.movements_after(self.connection, self.progress, last.at)]
        return Reconciler(earlier, fills, movements)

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
