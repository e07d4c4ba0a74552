"""Removing the history and the alerts of an account id, on whichever backend.

Its rules, halt and orders stay: a gateway that nobody thought of may still trade it, and must keep to its limits.
"""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, select

from database.accounts import ACCOUNTS
from database.alerts import ALERTS
from database.history import tables as history
from database.orders import audit
from database.orders.tables import GATES, HALTS, ORDER_IDS, ORDERS
from database.outbox import OUTBOX
from schemas.audit import AuditLine
from schemas.gated_orders import OPEN
from schemas.times import UtcTime

EMPTIED = [ALERTS, OUTBOX, *history.ALL]
"""Each comes before those that it refers to."""
KEPT = [GATES, ORDER_IDS, ORDERS]
"""The other tables that refer to an account by its number."""


class AccountRows(NamedTuple):
    """How many of each the database holds of one account id."""

    backends: int = 0
    records: int = 0
    fills: int = 0
    movements: int = 0
    alerts: int = 0
    unsent_messages: int = 0
    open_orders: int = 0
    """Orders that were sent and are not known to have ended."""
    rule_sets: int = 0
    halts: int = 0
    kept: int = 0
    """Rows in `KEPT`."""

    @property
    def has_any_to_remove(self) -> bool:
        """Its id goes too, unless something that is kept refers to it."""
        removable = self.records, self.fills, self.movements, self.alerts, self.unsent_messages
        return any(removable) or (self.backends > 0 and not self.kept)


def count(connection: Connection, account_id: str, now: UtcTime) -> AccountRows:
    numbers = list(connection.scalars(select(ACCOUNTS.c.number).where(ACCOUNTS.c.account_id == account_id)))

    def rows_in(table: Table, *conditions: ColumnElement[bool]) -> int:
        return _count(connection, table.c.account.in_(numbers), *conditions)

    return AccountRows(
        backends=len(numbers),
        records=rows_in(history.RECORDS),
        fills=rows_in(history.FILLS),
        movements=rows_in(history.MOVEMENTS),
        alerts=rows_in(ALERTS),
        unsent_messages=rows_in(OUTBOX),
        open_orders=rows_in(ORDERS, ORDERS.c.state.in_(OPEN), ORDERS.c.open_until > now),
        rule_sets=rows_in(GATES, GATES.c.rules.is_not(None)),
        halts=_count(connection, HALTS.c.account_id == account_id),
        kept=sum(rows_in(table) for table in KEPT),
    )


def forget(connection: Connection, account_id: str, by: str, now: UtcTime) -> AccountRows:
    """Returns what there was."""
    locking = select(ACCOUNTS.c.number).where(ACCOUNTS.c.account_id == account_id).order_by(ACCOUNTS.c.backend)
    numbers = list(connection.scalars(locking.with_for_update()))
    removed = count(connection, account_id, now)
    if not removed.backends:
        return removed
    for table in EMPTIED:
        connection.execute(table.delete().where(table.c.account.in_(numbers)))
    if not removed.kept:
        connection.execute(ACCOUNTS.delete().where(ACCOUNTS.c.number.in_(numbers)))
    text = "The account's history and alerts are forgotten. Its rules stay."
    details = {"forgotten": removed._asdict()}
    audit.add(connection, AuditLine(time=now, account_id=account_id, action="rules", by=by, text=text, details=details))
    return removed


def _count(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return int(connection.execute(select(func.count()).where(*conditions)).scalar_one())
