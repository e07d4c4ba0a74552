"""Column types that mean the same on SQLite and on PostgreSQL, and the one statement that each spells its own way."""

from datetime import timedelta
from decimal import Decimal

from sqlalchemy import BigInteger, Connection, Dialect, Integer, MetaData, Table, Text, TypeDecorator
from sqlalchemy.dialects import postgresql, sqlite

from schemas.names import account_key, account_of
from schemas.times import UtcTime

metadata = MetaData()

RowNumber = BigInteger().with_variant(Integer, "sqlite")
"""A primary key that counts up. SQLite does that only for a column that is called INTEGER."""

_EPOCH = UtcTime.at(0)
_MICROSECOND = timedelta(microseconds=1)


class Amount(TypeDecorator[Decimal]):
    """A decimal, as text. SQLite's own numbers would lose digits."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value)


class Moment(TypeDecorator[UtcTime]):
    """A time, as microseconds since the epoch. SQLite's own times would lose their zone."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: UtcTime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> UtcTime | None:
        return None if value is None else _EPOCH + timedelta(microseconds=value)


class ForeignText(TypeDecorator[str]):
    """An id or a name from outside, escaped as in a NATS subject. PostgreSQL's text cannot hold every character."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else account_key(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else account_of(value)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take `on_conflict_do_nothing` or `on_conflict_do_update`."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table)
    return postgresql.insert(table)
