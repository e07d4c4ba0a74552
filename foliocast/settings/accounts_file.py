"""The file `FOLIOCAST_CONFIG`, which lists many accounts. It holds the names of variables, and never a secret."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from backends.registry import BROKERS
from foliocast.settings.accounts import PLATFORM, AccountSettings, backend_names, default_rate_limit
from runtime.variables import Variables, checked_rate_limit, checked_url
from schemas.errors import Misconfigured, printable

ROUTES = ("account", "positions", "option_positions", "pending_trades", "history")
"""The fields of `backends.platform.Routes`. Importing that module here would load httpx before the MCP handshake."""
MAX_ACCOUNTS = 10_000
MAX_FILE_MIB = 8


class _AccountTable(msgspec.Struct, forbid_unknown_fields=True):
    """One `[[account]]` table, as the user wrote it."""

    backend: str = PLATFORM
    url: str | None = None
    token_env: str | None = None
    rate_limit: float | None = None
    routes: dict[str, str] = {}
    variables: dict[str, str] = {}
    """Maps one of a broker's variables to the variable that holds its value for this account."""


def read_accounts_file(path: Path, variables: Variables, rate_limit: float | None) -> tuple[AccountSettings, ...]:
    """`rate_limit` is FOLIOCAST_RATE_LIMIT, which applies to each account that sets no limit of its own."""
    where = f"FOLIOCAST_CONFIG ({path})"
    accounts = []
    for number, fields in enumerate(_read_tables(path, where), start=1):
        try:
            table = msgspec.convert(fields, _AccountTable, strict=False)
            accounts.append(_account(where, number, table, variables, rate_limit))
        except (msgspec.ValidationError, Misconfigured) as error:
            raise Misconfigured(f"{where}, account {number}: {printable(str(error))}") from None
    return tuple(accounts)


def _read_tables(path: Path, where: str) -> list[Any]:
    try:
        if path.stat().st_size > MAX_FILE_MIB * 2**20:
            raise Misconfigured(f"{where} is over {MAX_FILE_MIB} MiB.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise Misconfigured(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise Misconfigured(f"{where} cannot be read as TOML: {printable(str(error))}.") from None
    for key in document:
        if key != "account":
            raise Misconfigured(f"{where} has {printable(key)!r}. It takes only [[account]] tables.")
    tables = document.get("account")
    if not isinstance(tables, list) or not 1 <= len(tables) <= MAX_ACCOUNTS:
        raise Misconfigured(f"{where} must have from 1 to {MAX_ACCOUNTS:,} tables that begin with [[account]].")
    return tables


def _account(
    where: str, number: int, table: _AccountTable, variables: Variables, rate_limit: float | None
) -> AccountSettings:
    backend = table.backend.strip().lower()
    if backend not in backend_names():
        raise Misconfigured(f"`backend` must be {' or '.join(backend_names())}, not {table.backend!r}.")
    if backend == PLATFORM and not table.url:
        raise Misconfigured("`url` is missing.")
    if backend == PLATFORM and not table.token_env:
        raise Misconfigured("`token_env` is missing.")
    _check_routes(table.routes)

    url = None
    if table.url:
        url = checked_url("`url`", table.url.strip(), ("http", "https"))

    rate_limit_is_default = table.rate_limit is None and rate_limit is None
    if table.rate_limit is not None:
        rate_limit = checked_rate_limit("`rate_limit`", table.rate_limit)
    elif rate_limit is None:
        rate_limit = default_rate_limit(backend)

    login = None
    ignored = []
    if backend == PLATFORM:
        if table.variables:
            ignored.append("`variables` is ignored, because it is for a broker. A platform has `url` and `token_env`.")
    else:
        own_variables = _broker_variables(backend, table, variables)
        login = BROKERS[backend].read_login(own_variables, url)
        ignored += _unread_variables(table, own_variables.names_read)
        if table.routes:
            ignored.append(f"`routes` is ignored, because it is for a platform and this account is at {backend}.")

    label = f"entry {number}"
    token = None
    if table.token_env:
        label += f" ({table.token_env})"
        token = _named_secret("token_env", table.token_env, variables)

    return AccountSettings(
        label=label,
        backend=backend,
        url=url if backend == PLATFORM else None,
        token=token,
        rate_limit=rate_limit,
        rate_limit_is_default=rate_limit_is_default,
        routes=table.routes,
        login=login,
        warnings=tuple(f"{where}, account {number}: {sentence}" for sentence in ignored),
    )


def _check_routes(routes: dict[str, str]) -> None:
    for name, path in routes.items():
        if name not in ROUTES or not re.fullmatch(r"/[!-~]*", path):
            raise Misconfigured(f"`routes.{name}` must be one of {', '.join(ROUTES)}, with a path like /positions.")


def _broker_variables(backend: str, table: _AccountTable, variables: Variables) -> Variables:
    """A second account at one broker reads its settings from variables of other names, which its table gives."""
    broker = BROKERS[backend]
    values = {}
    for name, other_name in table.variables.items():
        if not name.startswith(broker.prefix):
            raise Misconfigured(f"`variables.{name}` is not one of {backend}'s settings.")
        value = variables.text(other_name.strip())
        if value is None:
            raise _unset_variable(f"variables.{name}", other_name.strip())
        values[name] = value
    return variables.overlaid(values)


def _unread_variables(table: _AccountTable, names_read: set[str]) -> list[str]:
    """A misspelt name matters, because the setting is then read from the usual variable: another account's, perhaps."""
    sentences = []
    for name in table.variables:
        if name in names_read:
            continue
        sentence = f"`variables.{printable(name)}` is ignored, because this account reads no such setting."
        likely = difflib.get_close_matches(name, sorted(names_read - table.variables.keys()), n=1, cutoff=0.85)
        if likely:
            sentence += f" If you meant {likely[0]}, correct it: that is now read from the variable of its own name."
        sentences.append(sentence)
    return sentences


def _named_secret(key: str, name: str, variables: Variables) -> str:
    secret = variables.secret(name.strip())
    if secret is None:
        raise _unset_variable(key, name.strip())
    return secret


def _unset_variable(key: str, name: str) -> Misconfigured:
    # What does not look like a variable's name may be the secret itself, so it is not repeated.
    shown = f"the variable {name}" if re.fullmatch("[A-Z_][A-Z0-9_]*", name) else "a variable"
    return Misconfigured(f"`{key}` names {shown}, which is not set. The file holds names, never secrets.")
