"""Each account's `HeldOrders`, and their version."""

from sqlalchemy import Connection, bindparam, select

from database.accounts import ACCOUNTS
from database.columns import upsert
from database.orders.tables import GATES, ORDERS
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.held_orders import NONE_HELD, HeldOrder, HeldOrders
from schemas.snapshot import RECENT_TRADES
from schemas.times import UtcTime

_OF_ACCOUNT = select(ORDERS.c.held).where(ORDERS.c.account == bindparam("owner"))
_CURRENT = _OF_ACCOUNT.where(ORDERS.c.held_until > bindparam("now")).order_by(ORDERS.c.number)
_FILLED = _OF_ACCOUNT.where(ORDERS.c.filled_at.is_not(None)).order_by(ORDERS.c.filled_at.desc()).limit(RECENT_TRADES)
_VERSIONS = select(GATES.c.held_version, GATES.c.copied_version).where(GATES.c.account == bindparam("owner"))
_ALL_VERSIONS = (
    select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id, GATES.c.held_version)
    .join_from(GATES, ACCOUNTS)
    .where(GATES.c.held_version.is_not(None))
)


def read(connection: Connection, account: int, now: UtcTime) -> HeldOrders:
    version, _ = _versions(connection, account)
    if not version:
        return NONE_HELD
    bodies = [
        *connection.scalars(_CURRENT, {"owner": account, "now": now}),
        *connection.scalars(_FILLED, {"owner": account}),
    ]
    return HeldOrders(version=version, orders=tuple(wire.decode(body, HeldOrder) for body in bodies))


def note_change(connection: Connection, account: int, now: UtcTime) -> None:
    """A version is a time in microseconds, so that a restored or a new database still overtakes the copy in NATS."""
    earlier, _ = _versions(connection, account)
    version = {"held_version": max(earlier + 1, int(now.timestamp() * 1_000_000))}
    noting = upsert(connection, GATES).values(account=account, **version)
    connection.execute(noting.on_conflict_do_update(index_elements=["account"], set_=version))


def versions(connection: Connection) -> dict[AccountRef, int]:
    """Of the accounts that have ever had any."""
    return {
        AccountRef(backend, account_id): version for backend, account_id, version in connection.execute(_ALL_VERSIONS)
    }


def note_copied(connection: Connection, account: int, version: int) -> None:
    connection.execute(GATES.update().where(GATES.c.account == account).values(copied_version=version))


def is_copied(connection: Connection, account: int, version: int) -> bool:
    """Whether a worker has copied that version, or a later one."""
    _, copied = _versions(connection, account)
    return copied >= version


def _versions(connection: Connection, account: int) -> tuple[int, int]:
    row = connection.execute(_VERSIONS, {"owner": account}).first()
    return (0, 0) if row is None else (row.held_version or 0, row.copied_version or 0)
