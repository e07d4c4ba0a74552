"""The database's format, and the numbered steps that bring an older one up to it."""

import secrets
from collections.abc import Callable

from sqlalchemy import Column, Connection, Integer, Table, Text, func, inspect, select

from database import tables
from database.columns import metadata
from database.formats import APPLICATION_ID, VERSION, NewerFormat, Unusable
from database.orders.tables import ALL_ACCOUNTS, HALTS

FORMAT = Table(
    "foliocast_format",
    metadata,
    Column("version", Integer, nullable=False),
    Column("database_id", Text, nullable=False),
)
"""It has one row."""
_VERSION = select(FORMAT.c.version)
_MIGRATION_LOCK = 0x666F6C696F  # any number will do, if no other program in the database takes it


def _create_first_tables(connection: Connection) -> None:
    metadata.create_all(connection, [FORMAT, *tables.OF_FORMAT_1], checkfirst=False)
    connection.execute(FORMAT.insert().values(version=0, database_id=secrets.token_hex(8)))


def _create_tables_of_orders(connection: Connection) -> None:
    metadata.create_all(connection, tables.OF_FORMAT_2, checkfirst=False)
    connection.execute(HALTS.insert().values(account_id=ALL_ACCOUNTS))


STEPS: list[Callable[[Connection], None]] = [_create_first_tables, _create_tables_of_orders]
"""Step N makes format N. A step that was released is never changed, and neither are the tables that it creates."""


def is_current(connection: Connection) -> bool:
    """Raises `NewerFormat`."""
    return _version(connection) == VERSION


def check_not_newer(connection: Connection) -> int:
    """Returns the format."""
    version: int | None = connection.execute(_VERSION).scalar()
    if version is None:
        raise Unusable(f"its table {FORMAT.name} has been emptied. Restore a backup, or drop foliocast's tables")
    if version > VERSION:
        raise NewerFormat(version)
    return version


def migrate(connection: Connection) -> None:
    """Call it in a transaction that writes. Of several processes that start at once, one does the work."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    for step in STEPS[_version(connection) :]:
        step(connection)
    connection.execute(FORMAT.update().values(version=VERSION))
    if connection.dialect.name == "sqlite":  # so that the file can be recognised by its header
        connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.exec_driver_sql(f"PRAGMA user_version = {VERSION}")


def database_id(connection: Connection) -> str:
    """Drawn at random when the database was created."""
    return str(connection.execute(select(FORMAT.c.database_id)).scalar_one())


def _version(connection: Connection) -> int:
    if not inspect(connection).has_table(FORMAT.name):
        return 0
    return check_not_newer(connection)
