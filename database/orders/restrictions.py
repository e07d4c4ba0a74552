"""Each account's rules, and the halts.

Whoever is about to send an order holds a shared lock on the row of all accounts, and each halt changes that row. So
once a halt is committed, no order passes that was checked before it.
"""

from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from database.accounts import ACCOUNTS
from database.columns import upsert
from database.orders.tables import ALL_ACCOUNTS, GATES, HALTS, RESUMED
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.order_rules import NO_RULES, Halt, HaltLevel, OrderRules
from schemas.times import UtcTime

_RULES = select(GATES.c.rules).where(GATES.c.account == bindparam("owner"))
_GENERAL = select(HALTS).where(HALTS.c.account_id == ALL_ACCOUNTS)
_SHARE_LOCK = _GENERAL.with_for_update(read=True)
_HALTS = select(HALTS).where((HALTS.c.account_id == ALL_ACCOUNTS) | (HALTS.c.account_id == bindparam("account_id")))


def rules_of(connection: Connection, account: int) -> OrderRules:
    body = connection.execute(_RULES, {"owner": account}).scalar()
    return NO_RULES if body is None else wire.decode(body, OrderRules)


def all_rules(connection: Connection) -> dict[AccountRef, OrderRules]:
    """Of the accounts that have any."""
    query = select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id, GATES.c.rules).join_from(GATES, ACCOUNTS)
    rows = connection.execute(query.where(GATES.c.rules.is_not(None)).order_by(ACCOUNTS.c.number))
    return {AccountRef(row.backend, row.account_id): wire.decode(row.rules, OrderRules) for row in rows}


def set_rules(connection: Connection, account: int, rules: OrderRules) -> None:
    body = {"rules": wire.encode(rules).decode() if rules.any_set else None}
    setting = upsert(connection, GATES).values(account=account, **body)
    connection.execute(setting.on_conflict_do_update(index_elements=["account"], set_=body))


def hold_off_halts(connection: Connection) -> None:
    """Until the transaction ends. SQLite has one writer at a time in any case."""
    if connection.dialect.name == "postgresql":
        connection.execute(_SHARE_LOCK)


def halt_of(connection: Connection, account_id: str) -> Halt | None:
    """The stricter of its own and that of all accounts."""
    rows = connection.execute(_HALTS, {"account_id": account_id}).all()
    if any(row.level == RESUMED for row in rows):
        return None
    halts = [Halt(row.level, row.since) for row in rows if row.level is not None]
    return max(halts, key=lambda halt: halt.level == "all", default=None)


def all_halts(connection: Connection) -> dict[str | None, Halt | None]:
    """By account id, and under None that of all accounts. An account has None if it was resumed alone."""
    rows = connection.execute(select(HALTS).where(HALTS.c.level.is_not(None)).order_by(HALTS.c.account_id))
    return {row.account_id or None: _halt(row) for row in rows}


def halt(connection: Connection, account_id: str | None, level: HaltLevel, now: UtcTime) -> None:
    """Without an account it is for all, including those that were resumed alone."""
    _lock(connection)
    if account_id is None:
        connection.execute(HALTS.delete().where(HALTS.c.level == RESUMED))
    _set(connection, account_id or ALL_ACCOUNTS, level, now)


def resume(connection: Connection, account_id: str | None, now: UtcTime) -> None:
    """Without an account it lifts every halt."""
    all_are_halted = _lock(connection).level is not None
    if account_id is None:
        connection.execute(HALTS.delete().where(HALTS.c.account_id != ALL_ACCOUNTS))
        _set(connection, ALL_ACCOUNTS, None, now)
    elif all_are_halted:
        _set(connection, account_id, RESUMED, now)
    else:
        connection.execute(HALTS.delete().where(HALTS.c.account_id == account_id))


def _lock(connection: Connection) -> Row[Any]:
    return connection.execute(_GENERAL.with_for_update()).one()


def _set(connection: Connection, account_id: str, level: str | None, now: UtcTime) -> None:
    values = {"level": level, "since": now}
    setting = upsert(connection, HALTS).values(account_id=account_id, **values)
    connection.execute(setting.on_conflict_do_update(index_elements=["account_id"], set_=values))


def _halt(row: Row[Any]) -> Halt | None:
    return None if row.level in (None, RESUMED) else Halt(row.level, row.since)
