"""`backup` and `restore` of the database of history and alerts."""

import shutil
import stat

import pytest

from database.urls import sqlite_url
from foliocast.commands.backup import backup, restore
from foliocast.home import databases
from foliocast.settings import read_settings
from schemas.errors import CommandFailed, Misconfigured
from tests.harness.databases import added_to_file, create_file, create_newer_file
from tests.harness.processes import ROOT


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backup.zip"


def settings_of(home, url=""):
    return read_settings({"FOLIOCAST_HOME": str(home), "FOLIOCAST_DATABASE_URL": url})


def add_paper_accounts(home):
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "paper.db", home)


async def test_a_home_with_only_a_broker_s_history_is_restored_privately(home, archive, tmp_path):
    await create_file(home / "foliocast.db", "a")
    backup(settings_of(home), archive)
    restore(settings_of(tmp_path / "new"), archive)
    assert stat.S_IMODE((tmp_path / "new" / "foliocast.db").stat().st_mode) == 0o600
    assert await added_to_file(tmp_path / "new" / "foliocast.db") == ["a"]


async def test_the_history_is_copied_before_the_ledger(home, archive, monkeypatch):
    await create_file(home / "foliocast.db")
    add_paper_accounts(home)
    copied = []
    copy = databases.copy

    def note_and_copy(path, *arguments):
        copied.append(path.name)
        copy(path, *arguments)

    monkeypatch.setattr(databases, "copy", note_and_copy)
    backup(settings_of(home), archive)
    assert copied == ["foliocast.db", "paper.db"]


@pytest.mark.parametrize("history", ["missing", "just created"])
def test_a_backup_without_a_history_restores(home, archive, tmp_path, history):
    add_paper_accounts(home)
    if history == "just created":
        (home / "foliocast.db").touch()
    backup(settings_of(home), archive)
    restore(settings_of(tmp_path / "new"), archive)
    assert [file.name for file in (tmp_path / "new").iterdir()] == ["paper.db"]


@pytest.mark.parametrize("name", ["foliocast.db", "foliocast.db-wal"])
def test_a_home_that_has_a_history_is_not_restored_to(home, archive, tmp_path, name):
    add_paper_accounts(home)
    backup(settings_of(home), archive)
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / name).touch()
    with pytest.raises(CommandFailed, match=rf"has data \({name}\)"):
        restore(settings_of(tmp_path / "used"), archive)


async def test_a_newer_history_is_not_backed_up(home, archive):
    await create_newer_file(home / "foliocast.db")
    with pytest.raises(CommandFailed, match="is from a newer foliocast"):
        backup(settings_of(home), archive)


async def test_a_bare_history_is_not_said_to_belong_in_the_place_of_the_accounts(home, tmp_path):
    await create_file(tmp_path / "copy.db")
    with pytest.raises(CommandFailed, match=f"copy it to {home}/foliocast.db"):
        restore(settings_of(home), tmp_path / "copy.db")


@pytest.mark.parametrize(
    ("url", "tool"), [("postgresql://me:hunter2@db/name", "pg_dump"), ("sqlite:////elsewhere/a.db", "sqlite3")]
)
def test_both_commands_say_that_they_leave_out_a_database_elsewhere(home, archive, tmp_path, capsys, url, tool):
    with pytest.raises(CommandFailed, match=tool):
        backup(settings_of(home, url), archive)
    add_paper_accounts(home)
    backup(settings_of(home, url), archive)
    restore(settings_of(tmp_path / "new", url), archive)
    printed = capsys.readouterr().out
    assert tool in printed
    assert "FOLIOCAST_DATABASE_URL was not restored" in printed
    assert "hunter2" not in printed


async def test_a_backup_is_not_written_over_a_database_elsewhere(home, tmp_path):
    add_paper_accounts(home)
    await create_file(tmp_path / "named.db")
    with pytest.raises(Misconfigured, match="Choose another FILE"):
        backup(settings_of(home, sqlite_url(tmp_path / "named.db")), tmp_path / "named.db")
