"""`backend_id`: what tells this backend from another whose accounts have the same ids.

It is derived from the database file and is not stored in it, because a copy would carry a stored id along.
"""

import ctypes
import hashlib
import os
import socket
import struct
import sys
from pathlib import Path

# From the manual page of statx(2).
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_STATX_BTIME_OFFSET = 80


def backend_id(path: Path) -> str:
    """Equal for every process on this machine that serves this very file. It reveals neither the machine nor the path.

    The time of creation counts because a file that replaces a deleted one often gets the same inode number.
    """
    status = path.stat()
    identity = f"{socket.gethostname()} {status.st_dev} {status.st_ino} {_created_at(path)}"
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def _created_at(path: Path) -> float:
    """When the file was created, or 0 if the system does not say."""
    if sys.platform != "linux":
        return path.stat().st_birthtime
    # On Linux only statx(2) has this time, and Python does not call it.
    libc = ctypes.CDLL(None)
    result = ctypes.create_string_buffer(_STATX_SIZE)
    if hasattr(libc, "statx"):
        libc.statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result)
    seconds, nanoseconds = struct.unpack_from("=qI", result, _STATX_BTIME_OFFSET)
    return float(seconds + nanoseconds / 1e9)
