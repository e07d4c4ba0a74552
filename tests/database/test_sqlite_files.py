"""A SQLite file that is the wrong one, or that something happens to."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys

import pytest

from database import driver
from database.formats import VERSION
from database.urls import sqlite_url
from foliocast.settings import read_settings
from schemas.errors import DatabaseUnavailable
from tests.harness.databases import add, added, added_to_file, create_file, create_newer_file, opened, run_sql
from tests.harness.disks import small_disk
from tests.harness.processes import ROOT

WRITE_AND_DIE = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.executescript("CREATE TABLE later (x)")
os._exit(0)
"""

FILL_AND_FREE = """
import asyncio, contextlib, itertools, pathlib, sys
from schemas.errors import DatabaseUnavailable
from tests.harness.databases import add, added, opened

async def main(folder):
    async with opened(f"sqlite:///{folder}/foliocast.db") as database:
        await add(database, "before")
        with contextlib.suppress(OSError), open(folder / "filler", "wb", 0) as filler:
            while True:
                filler.write(bytes(4096))
        try:
            await add(database, "refused")
        except DatabaseUnavailable as error:
            print(error)
        print(await added(database))
        (folder / "filler").unlink()
        await add(database, "after")
        print(await added(database))

asyncio.run(main(pathlib.Path(sys.argv[1])))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "foliocast.db"


@pytest.fixture
def database_url(path):
    return sqlite_url(path)


def contents(folder):
    """The index of the log holds no data, and any reader writes to it."""
    return {file.name: file.read_bytes() for file in folder.iterdir() if not file.name.endswith("-shm")}


async def newer_after_a_crash(path):
    await create_newer_file(path)
    subprocess.run([sys.executable, "-c", WRITE_AND_DIE, path], check=True)  # noqa: ASYNC221


async def another_program_s(path):
    run_sql(path, "CREATE TABLE recipes (name)")


async def paper_accounts(path):
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "paper.db", path)


async def text(path):
    path.write_text("Buy milk.\n")


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (create_newer_file, f"it has format {VERSION + 1}"),
        (newer_after_a_crash, f"it has format {VERSION + 1}"),
        (another_program_s, "it holds other data"),
        (paper_accounts, "it holds other data"),
        (text, "it is no SQLite database"),
    ],
)
async def test_a_file_that_is_not_for_this_version_is_refused_untouched(database, path, create, cause):
    await create(path)
    before = contents(path.parent)
    with pytest.raises(DatabaseUnavailable, match=f"{path}: {cause}"):
        await add(database, "a")
    await database.close()
    assert contents(path.parent) == before


@pytest.mark.parametrize("create", [os.mkdir, os.mkfifo])
async def test_what_is_no_file_is_refused(database, path, create):
    create(path)
    with pytest.raises(DatabaseUnavailable, match="not an ordinary file"):
        await added(database)


async def test_a_missing_folder_is_named_and_is_used_once_it_exists(tmp_path):
    async with opened(sqlite_url(tmp_path / "unmounted" / "foliocast.db")) as database:
        with pytest.raises(DatabaseUnavailable, match="unmounted does not exist"):
            await added(database)
        (tmp_path / "unmounted").mkdir()
        assert await added(database) == []


async def test_only_its_owner_can_read_any_of_its_files(database, path):
    await add(database, "a")
    modes = [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()]
    assert modes == [0o600] * 3


async def test_a_commit_is_synced(database):
    assert await database.write(lambda connection: connection.exec_driver_sql("PRAGMA synchronous").scalar()) == 2


async def test_after_the_last_close_it_is_one_file(database, path):
    await add(database, "a")
    await database.close()
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("home", ["a b", "50%25", "what?", "#1", "a@b:c", "größe", "it's", "file:x"])
async def test_a_home_with_an_odd_name_holds_its_database(tmp_path, home):
    (tmp_path / home).mkdir()
    settings = read_settings({"FOLIOCAST_HOME": str(tmp_path / home)})
    passed_on = read_settings({"FOLIOCAST_DATABASE_URL": settings.database_url})
    async with opened(passed_on.database_url) as database:
        await add(database, "a")
    assert list(tmp_path.rglob("*.db")) == [tmp_path / home / "foliocast.db"]


async def test_a_link_is_the_same_database_and_a_copy_is_another(database, path):
    await create_file(path)
    path.with_name("link").symlink_to(path)
    shutil.copy(path, path.with_name("copy"))
    async with opened(sqlite_url(path.with_name("link"))) as link, opened(sqlite_url(path.with_name("copy"))) as copy:
        assert await link.identity() == await database.identity()
        assert await copy.identity() != await database.identity()


@pytest.mark.parametrize(
    ("mishap", "left"),
    [
        ("rm foliocast.db", []),
        ("rm foliocast.db*", []),
        ("rm foliocast.db-wal", ["old"]),
        ("rm foliocast.db-shm", ["old"]),
        ("mv other.db foliocast.db", ["other"]),
    ],
)
async def test_each_user_of_a_file_that_is_lost_says_so_once_and_moves_on(database, database_url, path, mishap, left):
    await create_file(path.with_name("other.db"), "other")
    async with opened(database_url) as idle:
        await add(database, "old")
        await added(idle)
        subprocess.run(mishap, shell=True, cwd=path.parent, check=True)  # noqa: ASYNC221
        with pytest.raises(DatabaseUnavailable, match="deleted, moved or replaced"):
            await add(database, "refused")
        if "-" in mishap:  # within one process SQLite shares a file's log index, until all have closed it
            with pytest.raises(DatabaseUnavailable, match="deleted, moved or replaced"):
                await added(idle)
        await add(database, "new")
        if "-" not in mishap:
            with pytest.raises(DatabaseUnavailable, match="deleted, moved or replaced"):
                await added(idle)
        assert await added(idle) == [*left, "new"]
    await database.close()
    assert await added_to_file(path) == [*left, "new"]


async def test_a_file_that_is_moved_away_while_in_use_gets_its_latest_commits(database, path):
    await add(database, "a")
    path.rename(path.with_name("moved.db"))
    with pytest.raises(DatabaseUnavailable):
        await added(database)
    assert await added_to_file(path.with_name("moved.db")) == ["a"]


async def test_a_commit_to_a_file_that_was_deleted_meanwhile_is_not_taken_as_kept(database, path):
    with pytest.raises(DatabaseUnavailable, match="deleted"):
        await database.write(lambda connection: path.unlink())


async def test_another_program_s_lock_fails_writes_and_no_reads(database, path, monkeypatch):
    monkeypatch.setattr(driver, "LOCK_SECONDS", 0.1)
    await add(database, "a")
    other = sqlite3.connect(path)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(DatabaseUnavailable, match="locked"):
        await add(database, "b")
    assert await added(database) == ["a"]
    other.close()
    await add(database, "b")


async def test_a_full_disk_is_named_stops_no_read_and_needs_no_restart(tmp_path):
    async with small_disk(tmp_path / "disk") as disk:
        result = await disk.run("-c", FILL_AND_FREE, disk.folder, environ=None, program=sys.executable)
    error, while_full, afterwards = result.stdout.splitlines()
    assert "Check that its disk has room" in error
    assert while_full == "['before']"
    assert afterwards == "['before', 'after']"
