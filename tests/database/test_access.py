"""What a `Database` promises on both kinds."""

import asyncio
import sys
import threading

import pytest
from sqlalchemy.exc import IntegrityError

from database import access, accounts, migrations
from database.formats import VERSION
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable
from tests.harness.databases import add, added, opened

STARTER = """
import asyncio, sys
import database.engines, database.postgres_driver
from tests.harness.databases import add, opened

async def main():
    print(flush=True)
    for url in sys.stdin:
        async with opened(url.strip()) as database:
            await add(database, sys.argv[1])
            print(await database.identity(), flush=True)

asyncio.run(main())
"""


def sql(text):
    return lambda connection: connection.exec_driver_sql(text)


def test_each_format_has_its_step():
    assert len(migrations.STEPS) == VERSION


async def test_processes_that_start_at_once_on_an_empty_database_all_get_the_same_one(database_url):
    starters = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", STARTER, str(number), stdin=-1, stdout=-1)
        for number in range(4)
    ]
    # SQLite's race is short, so it gets many files.
    urls = [f"{database_url}{number}" for number in range(25)] if "sqlite" in database_url else [database_url]
    try:
        for starter in starters:
            await starter.stdout.readline()
        for url in urls:
            for starter in starters:
                starter.stdin.write(f"{url}\n".encode())
            identities = {(await starter.stdout.readline()).decode().strip() for starter in starters}
            async with opened(url) as database:
                assert identities == {await database.identity()}
                assert sorted(await added(database)) == ["0", "1", "2", "3"]
    finally:
        for starter in starters:
            starter.stdin.close()
            await starter.wait()


async def test_work_that_raises_is_rolled_back(database):
    def work(connection):
        accounts.lock(connection, AccountRef("test", "a"))
        raise KeyError

    with pytest.raises(KeyError):
        await database.write(work)
    assert await added(database) == []


async def test_a_read_sees_one_moment_and_holds_up_no_writer(database):
    loop = asyncio.get_running_loop()

    def work(connection):
        asyncio.run_coroutine_threadsafe(add(database, "a"), loop).result()
        return accounts.find(connection, AccountRef("test", "a"))

    assert await database.read(work) is None
    assert await added(database) == ["a"]


async def test_no_work_runs_on_the_event_loop_s_thread(database):
    for transact in database.read, database.write:
        assert await transact(lambda connection: threading.current_thread()) is not threading.current_thread()


async def test_a_value_that_is_refused_is_a_bug_and_no_outage(database):
    with pytest.raises(IntegrityError):
        await database.write(sql("INSERT INTO foliocast_accounts (backend) VALUES ('no id')"))


async def test_a_database_that_another_process_upgrades_is_refused_from_then_on(database, database_url):
    await database.write(sql(f"UPDATE foliocast_format SET version = {VERSION + 1}"))
    async with opened(database_url) as later:
        for attempt in added(database), add(database, "a"), add(later, "a"):
            with pytest.raises(DatabaseUnavailable, match=rf"format {VERSION + 1}.*Upgrade foliocast"):
                await attempt


async def test_a_format_table_that_was_emptied_is_named(database):
    await database.write(sql("DELETE FROM foliocast_format"))
    with pytest.raises(DatabaseUnavailable, match="foliocast_format has been emptied"):
        await added(database)


async def test_a_statement_that_never_ends_is_interrupted(database, monkeypatch):
    await database.identity()
    monkeypatch.setattr(access, "CALL_SECONDS", 0.2)
    ended = threading.Event()

    def work(connection):
        try:
            endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
            connection.exec_driver_sql(endless if connection.dialect.name == "sqlite" else "SELECT pg_sleep(600)")
        finally:
            ended.set()

    with pytest.raises(DatabaseUnavailable):
        await database.read(work)
    assert await asyncio.to_thread(ended.wait, 20)
    monkeypatch.undo()
    assert await added(database) == []
