"""The accounts that the database has rows of. Every other table refers to one by its number."""

from sqlalchemy import Column, Connection, Table, UniqueConstraint, bindparam, select

from database.columns import ForeignText, RowNumber, metadata, upsert
from schemas.account_ref import AccountRef

ACCOUNTS = Table(
    "foliocast_accounts",
    metadata,
    Column("number", RowNumber, primary_key=True),
    Column("backend", ForeignText, nullable=False),
    Column("account_id", ForeignText, nullable=False),
    UniqueConstraint("backend", "account_id"),
)

NO_ACCOUNT = 0
"""No account has this number, so a read for one that the database does not know yet finds nothing."""

_FIND = select(ACCOUNTS.c.number).where(
    ACCOUNTS.c.backend == bindparam("backend"), ACCOUNTS.c.account_id == bindparam("account_id")
)
_LOCK = _FIND.with_for_update(key_share=True)


def find(connection: Connection, account: AccountRef) -> int | None:
    """The account's number."""
    return connection.execute(_FIND, account._asdict()).scalar()


def ids(connection: Connection) -> list[str]:
    """Of every account, on whichever backend."""
    return list(connection.scalars(select(ACCOUNTS.c.account_id).distinct().order_by(ACCOUNTS.c.account_id)))


def lock(connection: Connection, account: AccountRef) -> int:
    """The account's number, which it is given if it has none. Whoever else locks it waits for this transaction."""
    number: int | None = connection.execute(_LOCK, account._asdict()).scalar()
    if number is not None:
        return number
    connection.execute(upsert(connection, ACCOUNTS).on_conflict_do_nothing(), account._asdict())
    return lock(connection, account)
