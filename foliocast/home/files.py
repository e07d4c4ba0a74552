"""Writing in `FOLIOCAST_HOME`, and saying why that failed."""

import contextlib
import errno
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runtime.files import write_atomically
from schemas.errors import CommandFailed, Misconfigured

ROOM_BYTES = 2**20
"""A disk that cannot take this much counts as full."""

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def disk_is_full(path: Path) -> CommandFailed:
    return CommandFailed(f"The disk that holds {path} is full. Free some space on it.")


@contextlib.contextmanager
def home_errors(path: Path) -> Iterator[None]:
    """Report an `OSError` in a block that writes `path` as a fault of the disk, or of `FOLIOCAST_HOME`."""
    try:
        yield
    except OSError as error:
        if error.errno in _OUT_OF_SPACE:
            raise disk_is_full(path) from None
        raise Misconfigured(f"Cannot write {path} ({error.strerror}). Check FOLIOCAST_HOME.") from None


def write_private(path: Path, text: str) -> None:
    """Write a file of mode 0600 whole, or not at all."""
    with home_errors(path):
        write_atomically(path, text.encode())


def has_room(folder: Path) -> bool:
    """Found out by writing, because a quota does not show in the disk's free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(ROOM_BYTES))  # a file system that compresses would need no room for zeros
            probe.flush()
    except OSError as error:
        return error.errno not in _OUT_OF_SPACE
    return True


@contextlib.contextmanager
def locked(home: Path) -> Iterator[None]:
    """Create the home if need be, and wait until no other process is changing its tokens or restoring it."""
    with home_errors(home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(home, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
