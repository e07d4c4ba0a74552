"""`foliocast backup` and `foliocast restore`."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from foliocast.home import archive, databases, token_files
from foliocast.home.databases import DATABASES, HISTORY
from foliocast.home.files import home_errors, locked
from foliocast.settings import Settings
from foliocast.settings.database_url import EMBEDDED_FILE, sqlite_path
from foliocast.stack.folder import StackFolder
from runtime.files import atomic_writer
from schemas.errors import CommandFailed, Misconfigured, printable


def backup(settings: Settings, path: Path) -> None:
    home = settings.home
    elsewhere = _history_elsewhere(settings)
    if not _databases_in(home):
        advice = f"The history and the alerts are in {elsewhere}" if elsewhere else "Check FOLIOCAST_HOME."
        raise CommandFailed(f"There is no database in {home} to back up. {advice}")
    _check_destination(path, settings)
    try:
        with tempfile.TemporaryDirectory(prefix="foliocast-backup-") as folder:
            files = _copy_home(home, Path(folder))
            with atomic_writer(path) as output:
                archive.pack(files, output)
    except OSError as error:
        raise CommandFailed(f"Cannot write {path} to disk ({error.strerror}). It is as it was.") from None
    has_tokens = any(name not in DATABASES for name in files)
    privacy = "It holds tokens, so keep it private." if has_tokens else "Keep it private."
    print(printable(f"Wrote {', '.join(files)} to {path}. {privacy}", 2000))
    if elsewhere:
        print(printable(f"It lacks the history and the alerts in use, which are in {elsewhere}", 2000))


def restore(settings: Settings, path: Path) -> None:
    home = settings.home
    _refuse_bare_database(path, settings)
    _require_no_data(home)
    with tempfile.TemporaryDirectory(prefix="foliocast-restore-") as folder:
        files = archive.unpack(path, Path(folder))
        with locked(home):
            _require_no_data(home)  # a stack may have started while the archive was being checked
            _install(files, home)
    print(printable(f"Restored {', '.join(file.name for file in files)} to {home}.", 2000))
    if _history_elsewhere(settings):
        print("The database in FOLIOCAST_DATABASE_URL was not restored, so its history may be ahead of the accounts.")


def _databases_in(home: Path) -> list[str]:
    """Without a history whose tables a worker has yet to create."""
    names = [name for name in DATABASES if (home / name).exists()]
    if EMBEDDED_FILE in names and databases.application_id_of(home / EMBEDDED_FILE) == 0:
        names.remove(EMBEDDED_FILE)
    return names


def _history_elsewhere(settings: Settings) -> str | None:
    """Where the history is and how to back it up, as the end of a sentence. None if it is in the home, or nowhere."""
    if settings.database_url is None:
        return None
    path = sqlite_path(settings.database_url)
    if path is None:
        return "PostgreSQL. Back that up with `pg_dump`."
    if path.resolve() == (settings.home / EMBEDDED_FILE).resolve():
        return None
    return f"{path}. Back that up with the `.backup` command of `sqlite3`."


def _check_destination(path: Path, settings: Settings) -> None:
    if not path.parent.is_dir():
        raise CommandFailed(f"Cannot write {path}, because the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise Misconfigured(f"FILE must be an ordinary file, and {path} is not.")
    if path.resolve() in [file.resolve() for file in _data_files(settings.home)]:
        raise Misconfigured(f"{path} is one of the files to back up. Choose another FILE.")
    history = sqlite_path(settings.database_url or "")
    if history is not None and path.resolve() == history.resolve():
        raise Misconfigured(f"{path} is the database of the history. Choose another FILE.")


def _refuse_bare_database(path: Path, settings: Settings) -> None:
    if not databases.is_sqlite_file(path):
        return
    is_history = databases.application_id_of(path) == HISTORY.application_id
    target = settings.home / EMBEDDED_FILE if is_history else settings.paper_path
    if path.resolve() == target.resolve():
        advice = "It is this home's own, and is in use as it is. To go back to a backup, name that ZIP archive."
    elif is_history:
        advice = f"It holds history and alerts. To use it, stop all of foliocast's processes and copy it to {target}."
    else:
        advice = (
            f"To use it, run `foliocast down` and copy it to {target}, in place of any accounts there. "
            "It needs no token file."
        )
    raise CommandFailed(
        f"Nothing was restored, because {path} is a bare database, not an archive from `foliocast backup`. {advice}"
    )


def _copy_home(home: Path, folder: Path) -> dict[str, Path]:
    """Copies of the durable files, by name. The lock keeps the tokens in step with the database."""
    copies = {}
    with locked(home):
        for name in _databases_in(home):
            kind = DATABASES[name]
            copies[name] = folder / name
            copies[name].touch(mode=0o600)
            databases.copy(home / name, copies[name], kind)
            fault = databases.fault_of(copies[name], kind)
            if fault:
                advice = " Move it away to back up the rest." if kind is HISTORY else ""
                raise CommandFailed(f"No backup was written, because {home / name} {fault}.{advice}")
        for file in token_files.all_in(home).values():
            # A file that holds no token is left out. The restored account then gets a new one.
            token = token_files.read_if_usable(file)
            if token is not None:
                copies[file.name] = folder / file.name
                copies[file.name].touch(mode=0o600)
                copies[file.name].write_text(token)
    return copies


def _data_files(home: Path) -> list[Path]:
    """A log without its database counts, because SQLite would apply it to the restored one."""
    files = []
    for name in DATABASES:
        files += [home / name, databases.write_ahead_log(home / name)]
    files += token_files.all_in(home).values()
    return [file for file in files if file.exists()]


def _require_no_data(home: Path) -> None:
    names = [file.name for file in _data_files(home)]
    if names:
        raise CommandFailed(
            f"Nothing was restored, because {home} has data ({', '.join(names)}). "
            "Set FOLIOCAST_HOME to a new folder, or run `foliocast down` and move this one away."
        )
    with home_errors(home):
        is_in_use = any(folder.running.held_elsewhere() for folder in StackFolder.all_in(home))
    if is_in_use:
        raise CommandFailed(f"Nothing was restored, because a stack is running in {home}. Run `foliocast down`.")


def _install(files: list[Path], home: Path) -> None:
    """If one file cannot be written, those before it are taken away again."""
    with contextlib.ExitStack() as undo:
        for file in files:
            target = home / file.name
            with home_errors(target), file.open("rb") as source, atomic_writer(target) as output:
                shutil.copyfileobj(source, output)
            undo.callback(target.unlink)
        undo.pop_all()
