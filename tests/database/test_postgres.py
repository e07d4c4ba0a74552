"""A PostgreSQL that stops, freezes or refuses, and its passwords."""

import asyncio
import sys
import threading
import traceback
from urllib.parse import quote

import pytest

from database import access, postgres_driver
from foliocast.settings import read_settings
from schemas.errors import DatabaseUnavailable, Misconfigured
from tests.harness.databases import add, added, opened
from tests.harness.processes import free_port
from tests.harness.waiting import until

GIVE_UP_AND_EXIT = """
import asyncio, contextlib, sys
from tests.harness.databases import added, opened

async def main():
    async with opened(sys.argv[1]) as database:
        print(await added(database), flush=True)
        input()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(added(database), added(database)), 0.2)

asyncio.run(main())
"""


@pytest.fixture
def database_url(postgres):
    return postgres.url


def database_threads():
    return sum(thread.name == "database" for thread in threading.enumerate())


def checked(url):
    return read_settings({"FOLIOCAST_DATABASE_URL": url}).database_url


async def test_a_stopped_server_is_unavailable_until_it_is_back(postgres, database):
    await add(database, "a")
    await postgres.stop()
    with pytest.raises(DatabaseUnavailable, match="Connection refused"):
        await added(database)
    await postgres.start()
    assert await added(database) == ["a"]


async def test_a_restart_between_two_calls_fails_none(postgres, database):
    await asyncio.gather(*(add(database, "a") for _ in range(20)))
    await postgres.stop()
    await postgres.start()
    assert await asyncio.gather(*(added(database) for _ in range(20))) == [["a"]] * 20


async def test_a_database_that_is_emptied_gets_its_tables_again_and_is_another(postgres, database):
    before = await database.identity()
    postgres.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert await database.identity() != before


async def test_a_frozen_server_fails_each_call_in_time_and_keeps_no_thread(postgres, database, monkeypatch):
    monkeypatch.setattr(postgres_driver, "CONNECT_SECONDS", 2)
    await asyncio.gather(*(add(database, "a") for _ in range(20)))
    postgres.freeze()
    monkeypatch.setattr(access, "CALL_SECONDS", 0.5)
    results = await asyncio.gather(*(added(database) for _ in range(50)), return_exceptions=True)
    assert {type(result) for result in results} == {DatabaseUnavailable}
    await until(lambda: database_threads() == 0, 60)
    monkeypatch.undo()
    postgres.thaw()
    assert await added(database) == ["a"]


async def test_callers_that_give_up_on_a_frozen_server_pile_up_no_threads(postgres, database):
    await add(database, "a")
    postgres.freeze()
    for _ in range(5 * access.THREADS):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(added(database), 0.01)
    assert database_threads() <= access.THREADS
    postgres.thaw()
    assert await added(database) == ["a"]


async def test_a_process_ends_although_its_calls_hang(postgres):
    command = [sys.executable, "-c", GIVE_UP_AND_EXIT, postgres.url]
    process = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1, stderr=-1)
    await process.stdout.readline()
    postgres.freeze()
    _, errors = await asyncio.wait_for(process.communicate(b"\n"), access.CALL_SECONDS / 2)
    assert (process.returncode, errors) == (0, b"")


async def test_an_odd_password_logs_in_and_a_user_without_rights_is_told_what_it_needs(postgres):
    password = "p@ss/w:rd?#%20 &=ä"
    postgres.execute(f"CREATE USER odd PASSWORD '{password}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    url = checked(f"postgres://odd:{quote(password, safe='')}@127.0.0.1:{postgres.port}/postgres?sslmode=disable")
    async with opened(url) as database:
        with pytest.raises(DatabaseUnavailable, match=r"permission denied.*owner of the database"):
            await added(database)
        postgres.execute("GRANT CREATE ON SCHEMA public TO odd")
        assert await added(database) == []


async def test_of_several_hosts_the_one_that_answers_is_used(shared_postgres):
    with shared_postgres.new_database() as url:
        async with opened(checked(url.replace("@", f"@127.0.0.1:{free_port()},"))) as database:
            assert await added(database) == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://foliocast:hunter2@{address}/postgres",
        "postgresql://foliocast:hunter2%FF@{address}/postgres",
        "postgresql://foliocast@{address}/postgres?password=hunter2",
        "postgresql://foliocast@{address}/postgres?password=a&hunter2",
        "postgresql://foliocast:hunter2@{address}/postgres?colour=red",
        "postgresql://foliocast:hunter2@{address}/postgres?connect_timeout=soon",
        "postgresql://foliocast:hunter2@{address}/postgres?sslmode=perhaps",
    ],
)
async def test_no_failure_to_log_in_repeats_the_password(shared_postgres, url):
    async with opened(checked(url.format(address=f"127.0.0.1:{shared_postgres.port}"))) as database:
        with pytest.raises(DatabaseUnavailable) as caught:
            await added(database)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        *(f"postgresql://me:12{sign}hunter2@db/name" for sign in ("@", "/", "?", "#", "%", " ", "%00")),
        "postgresql://me:hunter2/name",
        "mysql://me:hunter2@db/name",
        "host=db password=hunter2",
        "sqlite://hunter2.db",
        "sqlite:///",
        "sqlite:///:memory:",
        "sqlite:///a.db?mode=ro",
        "sqlite:///a%00.db",
        "sqlite:///home/paper.db",
    ],
)
def test_a_url_that_would_be_misread_is_refused_and_not_repeated(url):
    with pytest.raises(Misconfigured, match="FOLIOCAST_DATABASE_URL must") as caught:
        checked(url)
    assert "hunter2" not in str(caught.value)
