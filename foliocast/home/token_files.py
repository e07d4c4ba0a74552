"""The files, such as `simulated.token`, that hold the token of each price source's default account."""

from pathlib import Path

from runtime.variables import fits_in_a_header
from schemas.errors import Misconfigured

SUFFIX = ".token"


def path_of(home: Path, source: str) -> Path:
    return home / f"{source}{SUFFIX}"


def all_in(home: Path) -> dict[str, Path]:
    """By price source."""
    return {path.stem: path for path in sorted(home.glob(f"*{SUFFIX}")) if path.is_file()}


def read(path: Path) -> str | None:
    """None if there is no such file. Raises `Misconfigured` if it holds no token."""
    try:
        token = path.read_text(encoding="utf-8-sig").strip()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise _unusable(path, "is not UTF-8 text") from None
    except OSError as error:
        raise _unusable(path, f"cannot be read ({error.strerror})") from None
    if not token:
        raise _unusable(path, "is empty")
    if not fits_in_a_header(token):
        raise _unusable(path, "holds a space or a character that no token has")
    return token


def read_if_usable(path: Path) -> str | None:
    try:
        return read(path)
    except Misconfigured:
        return None


def _unusable(path: Path, cause: str) -> Misconfigured:
    return Misconfigured(f"The token file {path} {cause}. Delete it: the account is kept, and gets a new token.")
