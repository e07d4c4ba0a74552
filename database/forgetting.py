"""Removing all that the database holds of an account id, on whichever backend, except its audit trail."""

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

TABLES_BY_ACCOUNT = [ALERTS, OUTBOX, *history.ALL, GATES, ORDER_IDS, ORDERS]
"""Every table that refers to an account by its number. Each comes before those that it refers to."""


class AccountRows(NamedTuple):
    """How many of each the database holds of one account id."""

    backends: int = 0
    records: int = 0
    fills: int = 0
    movements: int = 0
    alerts: int = 0
    unsent_messages: int = 0
    orders: int = 0
    open_orders: int = 0
    """Those of the `orders` that were sent and are not known to have ended."""
    rule_sets: int = 0
    halts: int = 0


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
        orders=rows_in(ORDERS),
        open_orders=rows_in(ORDERS, ORDERS.c.state.in_(OPEN), ORDERS.c.open_until > now),
        rule_sets=rows_in(GATES, GATES.c.rules.is_not(None)),
        halts=_count(connection, HALTS.c.account_id == account_id),
    )


def forget(connection: Connection, account_id: str, by: str, now: UtcTime) -> AccountRows:
    """Returns what it has removed. That ends the account's rules, so the audit trail gets a line about them."""
    assert account_id, "the empty id has the halt of all accounts"
    locking = select(ACCOUNTS.c.number).where(ACCOUNTS.c.account_id == account_id).order_by(ACCOUNTS.c.backend)
    numbers = list(connection.scalars(locking.with_for_update()))
    removed = count(connection, account_id, now)
    if not any(removed):
        return removed
    for table in TABLES_BY_ACCOUNT:
        connection.execute(table.delete().where(table.c.account.in_(numbers)))
    connection.execute(ACCOUNTS.delete().where(ACCOUNTS.c.number.in_(numbers)))
    connection.execute(HALTS.delete().where(HALTS.c.account_id == account_id))
    text = "The account is forgotten, with any history, alerts, orders, rules and halt of its own."
    details = {"forgotten": removed._asdict()}
    audit.add(connection, AuditLine(time=now, account_id=account_id, action="rules", by=by, text=text, details=details))
    return removed


def _count(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    return int(connection.execute(select(func.count()).where(*conditions)).scalar_one())
