"""A client's hold on the embedded stack: it starts the stack if need be, and keeps it from stopping."""

import asyncio
import contextlib
import logging
import subprocess
import threading
from dataclasses import replace

from foliocast.home import token_files
from foliocast.home.files import disk_is_full, has_room, home_errors
from foliocast.process.lifecycle import FOLIOCAST
from foliocast.settings import Settings, database_url
from foliocast.stack import nats_server, upgrade
from foliocast.stack.folder import StackFolder, last_change
from schemas.errors import CommandFailed, Misconfigured

log = logging.getLogger(__name__)

LINGER = 60
"""How long a stack that a client started outlives its last client."""

CLIENT_STARTED_VARIABLE = "FOLIOCAST_STACK_STARTED_BY_CLIENT"
"""Set for the processes of such a stack. It is no setting of the user's."""

CHECK_TOKEN_EVERY = 0.25
CATCH_UP_SECONDS = 10
"""How long a client waits for a running stack to read a changed accounts file, before it starts its own."""

_MISCONFIGURED_STATUS = 2


class StackClient:
    """Gives a command the addresses of the embedded stack, which stays up for as long as the command's process does.

    With `NATS_URL` set there is no stack, and the settings pass through unchanged.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = None if settings.nats_urls else StackFolder.of(settings)
        self._reloaded = settings
        self._variables: dict[str, str] = {}
        # The supervisor that `start_early` has started, until `settings` waits for it.
        self._started_early: subprocess.Popen[bytes] | None = None
        # The default account's token is taken from its file, so that a change to it counts from the very next call.
        self._token_file = None
        if self._folder and settings.names_no_backend and not settings.token:
            self._token_file = token_files.path_of(settings.home, settings.prices)
        if self._folder and not self.alive:
            # The stack will have to be started. If nats-server is missing, say so now and not at the first call.
            nats_server.find(settings)

    @property
    def alive(self) -> bool:
        """Whether the stack is ready, or none is needed."""
        if self._folder is None:
            return True
        try:
            return self._folder.ready.held_elsewhere() or self._move_to_own_folder()
        except OSError:
            return False  # `settings` then creates the folder, or says why it cannot be used

    @property
    def was_stopped(self) -> bool:
        """Whether the stack was asked to stop, and has not been started since. One that was killed is not."""
        return self._folder is not None and not self.alive and self._folder.state().was_stopped

    @property
    def moved(self) -> bool:
        """Whether the stack's addresses have changed since `settings`."""
        return self._folder is not None and self._current_variables(self._folder) != self._variables

    @property
    def database_changed(self) -> bool:
        """Whether the stack, whose database this command took, has been started with another since `settings`."""
        if self._folder is None or database_url.NAME not in self._variables:
            return False
        return self._folder.state().variables.get(database_url.NAME) != self._variables[database_url.NAME]

    @property
    def token_changed(self) -> bool:
        """Whether the default account, or its token, has changed since `settings`."""
        if "TRADING_TOKEN" not in self._variables:
            return False
        token = self._token_in_file()
        return token is not None and token != self._variables["TRADING_TOKEN"]

    def note_reload(self, reloaded: Settings) -> None:
        """From now on, an account whose secret is missing keeps no other from being served."""
        self._settings = replace(self._settings, allow_missing=True)
        self._reloaded = reloaded

    def start_early(self) -> None:
        """If no stack runs in the home, start ours now, so that it loads while this process does.

        It neither waits nor fails. `settings` sees to every other case, and reports what went wrong.
        """
        if self._folder is None:
            return
        with contextlib.suppress(OSError, CommandFailed, Misconfigured):
            if not any(folder.running.held_elsewhere() for folder in StackFolder.all_in(self._settings.home)):
                self._folder.create()
                self._started_early = self._spawn_supervisor(self._folder)

    async def until_token_changes(self) -> None:
        if self._token_file is None:
            await asyncio.Event().wait()  # the settings name the token, so it never does
        while not self.token_changed:
            await asyncio.sleep(CHECK_TOKEN_EVERY)

    async def settings(self) -> Settings:
        """The settings with the stack's addresses filled in, once it is ready."""
        if self._folder is None:
            return self._reloaded
        if not self.alive:
            await self._until_stacks_have_read_the_file()
            self._move_to_own_folder(even_if_stopped=True)
        folder = self._folder
        folder.create()
        with home_errors(folder.path):
            while not folder.clients.take(shared=True):
                await asyncio.sleep(0.01)
            await self._ensure_current(folder)
        warn_of_other_database(self._settings, folder)
        self._variables = self._current_variables(folder)
        return self._settings.with_variables(self._variables)

    def _move_to_own_folder(self, *, even_if_stopped: bool = False) -> bool:
        """Once the stack has ended, a changed accounts file may have another. Returns whether it has moved."""
        if self._folder is None or not self._reloaded.files:
            return False
        folder = StackFolder.of(self._reloaded)
        if folder.path == self._folder.path or not (even_if_stopped or folder.ready.held_elsewhere()):
            return False
        self._folder.clients.release()
        self._folder = folder
        return True

    async def _until_stacks_have_read_the_file(self) -> None:
        changed_at = last_change(self._reloaded.files)

        def one_is_behind() -> bool:
            following = StackFolder.following(self._reloaded)
            return any(followed.changed_at < changed_at for _, followed in following)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while one_is_behind():
                    await asyncio.sleep(0.05)

    def _current_variables(self, folder: StackFolder) -> dict[str, str]:
        variables = folder.state().variables
        if database_url.is_set(self._settings.environ):
            variables.pop(database_url.NAME, None)
        token = self._token_in_file()
        if token is not None:
            variables["TRADING_TOKEN"] = token
        return variables

    def _token_in_file(self) -> str | None:
        if self._token_file is None:
            return None
        return token_files.read_if_usable(self._token_file)

    async def _ensure_current(self, folder: StackFolder) -> None:
        # Several tries, because an older gateway that finds the stack stopped may be the first to start it again.
        for _ in range(3):
            await upgrade.stop_older_stacks(self._settings.home, folder)
            await self._ensure_running(folder)
            if not upgrade.is_older(folder.state()):
                return
        raise CommandFailed(
            f"An older foliocast keeps starting the stack in {folder.path}. "
            "Restart the programs that run it, and then run `foliocast down`."
        )

    async def _ensure_running(self, folder: StackFolder) -> None:
        supervisor = self._started_early
        self._started_early = None
        while not self.alive:
            if supervisor and supervisor.returncode:
                raise _start_failure(folder, supervisor.returncode)
            # Of two supervisors that are started at the same instant, one finds the other's lock and exits with 0.
            ours_is_running = supervisor is not None and supervisor.returncode != 0
            if not ours_is_running and not folder.running.held_elsewhere():
                supervisor = self._spawn_supervisor(folder)
            await asyncio.sleep(0.02)
        if supervisor is not None:
            for notice in folder.state().notices:
                log.warning("%s", notice)

    def _spawn_supervisor(self, folder: StackFolder) -> subprocess.Popen[bytes]:
        with folder.start_log.open("wb") as errors:
            supervisor = subprocess.Popen(
                [*FOLIOCAST, "up", "--linger", str(LINGER)],
                env={**self._settings.environ, CLIENT_STARTED_VARIABLE: "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,  # MCP clients end their server's whole process group
            )
        # Waiting sets `returncode`, and keeps a supervisor that has ended from staying a zombie.
        threading.Thread(target=supervisor.wait, daemon=True).start()
        return supervisor


def warn_of_other_database(settings: Settings, folder: StackFolder) -> None:
    """A command that names no database takes the stack's. One that names another keeps its own."""
    running_with = folder.state().variables.get(database_url.NAME)
    if database_url.is_set(settings.environ) and running_with != settings.database_url:
        log.warning(
            "The running stack was started with another FOLIOCAST_DATABASE_URL, and records its history there. "
            "Run `foliocast down`, and start it again with this one."
        )


async def replace_older_stacks(settings: Settings) -> None:
    """For a command that is about to open `paper.db`, and needs no stack itself.

    The stack of these settings is started again, because its older gateways may be unable to do that.
    """
    stopped = await upgrade.stop_older_stacks(settings.home)
    if settings.nats_urls or StackFolder.of(settings).path not in stopped:
        return
    try:
        await StackClient(settings).settings()
    except (CommandFailed, Misconfigured) as error:
        log.warning("It could not be started again. %s", error)


def _start_failure(folder: StackFolder, exit_status: int) -> Misconfigured | CommandFailed:
    """The error that ended the supervisor, rebuilt from what it printed and from its exit status."""
    if not has_room(folder.path):
        return disk_is_full(folder.path)  # the supervisor had nowhere to print that
    printed = folder.start_log.read_text(errors="replace").strip().removeprefix("Error: ")
    message = printed or f"The embedded stack did not start. See {folder.log}."
    if exit_status == _MISCONFIGURED_STATUS:
        return Misconfigured(message)
    return CommandFailed(message)
