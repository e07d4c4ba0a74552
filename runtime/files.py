"""Writing a file so that no reader, and no crash, ever meets half of it."""

import contextlib
import os
import secrets
from pathlib import Path

PRIVATE = 0o600
ORDINARY = 0o666


def write_atomically(path: Path, content: bytes, *, mode: int = PRIVATE, replace: bool = True) -> None:
    """Write a draft beside `path`, and then give it that name. Raises `OSError`.

    A symbolic link stays, and its target is written. The umask applies to `mode`. Without `replace`, a file that
    exists is left as it is.
    """
    path = path.resolve()
    draft = path.with_name(f".foliocast-{secrets.token_hex(8)}.part")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)  # unlike a rename, a link never takes the place of another file
    finally:
        draft.unlink(missing_ok=True)
