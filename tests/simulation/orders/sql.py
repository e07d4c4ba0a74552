"""The real tables in an in-memory SQLite, behind a stand-in for `database.access.Database`."""

import asyncio
import functools
import sqlite3
from unittest import mock

from sqlalchemy import StaticPool, create_engine

from database import migrations
from schemas.errors import DatabaseUnavailable
from tests.simulation.loop import now
from tests.simulation.orders.hosts import arrive_after


@functools.cache
def _connection_and_empty_copy():
    """Runs share one engine, because compiling the statements anew would take longer than a run."""
    connection = create_engine("sqlite://", poolclass=StaticPool).connect()
    connection.exec_driver_sql("PRAGMA foreign_keys = ON")
    with mock.patch("secrets.token_hex", return_value="0"):  # or the first run would have one id fewer than the others
        migrations.migrate(connection)
    connection.commit()
    empty = sqlite3.connect(":memory:")
    connection.connection.driver_connection.backup(empty)
    return connection, empty


class DatabaseServer:
    """It begins empty. Each transaction runs in one instant."""

    def __init__(self, latency):
        self.latency = latency
        self.fault_rate = 0
        self.down_until = 0
        self._connection, empty = _connection_and_empty_copy()
        empty.backup(self._connection.connection.driver_connection)

    def transact(self, work):
        if now() < self.down_until:
            raise DatabaseUnavailable("The database is down.")
        with self._connection.begin():
            return work(self._connection)


class DatabasePort:
    """As with the real one, a transaction may commit after its caller has given up, or without its caller hearing."""

    def __init__(self, server, host):
        self._server = server
        self._host = host

    async def read(self, work):
        return await self._host.call(lambda: self._server.transact(work), self._server.latency)

    async def write(self, work):
        server = self._server
        random = self._host.random
        await self._host.step()
        is_slow = random.random() < server.fault_rate
        delay = random.uniform(0, 12 if is_slow else server.latency)
        reply = await arrive_after(delay, lambda: server.transact(work))
        await asyncio.sleep(random.uniform(0, server.latency))
        await self._host.step()
        if random.random() < server.fault_rate:
            raise DatabaseUnavailable("The connection was lost during the commit.")
        return reply()
