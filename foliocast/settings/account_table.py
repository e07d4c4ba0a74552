"""One `[[account]]` table of the accounts file, and the settings that it gives."""

import difflib
import re
from dataclasses import replace

import msgspec

from backends.holdings_file.source import DEFAULT_ACCOUNT_ID, HoldingsSource
from backends.registry import BROKERS
from foliocast.settings import stack_tokens
from foliocast.settings.accounts import (
    FILE,
    PAPER,
    PLATFORM,
    AccountSettings,
    PaperSource,
    backend_names,
    default_rate_limit,
    is_live,
    read_price_login,
    read_prices,
)
from foliocast.settings.groups import checked_name
from foliocast.settings.order_settings import OrderKeys, read_order_settings
from foliocast.settings.secrets import MissingSecret, SecretReader, unset_variable
from runtime.variables import Variables, checked_rate_limit, checked_url
from schemas.errors import Misconfigured, printable
from schemas.groups import name_key

ROUTES = ("account", "positions", "option_positions", "pending_trades", "history")
"""The fields of `backends.platform.Routes`. Importing that module here would load httpx before the MCP handshake."""

_KEYS_OF = {FILE: ("path", "holdings_account"), PAPER: ("account_id",)}
"""Only that backend takes these keys. The first is required."""


class AccountTable(OrderKeys):
    """One `[[account]]` table, as the user wrote it."""

    name: str | None = None
    backend: str = PLATFORM
    url: str | None = None
    token_env: str | None = None
    token_file: str | None = None
    read_token_env: str | None = None
    read_token_file: str | None = None
    subjects: list[str] = msgspec.field(default_factory=list)
    rate_limit: float | None = None
    routes: dict[str, str] = msgspec.field(default_factory=dict)
    variables: dict[str, str] = msgspec.field(default_factory=dict)
    """Maps one of a broker's variables to the variable that holds its value for this account."""
    variable_files: dict[str, str] = msgspec.field(default_factory=dict)
    """The same, to a file."""
    path: str | None = None
    holdings_account: str | int | None = None
    account_id: str | None = None


def read_account(
    number: int,
    table: AccountTable,
    secrets: SecretReader,
    variables: Variables,
    rate_limit: float | None,
    *,
    allow_missing: bool,
) -> AccountSettings:
    """The arguments are as in `read_accounts_file`."""
    account = _account(number, table, secrets, rate_limit)
    try:
        account = _with_token(account, table, secrets, allow_missing=allow_missing)
        return _with_orders(_with_backend(account, table, secrets, variables), table, variables)
    except MissingSecret as error:
        if not allow_missing:
            raise
        return replace(account, unusable=str(error))


def _account(number: int, table: AccountTable, secrets: SecretReader, rate_limit: float | None) -> AccountSettings:
    """The parts that every backend has, but for its token."""
    backend = table.backend.strip().lower()
    known = [*backend_names(), PAPER]
    if backend not in known:
        raise Misconfigured(f"`backend` must be {' or '.join(known)}, not {table.backend!r}.")
    _check_keys(backend, table)
    _check_routes(table.routes)

    rate_limit_is_default = table.rate_limit is None and rate_limit is None
    if table.rate_limit is not None:
        rate_limit = checked_rate_limit("`rate_limit`", table.rate_limit)
    elif rate_limit is None or backend == FILE:
        rate_limit = default_rate_limit(backend)

    name = _name(backend, table)
    token_env = (table.token_env or "").strip()
    token_file = secrets.path("token_file", table.token_file) if table.token_file else None
    location = (backend, table.url, table.path, table.holdings_account, table.account_id)
    secret_names = (token_env, token_file, *table.variables.items(), *table.variable_files.items())
    source = (*location, *secret_names)
    return AccountSettings(
        label=name or (f"entry {number} ({table.token_env})" if table.token_env else f"entry {number}"),
        name=name,
        entry=name_key(name) if name else source,
        source=source,
        backend=backend,
        url=None,
        token=None,
        token_env=token_env or ("token_file" if token_file else ""),
        token_file=token_file,
        bearers=secrets.bearers(table),
        rate_limit=rate_limit,
        rate_limit_is_default=rate_limit_is_default,
        routes=table.routes,
    )


def _with_token(
    account: AccountSettings, table: AccountTable, secrets: SecretReader, *, allow_missing: bool
) -> AccountSettings:
    """Raises `MissingSecret`. Only a platform's account needs it to be read: any other's is just for its clients."""
    try:
        return replace(account, token=secrets.token("token", table.token_env, table.token_file))
    except MissingSecret as error:
        if not allow_missing or account.backend == PLATFORM:
            raise
        return replace(account, bearers=replace(account.bearers, missing=(str(error), *account.bearers.missing)))


def _with_backend(
    account: AccountSettings, table: AccountTable, secrets: SecretReader, variables: Variables
) -> AccountSettings:
    """With what only its backend has. Raises `MissingSecret`."""
    if account.backend == FILE:
        return _of_a_file(account, table, secrets, variables)
    if account.backend == PAPER:
        return _on_paper(account, table, variables)
    if account.backend == PLATFORM:
        return _on_a_platform(account, table)
    return _at_a_broker(account, table, secrets, variables)


