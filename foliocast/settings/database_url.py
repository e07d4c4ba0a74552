"""FOLIOCAST_DATABASE_URL."""

import importlib.util
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from runtime.variables import Variables
from schemas.errors import Misconfigured

NAME = "FOLIOCAST_DATABASE_URL"
EMBEDDED_FILE = "foliocast.db"

_SQLITE = "sqlite:///"
_POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_EXPECTED = f"{NAME} must be like sqlite:////var/lib/foliocast.db or postgresql://user:password@host/name."


def read_database_url(variables: Variables) -> str | None:
    """With an absolute path, since the stack's processes run in other folders. No error repeats the URL's password."""
    text = variables.text(NAME)
    if text is None:
        return None
    if text.lower().startswith(_SQLITE):
        return sqlite_url(_checked_path(text[len(_SQLITE) :]))
    try:
        parts = urlsplit(text)
        parts.port  # noqa: B018 (it raises if the port is no number)
    except ValueError:
        raise Misconfigured(f"{_EXPECTED} In a password, write @ as %40, / as %2F and # as %23.") from None
    if parts.scheme not in _POSTGRES_SCHEMES or "://" not in text:
        raise Misconfigured(_EXPECTED)
    if parts.netloc.count("@") > 1:
        raise Misconfigured(f"In the password of {NAME}, write @ as %40.")
    if importlib.util.find_spec("psycopg") is None:
        raise Misconfigured(f"{NAME} names PostgreSQL, so install foliocast with its extra: foliocast[postgres].")
    return "postgresql://" + text.partition("://")[2]


def sqlite_url(path: Path) -> str:
    return _SQLITE + quote(str(path))


def sqlite_path(url: str) -> Path | None:
    """None for PostgreSQL."""
    return Path(unquote(url.removeprefix(_SQLITE))) if url.startswith(_SQLITE) else None


def _checked_path(text: str) -> Path:
    if text in ("", ":memory:") or "?" in text:
        raise Misconfigured(f"{NAME} must name a file that workers and gateways can share, with no options.")
    try:
        return Path(unquote(text)).expanduser().absolute()
    except RuntimeError:  # `~name` names a user whose home is unknown.
        raise Misconfigured(_EXPECTED) from None
