"""Where PostgreSQL's server is installed. Run as a program, it prints the folder or exits with 1."""

import os
import shutil
import sys
from pathlib import Path

UNPACKED = Path(sys.prefix).resolve() / "postgresql"
"""Where scripts/setup puts the files of Debian's packages."""

MISSING = "PostgreSQL is missing, so nothing is tested on it. Run scripts/setup dev, or set POSTGRES_BIN."

_USUAL_PLACES = (
    (UNPACKED, "usr/lib/postgresql/*/bin"),
    (Path("/usr/lib/postgresql"), "*/bin"),
    (Path("/opt/homebrew/opt"), "postgresql*/bin"),
    (Path("/usr/local/opt"), "postgresql*/bin"),
)


def find_programs():
    """The folder that holds `initdb` and `postgres`, or None."""
    for folder in _candidates():
        if (folder / "initdb").exists() and (folder / "postgres").exists():
            return folder
    return None


def _candidates():
    if os.environ.get("POSTGRES_BIN"):
        yield Path(os.environ["POSTGRES_BIN"]).resolve()
        return
    for root, pattern in _USUAL_PLACES:
        yield from sorted(root.glob(pattern), reverse=True)
    on_path = shutil.which("initdb")
    if on_path:
        yield Path(on_path).resolve().parent


if __name__ == "__main__":
    print(find_programs() or sys.exit(1))