def _with_orders(account: AccountSettings, table: AccountTable, variables: Variables) -> AccountSettings:
    if account.backend != FILE:
        return replace(
            account, orders=read_order_settings(variables, table, is_live=is_live(account.backend, account.login))
        )
    if table.given:
        raise Misconfigured(
            f'`{table.given[0]}` has no meaning with `backend = "{FILE}"`, which cannot trade. Remove it.'
        )
    return account


def _check_keys(backend: str, table: AccountTable) -> None:
    for owner, keys in _KEYS_OF.items():
        for key in keys:
            if owner != backend and getattr(table, key) is not None:
                raise Misconfigured(f'`{key}` is only for `backend = "{owner}"`, and this account has "{backend}".')
    required: tuple[str, ...] = ()
    if backend == PLATFORM:
        required = ("url", "token_file") if table.token_file else ("url", "token_env")
    elif backend in _KEYS_OF:
        required = _KEYS_OF[backend][:1]
        for key in "url", "routes", "variables", "variable_files":
            if getattr(table, key):
                raise Misconfigured(f'`{key}` has no meaning with `backend = "{backend}"`. Remove it.')
    for key in required:
        if not (getattr(table, key) or "").strip():
            raise Misconfigured(f"`{key}` is missing.")


def _name(backend: str, table: AccountTable) -> str | None:
    """A file and a paper account are called by their ids, unless they have a name."""
    if table.name is not None:
        return checked_name("name", table.name)
    if backend == PAPER:
        return _paper_id(table)
    return DEFAULT_ACCOUNT_ID if backend == FILE else None


def _paper_id(table: AccountTable) -> str:
    return checked_name("account_id", table.account_id or "").lower()


def _url(table: AccountTable) -> str | None:
    return checked_url("`url`", table.url.strip(), ("http", "https")) if table.url else None


def _on_a_platform(account: AccountSettings, table: AccountTable) -> AccountSettings:
    ignored = []
    if table.variables or table.variable_files:
        ignored.append("`variables` is ignored, because it is for a broker. A platform has `url` and `token_env`.")
    return replace(account, url=_url(table), warnings=tuple(ignored))


def _at_a_broker(
    account: AccountSettings, table: AccountTable, secrets: SecretReader, variables: Variables
) -> AccountSettings:
    own_variables = _broker_variables(account.backend, table, secrets, variables)
    url = _url(table)
    try:
        login = BROKERS[account.backend].read_login(own_variables, url)
    except Misconfigured as error:
        raise MissingSecret(str(error)) from None
    ignored = _unread_variables(table, own_variables.names_read)
    if table.routes:
        ignored.append(f"`routes` is ignored, because it is for a platform and this account is at {account.backend}.")
    return replace(account, login=login, warnings=tuple(ignored))


def _of_a_file(
    account: AccountSettings, table: AccountTable, secrets: SecretReader, variables: Variables
) -> AccountSettings:
    assert table.path and account.name
    path = secrets.path("path", table.path)
    part = None
    if table.holdings_account is not None:
        part = str(table.holdings_account).strip() or None
    source = HoldingsSource(path=path, account_id=account.name, part=part, price_login=read_price_login(variables))
    return replace(account, holdings=source)


def _on_paper(account: AccountSettings, table: AccountTable, variables: Variables) -> AccountSettings:
    account_id = _paper_id(table)
    secret = variables.text(stack_tokens.VARIABLE)
    token = stack_tokens.token_of(secret, account_id) if secret else None
    return replace(
        account,
        url=variables.url("TRADING_API_URL") if token else None,
        paper=PaperSource(account_id=account_id, prices=read_prices(variables), stack_token=token),
    )


def _check_routes(routes: dict[str, str]) -> None:
    for name, path in routes.items():
        if name not in ROUTES or not re.fullmatch(r"/[!-~]*", path):
            raise Misconfigured(f"`routes.{name}` must be one of {', '.join(ROUTES)}, with a path like /positions.")


def _broker_variables(backend: str, table: AccountTable, secrets: SecretReader, variables: Variables) -> Variables:
    """A second account at one broker reads its settings from variables of other names, which its table gives."""
    broker = BROKERS[backend]
    values = {}
    for name, other_name in table.variables.items():
        if not name.startswith(broker.prefix):
            raise Misconfigured(f"`variables.{name}` is not one of {backend}'s settings.")
        value = variables.text(other_name.strip())
        if value is None:
            raise unset_variable(f"variables.{name}", other_name.strip())
        values[name] = value
    for name, file in table.variable_files.items():
        if not name.startswith(broker.prefix) or name in values:
            raise Misconfigured(f"`variable_files.{name}` must be one of {backend}'s settings, and not in `variables`.")
        values[name] = secrets.from_file(f"variable_files.{name}", file)
    return variables.overlaid(values)


def _unread_variables(table: AccountTable, names_read: set[str]) -> list[str]:
    """A misspelt name matters, because the setting is then read from the usual variable: another account's, perhaps."""
    sentences = []
    for name in [*table.variables, *table.variable_files]:
        if name in names_read:
            continue
        sentence = f"`variables.{printable(name)}` is ignored, because this account reads no such setting."
        likely = difflib.get_close_matches(name, sorted(names_read - table.variables.keys()), n=1, cutoff=0.85)
        if likely:
            sentence += f" If you meant {likely[0]}, correct it: that is now read from the variable of its own name."
        sentences.append(sentence)
    return sentences
