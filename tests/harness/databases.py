"""Small pieces of work for a `Database`, and looking at a SQLite file from outside."""

import contextlib
import sqlite3

from sqlalchemy import select

from database import accounts
from database.access import Database
from database.formats import VERSION
from database.urls import sqlite_url
from schemas.account_ref import AccountRef


async def add(database, account_id):
    await database.write(lambda connection: accounts.lock(connection, AccountRef("test", account_id)))


async def added(database):
    table = accounts.ACCOUNTS
    query = select(table.c.account_id).where(table.c.backend == "test").order_by(table.c.number)
    return await database.read(lambda connection: list(connection.scalars(query)))


@contextlib.asynccontextmanager
async def opened(url):
    database = Database(url)
    try:
        yield database
    finally:
        await database.close()


async def create_file(path, *account_ids):
    async with opened(sqlite_url(path)) as database:
        await database.identity()
        for account_id in account_ids:
            await add(database, account_id)


async def added_to_file(path):
    async with opened(sqlite_url(path)) as database:
        return await added(database)


def run_sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


async def create_newer_file(path):
    await create_file(path)
    run_sql(path, f"UPDATE foliocast_format SET version = {VERSION + 1}; PRAGMA user_version = {VERSION + 1}")
