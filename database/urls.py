"""A SQLite file's path as a URL, and back."""

import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

SQLITE = "sqlite:///"


def sqlite_url(path: Path) -> str:
    return SQLITE + quote(os.fsencode(path))


def sqlite_path(url: str) -> Path | None:
    """None for PostgreSQL."""
    if not url.startswith(SQLITE):
        return None
    return Path(os.fsdecode(unquote_to_bytes(os.fsencode(url.removeprefix(SQLITE)))))
