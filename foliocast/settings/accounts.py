"""The accounts that the settings name: one in the environment, or many in the file `FOLIOCAST_CONFIG`."""

import re
import tomllib
from dataclasses import astuple, dataclass, field
from pathlib import Path

import msgspec

from foliocast.settings.logins import read_login
from runtime.variables import Variables, checked_rate_limit, checked_url
from schemas.errors import Misconfigured, printable
from schemas.logins import Login

RATE_LIMITS = {"platform": 120, "alpaca": 200, "schwab": 120}
ROUTES = ("account", "positions", "option_positions", "pending_trades", "history")
MAX_ACCOUNTS = 10_000
MAX_FILE_BYTES = 8 * 2**20


@dataclass(frozen=True, kw_only=True)
class AccountSettings:
    label: str
    """How messages name the account before its id is known."""
    backend: str
    url: str | None
    """None for the embedded paper backend."""
    token: str | None = field(repr=False)
    rate_limit: float
    routes: dict[str, str] = field(default_factory=dict)
    login: Login | None = None

    @property
    def is_broker(self) -> bool:
        return self.backend != "platform"

    def identity(self) -> tuple[object, ...]:
        """Equal for settings that reach the same account in the same way."""
        return self.backend, self.url, self.token, self.routes, self.login and astuple(self.login)


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    backend: str = "platform"
    url: str | None = None
    token_env: str | None = None
    rate_limit: float | None = None
    routes: dict[str, str] = {}
    variables: dict[str, str] = {}


def read_accounts(variables: Variables) -> tuple[AccountSettings, ...]:
    limit, backend = variables.rate_limit("FOLIOCAST_RATE_LIMIT"), variables.choice("FOLIOCAST_BACKEND", *RATE_LIMITS)
    url, token = variables.url("TRADING_API_URL"), variables.secret("TRADING_TOKEN")
    if path := variables.file("FOLIOCAST_CONFIG"):
        return _from_file(path, variables, limit)
    own_limit = 0 if backend == "platform" and url is None else RATE_LIMITS[backend]
    return (
        AccountSettings(
            label=f"the {backend} account",
            backend=backend,
            url=url if backend == "platform" else None,
            login=None if backend == "platform" else read_login(backend, variables),
            token=token,
            rate_limit=own_limit if limit is None else limit,
        ),
    )


def _from_file(path: Path, variables: Variables, limit: float | None) -> tuple[AccountSettings, ...]:
    where = f"FOLIOCAST_CONFIG ({path})"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Misconfigured(f"{where} is over {MAX_FILE_BYTES >> 20} MiB.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise Misconfigured(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise Misconfigured(f"{where} cannot be read as TOML: {printable(str(error))}.") from None
    entries = document.pop("account", None)
    if document:
        raise Misconfigured(f"{where} has {printable(next(iter(document)))!r}. It takes only [[account]] tables.")
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_ACCOUNTS:
        raise Misconfigured(f"{where} must have from 1 to {MAX_ACCOUNTS:,} tables that begin with [[account]].")
    accounts = []
    for number, fields in enumerate(entries, 1):
        try:
            accounts.append(
                _from_entry(f"entry {number}", msgspec.convert(fields, _Entry, strict=False), variables, limit)
            )
        except (msgspec.ValidationError, Misconfigured) as error:
            raise Misconfigured(f"{where}, account {number}: {printable(str(error))}") from None
    return tuple(accounts)


def _from_entry(label: str, entry: _Entry, variables: Variables, limit: float | None) -> AccountSettings:
    backend = entry.backend.strip().lower()
    if backend not in RATE_LIMITS:
        raise Misconfigured(f"`backend` must be {' or '.join(RATE_LIMITS)}, not {entry.backend!r}.")
    if backend == "platform" and not (entry.url and entry.token_env):
        raise Misconfigured(f"`{'token_env' if entry.url else 'url'}` is missing.")
    for name, route in entry.routes.items():
        if name not in ROUTES or not re.fullmatch(r"/[!-~]*", route):
            raise Misconfigured(f"`routes.{name}` must be one of {', '.join(ROUTES)}, with a path like /positions.")
    url = checked_url("`url`", entry.url.strip(), ("http", "https")) if entry.url else None
    if entry.rate_limit is not None:
        limit = checked_rate_limit("`rate_limit`", entry.rate_limit)
    return AccountSettings(
        label=f"{label} ({entry.token_env})" if entry.token_env else label,
        backend=backend,
        url=url if backend == "platform" else None,
        login=None if backend == "platform" else read_login(backend, _renamed(entry, backend, variables), url=url),
        token=_named_secret("token_env", entry.token_env, variables) if entry.token_env else None,
        rate_limit=RATE_LIMITS[backend] if limit is None else limit,
        routes=entry.routes,
    )


def _renamed(entry: _Entry, backend: str, variables: Variables) -> Variables:
    """A second account at one broker reads its settings from variables of other names."""
    own = {}
    for name, other in entry.variables.items():
        if not name.startswith(f"{backend.upper()}_"):
            raise Misconfigured(f"`variables.{name}` is not one of {backend}'s settings.")
        own[name] = variables.text(other.strip()) or _named_secret(f"variables.{name}", other, variables)
    return variables.overlaid(own)


def _named_secret(key: str, name: str, variables: Variables) -> str:
    if value := variables.secret(name := name.strip()):
        return value
    # What does not look like a variable's name may be the secret itself, so it is not repeated.
    shown = f"the variable {name}" if re.fullmatch("[A-Z_][A-Z0-9_]*", name) else "a variable"
    raise Misconfigured(f"`{key}` names {shown}, which is not set. The file holds names, never secrets.")
