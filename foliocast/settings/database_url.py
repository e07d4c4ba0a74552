"""FOLIOCAST_DATABASE_URL."""

import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path

from database.urls import SQLITE, sqlite_path, sqlite_url
from runtime.variables import Variables
from schemas.errors import Misconfigured

__all__ = ["EMBEDDED_FILE", "NAME", "is_set", "read_database_url", "sqlite_path", "sqlite_url"]

NAME = "FOLIOCAST_DATABASE_URL"
EMBEDDED_FILE = "foliocast.db"

_POSTGRES_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_EXPECTED = f"{NAME} must be like sqlite:////var/lib/foliocast.db or postgresql://user:password@host/name."

# Stricter than libpq, which would take part of a password with a bare @ or / for a host or a name, and quote it.
_HOST = r"(\[[0-9A-Za-z:.%]+\]|[^@/?#:,\[\]]*)(:[0-9]{1,5})?"
_POSTGRES = re.compile(rf"([^@/?#]*@)?{_HOST}(,{_HOST})*(/[^@?#]*)?(\?[^@#]*)?")
_UNESCAPED = re.compile(r"[\s\x00-\x1f]|%00|%(?![0-9A-Fa-f]{2})")


def is_set(environ: Mapping[str, str]) -> bool:
    return Variables(environ).text(NAME) is not None


def read_database_url(variables: Variables) -> str | None:
    """With an absolute path, since the stack's processes run in other folders. No error repeats the URL's password."""
    text = variables.text(NAME)
    if text is None:
        return None
    if text.lower().startswith(SQLITE):
        return sqlite_url(_checked_path(text[len(SQLITE) :]))
    scheme, separator, rest = text.partition("://")
    if scheme.lower() not in _POSTGRES_SCHEMES or not separator:
        raise Misconfigured(_EXPECTED)
    if not _POSTGRES.fullmatch(rest) or _UNESCAPED.search(rest):
        raise Misconfigured(
            f"{_EXPECTED} In a password, write @ as %40, / as %2F, ? as %3F, # as %23, % as %25 and a space as %20."
        )
    if importlib.util.find_spec("psycopg") is None:
        raise Misconfigured(f"{NAME} names PostgreSQL, so install foliocast with its extra: foliocast[postgres].")
    return f"postgresql://{rest}"


def _checked_path(text: str) -> Path:
    path = sqlite_path(SQLITE + text)
    if path is None or text in ("", ":memory:") or "?" in text or "%00" in text:
        raise Misconfigured(f"{NAME} must name a file that workers and gateways can share, with no options.")
    if path.name == "paper.db":
        raise Misconfigured(f"{NAME} must name a file of its own. paper.db is for the paper accounts.")
    try:
        return path.expanduser().absolute()
    except RuntimeError:  # `~name` names a user whose home is unknown.
        raise Misconfigured(_EXPECTED) from None
