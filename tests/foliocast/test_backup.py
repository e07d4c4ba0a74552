import contextlib
import json
import sqlite3
import zipfile

import pytest

from foliocast.commands.backup import backup, restore
from foliocast.home import default_account
from foliocast.settings import read_settings
from paper_backend import database
from schemas.errors import CommandFailed, Misconfigured


def settings(home, prices="simulated"):
    return read_settings({"FOLIOCAST_HOME": str(home), "FOLIOCAST_PRICES": prices})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def archive(tmp_path):
    for prices in "simulated", "alpaca":
        default_account.token(settings(tmp_path / "home", prices))
    backup(settings(tmp_path / "home"), tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def rewrite(archive, changes):
    with zipfile.ZipFile(archive) as old:
        members = {name: old.read(name) for name in old.namelist()} | changes
    with zipfile.ZipFile(archive, "w") as new:
        for name, content in members.items():
            if content is not None:
                new.writestr(name, content)


def manifest(version, *files):
    return {"foliocast-backup.json": json.dumps({"format": version, "files": files})}


def test_the_archive_and_all_that_is_restored_are_private(archive, tmp_path):
    restore(settings(tmp_path / "new"), archive)
    modes = {path.name: path.stat().st_mode & 0o777 for path in [archive, *(tmp_path / "new").iterdir()]}
    assert modes == dict.fromkeys(["backup.zip", "paper.db", "alpaca.token", "simulated.token"], 0o600)


def test_a_home_with_data_is_refused_untouched(archive, tmp_path):
    before = contents(tmp_path / "home")
    with pytest.raises(CommandFailed, match="has data"):
        restore(settings(tmp_path / "home"), archive)
    assert contents(tmp_path / "home") == before


def test_the_log_of_a_deleted_database_counts_as_data(archive, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "paper.db-wal").write_bytes(b"commits")
    with pytest.raises(CommandFailed, match="has data"):
        restore(settings(tmp_path / "new"), archive)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-30], lambda data: data[:400] + bytes(20) + data[420:]],
    ids=["empty", "cut short", "overwritten"],
)
def test_a_damaged_archive_is_refused_and_no_home_is_made(archive, tmp_path, damage):
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(CommandFailed, match="damaged"):
        restore(settings(tmp_path / "new"), archive)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"foliocast-backup.json": None}, "not written by"),
        ({"alpaca.token": None}, "damaged"),
        ({"paper.db": b"no database" * 100}, "paper.db is damaged"),
        ({"paper.db": b""}, "not foliocast's database"),
        (manifest(2, "paper.db"), "newer foliocast"),
        (manifest(1), "no database"),
        (manifest(1, "paper.db", "../a.token") | {"../a.token": b"a"}, "does not know"),
    ],
)
def test_a_foreign_archive_is_refused_and_no_home_is_made(archive, tmp_path, changes, cause):
    rewrite(archive, changes)
    with pytest.raises(CommandFailed, match=cause):
        restore(settings(tmp_path / "new"), archive)
    assert not (tmp_path / "new").exists()


def test_a_backup_that_fails_leaves_the_earlier_one(archive, tmp_path):
    before = archive.read_bytes()
    with contextlib.closing(sqlite3.connect(tmp_path / "home" / "paper.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(CommandFailed, match="newer foliocast"):
        backup(settings(tmp_path / "home"), archive)
    assert archive.read_bytes() == before


def test_a_backup_never_replaces_the_database(archive, tmp_path):
    with pytest.raises(Misconfigured, match="Choose another FILE"):
        backup(settings(tmp_path / "home"), tmp_path / "home" / "paper.db")


def test_a_backup_into_a_missing_folder_names_the_folder(archive, tmp_path):
    with pytest.raises(CommandFailed, match=r"the folder .*nodir does not exist"):
        backup(settings(tmp_path / "home"), tmp_path / "nodir" / "x")


@pytest.mark.parametrize(("home", "advice"), [("new", r"copy it to .*new/paper\.db"), ("home", "this home's own")])
def test_restoring_a_bare_database_says_what_to_do_instead(archive, tmp_path, home, advice):
    with pytest.raises(CommandFailed, match=f"bare database.*{advice}"):
        restore(settings(tmp_path / home), tmp_path / "home" / "paper.db")
    assert not (tmp_path / "new").exists()


def test_a_home_with_no_database_gives_no_backup(tmp_path):
    with pytest.raises(CommandFailed, match="no database"):
        backup(settings(tmp_path / "home"), tmp_path / "backup.zip")
    assert list(tmp_path.iterdir()) == []


def test_a_commit_is_flushed_through_a_mac_s_drive_cache(tmp_path):
    with contextlib.closing(database.connect(tmp_path / "paper.db")) as db:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)
