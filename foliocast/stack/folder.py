"""A stack's folder: its locks, and what it tells its clients.

The locks are `flock`s, which end with the process that holds them, so none is ever stale.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgspec

from foliocast.settings import Settings
from runtime.files import write_atomically
from schemas.errors import Misconfigured


class State(msgspec.Struct):
    variables: dict[str, str] = {}
    """What a client adds to its environment to use the stack."""
    ports: dict[str, int] = {}
    password: str = ""
    processes: dict[str, tuple[int, float]] = {}
    """Each process's id and start time. An id alone may have passed to a stranger."""


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def take(self, *, shared: bool = False) -> bool:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def held_elsewhere(self) -> bool:
        if self.take(shared=True):
            self.release()
            return False
        return True


class StackFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.log, self.env_file = folder, folder / "stack.log", folder / "env"
        self.running = Lock(folder / "running.lock")
        """The supervisor's, for as long as it lives."""
        self.ready = Lock(folder / "ready.lock")
        """The supervisor's, while the stack can be used."""
        self.clients = Lock(folder / "clients.lock")
        """Shared by the clients."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Each distinct backend and price source has a stack of its own."""
        first = settings.accounts[0]
        name = settings.prices if settings.embedded_paper else first.backend
        if not settings.embedded_paper or first.token or settings.namespace != "foliocast":
            identity = [settings.namespace, *(account.identity() for account in settings.accounts)]
            name += "-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        return cls(settings.home / "stacks" / name)

    @classmethod
    def all_in(cls, home: Path) -> list[Self]:
        return [cls(lock.parent) for lock in sorted(home.glob("stacks/*/running.lock"))]

    def create(self) -> None:
        with home_errors():
            for folder in self.folder.parent.parent, self.folder.parent, self.folder:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def state(self) -> State:
        try:
            return msgspec.json.decode((self.folder / "state.json").read_bytes(), type=State)
        except (FileNotFoundError, msgspec.DecodeError):
            return State()

    def save(self, state: State) -> None:
        write_private(self.folder / "state.json", msgspec.json.encode(state).decode())


@contextlib.contextmanager
def home_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Misconfigured(f"Cannot write {error.filename} ({error.strerror}). Check FOLIOCAST_HOME.") from None


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Write a file of mode 0600 whole, or not at all. Without `replace`, one that exists stays."""
    with home_errors():
        write_atomically(path, text.encode(), replace=replace)
