"""A PostgreSQL that stops or freezes."""

import pytest

from database.access import Database
from schemas.errors import DatabaseUnavailable


def select_one(connection):
    return connection.exec_driver_sql("SELECT 1").scalar()


@pytest.fixture
async def database(postgres):
    yield (database := Database(postgres.url))
    await database.close()


async def test_a_stopped_server_is_unavailable_until_it_is_back(postgres, database):
    await database.read(select_one)
    await postgres.stop()
    with pytest.raises(DatabaseUnavailable, match="Connection refused"):
        await database.read(select_one)
    await postgres.start()
    assert await database.read(select_one) == 1
