"""The audit trail."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from database.orders.tables import ALL_ACCOUNTS, AUDIT
from schemas import wire
from schemas.audit import Action, AuditLine
from schemas.times import UtcTime

PAGE_LINES = 1000

_INSERT = AUDIT.insert()


class Place(NamedTuple):
    """Where a page begins: after the line of this time and number."""

    time: UtcTime
    number: int = 0


class Page(NamedTuple):
    """Oldest first. `next` is None on the last page."""

    lines: list[AuditLine]
    next: Place | None


def add(connection: Connection, line: AuditLine) -> None:
    connection.execute(
        _INSERT,
        {
            "time": line.time,
            "account_id": line.account_id or ALL_ACCOUNTS,
            "action": line.action,
            "line": wire.encode(line).decode(),
        },
    )


def count_since(connection: Connection, account_id: str, action: Action, since: UtcTime) -> int:
    which = AUDIT.c.time > since, AUDIT.c.account_id == account_id, AUDIT.c.action == action
    return int(connection.execute(select(func.count()).where(*which)).scalar_one())


def page(connection: Connection, after: Place) -> Page:
    is_later = (AUDIT.c.time > after.time) | (AUDIT.c.number > after.number)
    query = select(AUDIT).where(AUDIT.c.time >= after.time, is_later).order_by(AUDIT.c.time, AUDIT.c.number)
    rows = connection.execute(query.limit(PAGE_LINES)).all()
    last = Place(rows[-1].time, rows[-1].number) if len(rows) == PAGE_LINES else None
    return Page([wire.decode(row.line, AuditLine) for row in rows], last)


def latest(connection: Connection, account_ids: Collection[str], offset: int, count: int) -> list[AuditLine]:
    """Of those accounts, and the halts of all. Newest first."""
    query = select(AUDIT.c.line).where(AUDIT.c.account_id.in_([ALL_ACCOUNTS, *account_ids]))
    lines = connection.scalars(query.order_by(AUDIT.c.number.desc()).offset(offset).limit(count))
    return [wire.decode(line, AuditLine) for line in lines]
