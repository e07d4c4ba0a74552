"""Writing a file so that no reader, and no crash, ever meets half of it."""

import contextlib
import fcntl
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PRIVATE = 0o600
ORDINARY = 0o666


def write_atomically(path: Path, content: bytes, *, mode: int = PRIVATE) -> None:
    """`atomic_writer` for content that is at hand."""
    with atomic_writer(path, mode=mode) as file:
        file.write(content)


@contextlib.contextmanager
def atomic_writer(path: Path, *, mode: int = PRIVATE) -> Iterator[IO[bytes]]:
    """A draft beside `path`, which gets that name if the block ends without an error. Raises `OSError`.

    A symbolic link stays, and its target is written. The umask applies to `mode`.
    """
    path = path.resolve()
    draft = path.with_name(f".foliocast-{secrets.token_hex(8)}.part")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            _flush_to_disk(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _flush_names(path.parent)


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        # There, fsync leaves the data in the drive's cache. Some network file systems cannot do more.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _flush_names(folder: Path) -> None:
    """Make a rename outlast a power cut. The file is already in place, so a folder that refuses is no failure."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush_to_disk(descriptor)
        finally:
            os.close(descriptor)
