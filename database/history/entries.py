"""The entries: an account's fills and movements, each stored once under the backend's id."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, select, union_all

from database.columns import upsert
from database.history.progress import Progress
from database.history.tables import FILLS, MOVEMENTS
from schemas import wire
from schemas.activity import Fill, Movement
from schemas.rules.history.realized import Realized
from schemas.rules.history.reconciling import LONGEST_ENTRY_LAG
from schemas.rules.history.returns import Transfer
from schemas.rules.holdings import cents
from schemas.snapshot import Trade
from schemas.symbols import symbol_key
from schemas.times import UtcTime

IDS_AT_ONCE = 500
MOST_REALIZED = Decimal(10) ** 12
"""More in one trade is stored as unknown, because a sum of such could overflow SQL's integers."""


class StoredFill(NamedTuple):
    """A fill, and what settling has found out about it."""

    fill: Fill
    shown_at: UtcTime | None
    realized: Realized


class StoredMovement(NamedTuple):
    """A movement, and the time of the first record that shows it."""

    movement: Movement
    shown_at: UtcTime | None


class RealizedTotal(NamedTuple):
    """The profit of some fills."""

    known: Decimal
    unknown: int
    """How many of them reduced a position whose cost is not known."""

    def plus(self, other: "RealizedTotal") -> "RealizedTotal":
        return RealizedTotal(self.known + other.known, self.unknown + other.unknown)


class Selection(NamedTuple):
    """Some fills, and an order, newest first, in which an index has them."""

    conditions: Sequence[ColumnElement[bool]]
    order: Sequence[ColumnElement[Any]]


_FILL_COLUMNS = FILLS.c["body", "shown_at", "reduces", "realized_cents"]


def unknown_trades(connection: Connection, account: int, newest_first: Sequence[Trade]) -> list[Fill]:
    """Those of a snapshot's trades that are not stored, oldest first."""
    stored = _bodies(connection, FILLS, account, [trade.trade_id for trade in newest_first])
    return [Fill(trade=trade) for trade in reversed(newest_first) if trade.trade_id not in stored]


def stored_fill_ids(connection: Connection, account: int, trade_ids: Collection[str]) -> set[str]:
    return set(_bodies(connection, FILLS, account, list(trade_ids)))


def add_fills(connection: Connection, progress: Progress, fills: Sequence[Fill]) -> UtcTime | None:
    """Each replaces any of its id. Returns the earliest time that this changes anything."""
    rows = [
        {
            "id": fill.trade.trade_id,
            "at": UtcTime.of(fill.trade.executed_at),
            "symbol": symbol_key(fill.trade.symbol),
            "reduces": False,
            "body": wire.encode(fill),
        }
        for fill in fills
    ]
    return _add(connection, FILLS, progress, rows)


def add_movements(connection: Connection, progress: Progress, movements: Sequence[Movement]) -> UtcTime | None:
    """As `add_fills`."""
    rows = [{"id": each.movement_id, "at": each.moved_at, "body": wire.encode(each)} for each in movements]
    return _add(connection, MOVEMENTS, progress, rows)


def _add(connection: Connection, table: Table, progress: Progress, rows: list[dict[str, Any]]) -> UtcTime | None:
    by_id = {row["id"]: row for row in rows}
    if not by_id:
        return None
    stored = _bodies(connection, table, progress.account, list(by_id))
    for row in by_id.values():
        progress.entries += 1
        row.update(account=progress.account, number=progress.entries)
    insert = upsert(connection, table)
    replaced = {name: insert.excluded[name] for name in ("number", "at", "symbol", "body") if name in table.c}
    connection.execute(insert.on_conflict_do_update(index_elements=["account", "id"], set_=replaced), [*by_id.values()])
    return min((row["at"] for key, row in by_id.items() if stored.get(key) != row["body"]), default=None)


def _bodies(connection: Connection, table: Table, account: int, ids: list[str]) -> dict[str, bytes]:
    bodies = {}
    for first in range(0, len(ids), IDS_AT_ONCE):
        wanted = table.c.id.in_(ids[first : first + IDS_AT_ONCE])
        for key, body in connection.execute(select(table.c.id, table.c.body).where(table.c.account == account, wanted)):
            bodies[key] = body
    return bodies


def fills_after(connection: Connection, progress: Progress, record_at: UtcTime | None) -> list[StoredFill]:
    """Those that the record of that time does not show, oldest first."""
    rows = _after(connection, FILLS, _FILL_COLUMNS, progress, record_at)
    return [_stored_fill(*row) for row in rows]


def movements_after(connection: Connection, progress: Progress, record_at: UtcTime | None) -> list[StoredMovement]:
    """As `fills_after`."""
    rows = _after(connection, MOVEMENTS, MOVEMENTS.c["body", "shown_at"], progress, record_at)
    return [StoredMovement(wire.decode(body, Movement), shown_at) for body, shown_at in rows]


