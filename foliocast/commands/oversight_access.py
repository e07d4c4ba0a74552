"""How the commands that oversee orders find and open the database.

They must work in an emergency, so they start nothing, and only FOLIOCAST_HOME and FOLIOCAST_DATABASE_URL must be right.
"""

import contextlib
import getpass
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from database.access import Database
from foliocast.home.files import home_errors
from foliocast.settings import Settings, database_url, read_settings
from foliocast.stack.folder import StackFolder
from portfolio.orders.oversight import Oversight
from runtime.variables import Variables
from schemas.errors import CommandFailed, DatabaseUnavailable, Failure, Misconfigured, printable

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class OversightSettings:
    """The little that these commands need."""

    home: Path
    database_url: str = field(repr=False)
    unreached_stacks: tuple[Path, ...]
    """The folders of the running stacks that use another database."""
    complete: Settings | Misconfigured
    """All the settings, for the names of accounts, or what is wrong with them."""

    @property
    def json_logs(self) -> bool:
        return isinstance(self.complete, Settings) and self.complete.json_logs

    @property
    def database_name(self) -> str:
        return printable(str(database_url.sqlite_path(self.database_url) or "PostgreSQL"), 1000)


def read_oversight_settings(environ: Mapping[str, str]) -> OversightSettings:
    """Raises `Misconfigured` if there is no database."""
    uses_stack = Variables(environ).text("NATS_URL") is None
    if not uses_stack and not database_url.is_set(environ):
        raise Misconfigured(
            "This command needs the database, and with NATS_URL there is none unless FOLIOCAST_DATABASE_URL is set. "
            "Set it to the one that the workers and the gateways use. A gateway without one cannot be halted."
        )
    minimal = read_settings({name: environ[name] for name in ("FOLIOCAST_HOME", database_url.NAME) if name in environ})
    assert minimal.database_url is not None
    complete: Settings | Misconfigured
    try:
        complete = read_settings(environ, allow_missing=True)  # another account's missing token must not stop a halt
    except Misconfigured as error:
        complete = error

    url = minimal.database_url
    running = _databases_of_running_stacks(minimal.home) if uses_stack else {}
    if not database_url.is_set(environ):
        own_stack = StackFolder.of(complete).path if isinstance(complete, Settings) else None
        if own_stack in running:
            url = running[own_stack]
        elif len(set(running.values())) == 1:  # an MCP client's settings are often not those of the person's shell
            [url] = set(running.values())
    unreached = tuple(folder for folder, theirs in running.items() if theirs != url)
    return OversightSettings(home=minimal.home, database_url=url, unreached_stacks=unreached, complete=complete)


def _databases_of_running_stacks(home: Path) -> dict[Path, str]:
    urls = {}
    for folder in StackFolder.all_in(home):
        url = folder.state().variables.get(database_url.NAME)
        with contextlib.suppress(OSError):
            if url and folder.running.held_elsewhere():
                urls[folder.path] = url
    return urls


@contextlib.asynccontextmanager
async def opened(settings: OversightSettings, *, creates: bool = False) -> AsyncIterator[Oversight]:
    """Unless it `creates`, a missing file reads as empty and stays missing, so that a backup can still be restored."""
    for folder in settings.unreached_stacks:
        log.warning("The stack in %s runs with another FOLIOCAST_DATABASE_URL, which this does not reach.", folder)
    url = settings.database_url
    path = database_url.sqlite_path(url)
    with contextlib.ExitStack() as stack:
        if path is not None and not path.exists():
            if not creates:
                log.warning("There is no database at %s yet.", path)
                url = database_url.sqlite_url(Path(stack.enter_context(tempfile.TemporaryDirectory()), "empty.db"))
            elif path.parent == settings.home.absolute():
                with home_errors(settings.home):
                    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database(url)
        try:
            yield Oversight(database, f"{user_name()} at the command line")
        except (DatabaseUnavailable, Failure) as error:
            raise CommandFailed(printable(str(error), 2000)) from None
        finally:
            await database.close()


def user_name() -> str:
    try:
        return printable(getpass.getuser(), 60)
    except (KeyError, OSError):  # in a container, the user may have no name
        return f"user {os.getuid()}"
