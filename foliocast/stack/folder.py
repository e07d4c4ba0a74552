"""A stack's folder: its locks, and what it tells its clients.

The locks are `flock`s, which end with the process that holds them, so none is ever stale.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec

from foliocast.home.files import home_errors, write_private
from foliocast.settings import Settings
from foliocast.stack.process_ids import ProcessId, StackMarks


class FollowedFile(msgspec.Struct):
    """The accounts file that a stack follows, as it last read it."""

    path: str
    changed_at: int
    """The `last_change` of it and of its secrets' files."""
    stack_name: str
    """Of the stack that its accounts would get, were this one not running."""


class StackState(msgspec.Struct):
    """The contents of `state.json`, which the supervisor writes for its clients and for the next supervisor."""

    variables: dict[str, str] = {}
    """What a client adds to its environment to use the stack."""
    ports: dict[str, int] = {}
    paper_port: int = 0
    """It is in `ports` too once the paper backend runs."""
    password: str = ""
    processes: dict[str, ProcessId] = {}
    """The supervisor and nats-server, by name. Version 0.1.0 also has the worker and the paper backend."""
    token_file: str | None = None
    """The file that the stack takes its token from, if it serves a default account."""
    notices: list[str] = []
    """What the user who started the stack should be told."""
    database_changed_at: int | None = None
    """The paper database's modification time in nanoseconds, saved when the stack has stopped."""
    was_stopped: bool = False
    """Whether it has begun to stop in good order."""
    version: str = "0.1.0"
    """Of the foliocast that the stack runs. The first release saved neither this nor the next."""
    paper_format: int = 1
    """The format of `paper.db` that it works with."""
    outbox_destination: str | None = None
    """The cursor that tells how far its paper backend has published the outbox, if it has one."""
    follows: FollowedFile | None = None


class FileLock:
    """A lock between processes, either exclusive or shared. No method waits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def take(self, *, shared: bool = False) -> bool:
        """False if another holder stands in the way."""
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600)
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(self._descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def held_elsewhere(self) -> bool:
        """Whether another holds it exclusively. The test takes the lock for an instant, and leaves it released."""
        if self.take(shared=True):
            self.release()
            return False
        return True


class StackFolder:
    """The files through which a stack's supervisor and its clients find each other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "stack.log"
        self.start_log = path / "start.log"
        """The standard error of a supervisor that a client started."""
        self.env_file = path / "env"
        """The stack's variables, for a shell to source."""
        self.nats_config = path / "nats.conf"
        self._state_file = path / "state.json"
        self.running = FileLock(path / "running.lock")
        """Held by the supervisor for as long as it lives."""
        self.ready = FileLock(path / "ready.lock")
        """Held by the supervisor while the stack can be used."""
        self.clients = FileLock(path / "clients.lock")
        """Shared by the clients, so the supervisor can take it only when there is none."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Its own, unless a running stack has come to these accounts by following the accounts file."""
        name = stack_name(settings)
        for folder, followed in cls.following(settings):
            if followed.stack_name == name:
                return folder
        return cls(settings.home / "stacks" / name)

    @classmethod
    def following(cls, settings: Settings) -> list[tuple[Self, FollowedFile]]:
        """The running stacks that follow the accounts file of these settings."""
        found = []
        for folder in cls.all_in(settings.home) if settings.files else ():
            followed = folder.state().follows
            if followed and followed.path == str(settings.files[0].absolute()) and folder.ready.held_elsewhere():
                found.append((folder, followed))
        return found

    @classmethod
    def all_in(cls, home: Path) -> list[Self]:
        return [cls(lock.parent) for lock in sorted(home.glob("stacks/*/running.lock"))]

    def create(self) -> None:
        stacks = self.path.parent
        home = stacks.parent
        with home_errors(self.path):
            # One at a time, because `mkdir` does not apply the mode to the parents that it makes.
            for path in home, stacks, self.path:
                path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def state(self) -> StackState:
        """The saved state, or an empty one if there is none that can be read."""
        try:
            return msgspec.json.decode(self._state_file.read_bytes(), type=StackState)
        except (OSError, msgspec.DecodeError):
            return StackState()

    def marks(self) -> StackMarks:
        """Of the processes in the saved state."""
        return StackMarks(self.running.path, self.state().variables.get("NATS_URL"), self.nats_config)

    def save(self, state: StackState) -> None:
        write_private(self._state_file, msgspec.json.encode(state).decode())


def stack_name(settings: Settings) -> str:
    """Each distinct backend and price source has a stack of its own."""
    first = settings.accounts[0]
    name = settings.prices if settings.names_no_backend else first.backend
    is_default = settings.names_no_backend and not first.token and settings.namespace == "foliocast"
    if not is_default:
        identity = [settings.namespace, *(account.identity() for account in settings.accounts)]
        name += "-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    return name


def last_change(paths: Iterable[Path]) -> int:
    """In nanoseconds. Renaming a file into place counts too."""
    latest = 0
    for path in paths:
        with contextlib.suppress(OSError):
            latest = max(latest, path.stat().st_ctime_ns)
    return latest
