"""`foliocast backup` and `foliocast restore`."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from foliocast.home import archive, databases, token_files
from foliocast.home.databases import DATABASES
from foliocast.home.files import home_errors, locked
from foliocast.settings import Settings
from foliocast.stack.folder import StackFolder
from runtime.files import atomic_writer
from schemas.errors import CommandFailed, Misconfigured, printable


def backup(settings: Settings, path: Path) -> None:
    home = settings.home
    if not any((home / name).exists() for name in DATABASES):
        raise CommandFailed(f"There is no database in {home} to back up. Check FOLIOCAST_HOME.")
    _check_destination(path, home)
    try:
        with tempfile.TemporaryDirectory(prefix="foliocast-backup-") as folder:
            files = _copy_home(home, Path(folder))
            with atomic_writer(path) as output:
                archive.pack(files, output)
    except OSError as error:
        raise CommandFailed(f"Cannot write {path} to disk ({error.strerror}). It is as it was.") from None
    print(printable(f"Wrote {', '.join(files)} to {path}. It holds tokens, so keep it private.", 2000))


def restore(settings: Settings, path: Path) -> None:
    home = settings.home
    _refuse_bare_database(path, settings.database)
    _require_no_data(home)
    with tempfile.TemporaryDirectory(prefix="foliocast-restore-") as folder:
        files = archive.unpack(path, Path(folder))
        with locked(home):
            _require_no_data(home)  # a stack may have started while the archive was being checked
            _install(files, home)
    print(printable(f"Restored {', '.join(file.name for file in files)} to {home}.", 2000))


def _check_destination(path: Path, home: Path) -> None:
    if not path.parent.is_dir():
        raise CommandFailed(f"Cannot write {path}, because the folder {path.parent} does not exist. Create it first.")
    if path.exists() and not path.is_file():
        raise Misconfigured(f"FILE must be an ordinary file, and {path} is not.")
    if path.resolve() in [file.resolve() for file in _data_files(home)]:
        raise Misconfigured(f"{path} is one of the files to back up. Choose another FILE.")


def _refuse_bare_database(path: Path, target: Path) -> None:
    if not databases.is_sqlite_file(path):
        return
    if path.resolve() == target.resolve():
        advice = "It is this home's own, and is in use as it is. To go back to a backup, name that ZIP archive."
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
        for name, kind in DATABASES.items():
            if not (home / name).exists():
                continue
            copies[name] = folder / name
            copies[name].touch(mode=0o600)
            databases.copy(home / name, copies[name])
            fault = databases.fault_of(copies[name], kind)
            if fault:
                raise CommandFailed(f"No backup was written, because {home / name} {fault}.")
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