def _after(
    connection: Connection, table: Table, columns: Any, progress: Progress, record_at: UtcTime | None
) -> list[Sequence[Any]]:
    query = select(table.c.at, table.c.number, *columns).where(table.c.account == progress.account)
    if record_at is None:
        rows = connection.execute(query).all()
    else:
        unshown = query.where(table.c.shown_at.is_(None))
        if progress.unsettled_from is not None and progress.unsettled_from < record_at - LONGEST_ENTRY_LAG:
            # Years of them may have been fetched, which will be settled together.
            unshown = unshown.where(table.c.at > record_at - LONGEST_ENTRY_LAG)
        rows = connection.execute(union_all(query.where(table.c.shown_at > record_at), unshown)).all()
    # A ledger's own order holds even where its clock was set back.
    in_order = sorted(rows, key=lambda row: row.number if progress.books else (row.at, row.number))
    return [row[2:] for row in in_order]


def save_fill_outcomes(connection: Connection, account: int, fills: Sequence[StoredFill]) -> None:
    values = [
        {
            "key": each.fill.trade.trade_id,
            "shown_at": each.shown_at,
            "reduces": each.realized.reduces,
            "realized_cents": _in_cents(each.realized.amount),
        }
        for each in fills
    ]
    _update(connection, FILLS, account, values)


def save_movement_outcomes(connection: Connection, account: int, movements: Sequence[StoredMovement]) -> None:
    values = [{"key": each.movement.movement_id, "shown_at": each.shown_at} for each in movements]
    _update(connection, MOVEMENTS, account, values)


def _update(connection: Connection, table: Table, account: int, values: Sequence[dict[str, Any]]) -> None:
    if values:
        connection.execute(table.update().where(table.c.account == account, table.c.id == bindparam("key")), values)


def movements_shown(connection: Connection, account: int, after: UtcTime, until: UtcTime) -> list[Transfer]:
    """Those that the records after one time and up to another show, oldest first."""
    query = (
        select(MOVEMENTS.c.shown_at, MOVEMENTS.c.body)
        .where(MOVEMENTS.c.account == account, MOVEMENTS.c.shown_at > after, MOVEMENTS.c.shown_at <= until)
        .order_by(MOVEMENTS.c.shown_at, MOVEMENTS.c.number)
    )
    return [Transfer(shown_at, wire.decode(body, Movement)) for shown_at, body in connection.execute(query)]


def shown(after: UtcTime | None, until: UtcTime) -> Selection:
    """The fills that the records after one time and up to another show."""
    conditions = [FILLS.c.shown_at <= until]
    if after is not None:
        conditions.append(FILLS.c.shown_at > after)
    return Selection(conditions, [FILLS.c.shown_at.desc(), FILLS.c.at.desc(), FILLS.c.number.desc()])


def executed(start: UtcTime | None, end: UtcTime | None, symbols: Collection[str], shown_by: UtcTime) -> Selection:
    """The fills from one time up to and including another, in those symbols and their options."""
    # Written so that no index can serve it. SQLite would otherwise choose that of `shown_at`, and sort every fill.
    conditions = [func.coalesce(FILLS.c.shown_at, FILLS.c.shown_at) <= shown_by]
    if start is not None:
        conditions.append(FILLS.c.at >= start)
    if end is not None:
        conditions.append(FILLS.c.at <= end)
    if symbols:
        conditions.append(FILLS.c.symbol.in_([symbol_key(symbol) for symbol in symbols]))
    return Selection(conditions, [FILLS.c.at.desc(), FILLS.c.number.desc()])


def newest_fills(connection: Connection, account: int, which: Selection, limit: int, offset: int) -> list[StoredFill]:
    query = select(*_FILL_COLUMNS).where(FILLS.c.account == account, *which.conditions).order_by(*which.order)
    return [_stored_fill(*row) for row in connection.execute(query.limit(limit).offset(offset))]


def count_fills(connection: Connection, account: int, which: Selection) -> int:
    return connection.execute(select(func.count()).where(FILLS.c.account == account, *which.conditions)).scalar_one()


def realized_total(connection: Connection, account: int, which: Selection) -> RealizedTotal:
    amount = FILLS.c.realized_cents
    query = select(func.sum(amount), func.count() - func.count(amount))
    query = query.where(FILLS.c.account == account, FILLS.c.reduces, *which.conditions)
    in_cents, unknown = connection.execute(query).one()
    return RealizedTotal(Decimal(in_cents or 0).scaleb(-2), unknown)


def _stored_fill(body: bytes, shown_at: UtcTime | None, reduces: bool, realized_cents: int | None) -> StoredFill:
    fill = wire.decode(body, Fill)
    amount = None if realized_cents is None else Decimal(realized_cents).scaleb(-2)
    return StoredFill(fill, shown_at, Realized(fill.trade.trade_id, reduces, amount))


def _in_cents(amount: Decimal | None) -> int | None:
    if amount is None or abs(amount) > MOST_REALIZED:
        return None
    return int(cents(amount).scaleb(2))
