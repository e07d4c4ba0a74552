"""The database's format, and the numbered steps that bring an older one up to it."""

from collections.abc import Callable

from sqlalchemy import Column, Connection, Integer, Table, func, inspect, select

from database import tables
from database.columns import metadata

FORMAT = Table("foliocast_format", metadata, Column("version", Integer, nullable=False))
_VERSION = select(FORMAT.c.version)
_MIGRATION_LOCK = 0x666F6C696F  # any number will do, if no other program in the database takes it


class NewerFormat(Exception):
    """A later version of foliocast has written the database, so this one must leave it alone."""

    def __init__(self, version: int) -> None:
        super().__init__(
            f"it has format {version}, and this foliocast knows only up to {len(STEPS)}. "
            "It was left untouched. Upgrade foliocast"
        )


def _create_first_tables(connection: Connection) -> None:
    metadata.create_all(connection, [FORMAT, *tables.OF_FORMAT_1], checkfirst=False)
    connection.execute(FORMAT.insert().values(version=0))


STEPS: list[Callable[[Connection], None]] = [_create_first_tables]
"""Step N makes format N. A step that was released is never changed, and neither are the tables that it creates."""


def is_current(connection: Connection) -> bool:
    """Raises `NewerFormat`."""
    return _version(connection) == len(STEPS)


def check_not_newer(connection: Connection) -> int:
    """Returns the format."""
    version: int = connection.execute(_VERSION).scalar_one()
    if version > len(STEPS):
        raise NewerFormat(version)
    return version


def migrate(connection: Connection) -> None:
    """Call it in a transaction that writes. Of several processes that start at once, one does the work."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    for step in STEPS[_version(connection) :]:
        step(connection)
    connection.execute(FORMAT.update().values(version=len(STEPS)))


def _version(connection: Connection) -> int:
    if not inspect(connection).has_table(FORMAT.name):
        return 0
    return check_not_newer(connection)
