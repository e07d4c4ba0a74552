"""The records: an account at single moments."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, select

from database.columns import upsert
from database.history.packing import packed, unpacked
from database.history.tables import RECORDS
from schemas.rules.history.books import holdings_digest, orders_digest
from schemas.rules.history.reconciling import Step
from schemas.rules.history.returns import Point
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

POINT_COLUMNS = RECORDS.c[tuple(Point._fields)]
HAS_BOOKS = RECORDS.c.holdings.is_not(None)
HAS_EQUITY = RECORDS.c.equity.is_not(None)
IS_SNAPSHOT = RECORDS.c.built_at.is_not(None)


class Record(NamedTuple):
    """One row, without its body."""

    at: UtcTime
    """Orders the records. A snapshot's is when NATS stored it, since the workers' clocks may differ a little."""
    built_at: UtcTime | None
    """A snapshot's. None for a backend's valuation."""
    equity: Decimal | None
    holdings: str | None = None
    """The digests of `schemas.rules.history.books`. None if the record has only an equity, and so no body."""
    orders: str | None = None
    newest_trade_id: str | None = None
    is_settled: bool = False
    """Whether its entries have been found, and the next three filled in from its `Step`. Readers see it only then."""
    unexplained_cash: Decimal | None = None
    unexplained_holdings: bool = False
    unlisted_expiry: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, at: UtcTime) -> "Record":
        newest = snapshot.recent_trades[0].trade_id if snapshot.recent_trades else None
        holdings = holdings_digest(snapshot, newest)
        return cls(at, snapshot.freshness.built_at, snapshot.summary.equity, holdings, orders_digest(snapshot), newest)

    def with_result_of(self, step: Step) -> "Record":
        return self._replace(
            unexplained_cash=step.unexplained_cash,
            unexplained_holdings=step.unexplained_holdings,
            unlisted_expiry=step.unlisted_expiry,
        )

    @property
    def point(self) -> Point:
        return Point(self.at, self.equity, self.unexplained_cash, self.unexplained_holdings)

    @property
    def is_unexplained(self) -> bool:
        return self.unexplained_cash is not None or self.unexplained_holdings


_OF_ACCOUNT = RECORDS.c.account == bindparam("key")
_ONE_ROW = _OF_ACCOUNT & (RECORDS.c.at == bindparam("moment"))
_ALL = select(*RECORDS.c[tuple(Record._fields)]).where(_OF_ACCOUNT)
_SETTLED = _ALL.where(RECORDS.c.is_settled)
_NEWEST = _SETTLED.order_by(RECORDS.c.at.desc()).limit(1)
_OLDEST = _SETTLED.order_by(RECORDS.c.at).limit(1)
_BUILT_BY = _SETTLED.where(RECORDS.c.built_at <= bindparam("moment")).order_by(RECORDS.c.built_at.desc()).limit(1)
_BODY = select(RECORDS.c.body).where(_ONE_ROW)


def add(connection: Connection, account: int, rows: Sequence[tuple[Record, Snapshot | None]]) -> None:
    """A record at a time that has one already is passed over."""
    values = [
        {"account": account, **record._asdict(), "body": snapshot and packed(snapshot)} for record, snapshot in rows
    ]
    if values:
        connection.execute(upsert(connection, RECORDS).on_conflict_do_nothing(), values)


def newest(connection: Connection, account: int, *conditions: ColumnElement[bool]) -> Record | None:
    row = connection.execute(_NEWEST.where(*conditions) if conditions else _NEWEST, {"key": account}).first()
    return None if row is None else Record(*row)


def oldest(connection: Connection, account: int, *conditions: ColumnElement[bool]) -> Record | None:
    row = connection.execute(_OLDEST.where(*conditions), {"key": account}).first()
    return None if row is None else Record(*row)


def last_built_by(connection: Connection, account: int, moment: UtcTime) -> Record | None:
    """The latest snapshot whose `built_at` is not after that moment."""
    row = connection.execute(_BUILT_BY, {"key": account, "moment": moment}).first()
    return None if row is None else Record(*row)


def all_where(connection: Connection, account: int, *conditions: ColumnElement[bool]) -> list[Record]:
    """Oldest first, settled or not."""
    query = _ALL.where(*conditions).order_by(RECORDS.c.at)
    return [Record(*row) for row in connection.execute(query, {"key": account})]


def snapshot_of(connection: Connection, account: int, record: Record) -> Snapshot:
    """Only for a record that has books. It has no `recent_trades`."""
    body = connection.execute(_BODY, {"key": account, "moment": record.at}).scalar_one()
    return unpacked(body)


def save_outcomes(connection: Connection, account: int, settled: Sequence[Record]) -> None:
    values = [
        {
            "key": account,
            "moment": record.at,
            "is_settled": record.is_settled,
            "unexplained_cash": record.unexplained_cash,
            "unexplained_holdings": record.unexplained_holdings,
            "unlisted_expiry": record.unlisted_expiry,
        }
        for record in settled
    ]
    if values:
        connection.execute(RECORDS.update().where(_ONE_ROW), values)


def delete(connection: Connection, account: int, times: Sequence[UtcTime]) -> None:
    if times:
        connection.execute(RECORDS.delete().where(_ONE_ROW), [{"key": account, "moment": at} for at in times])
