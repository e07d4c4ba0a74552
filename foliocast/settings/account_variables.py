"""The variables that say which accounts there are, and which group is meant."""

from collections.abc import Sequence

from backends.holdings_file.source import HoldingsSource
from backends.registry import BROKERS
from foliocast.settings.accounts import (
    FILE,
    PLATFORM,
    AccountSettings,
    backend_names,
    default_rate_limit,
    is_live,
    read_price_login,
)
from foliocast.settings.accounts_file import AccountsFile, Tables, accounts_file_path, read_accounts_file
from foliocast.settings.groups import GroupSettings, listed_names
from foliocast.settings.order_settings import read_order_settings
from runtime.variables import Variables
from schemas.errors import Misconfigured
from schemas.groups import name_key


def read_accounts(variables: Variables, *, allow_missing: bool, tables: Tables | None) -> AccountsFile:
    """The accounts in FOLIOCAST_CONFIG, or else the one that the variables name. Those are checked in either case."""
    rate_limit = variables.rate_limit("FOLIOCAST_RATE_LIMIT")
    backend = variables.choice("FOLIOCAST_BACKEND", *backend_names())
    url = variables.url("TRADING_API_URL")
    token = variables.secret("TRADING_TOKEN")
    path = accounts_file_path(variables)
    if path is not None:
        read_order_settings(variables)  # to refuse a wrong variable even if every table overrides it
        return read_accounts_file(path, variables, rate_limit, allow_missing=allow_missing, tables=tables)

    rate_limit_is_default = rate_limit is None
    embedded_paper = backend == PLATFORM and url is None
    if rate_limit is None or backend == FILE:
        rate_limit = 0 if embedded_paper else default_rate_limit(backend)
    login = None
    if backend in BROKERS:
        login = BROKERS[backend].read_login(variables, None)
    account = AccountSettings(
        label="the paper account" if embedded_paper else f"the {backend} account",
        backend=backend,
        url=url if backend == PLATFORM else None,
        token=token,
        rate_limit=rate_limit,
        rate_limit_is_default=rate_limit_is_default,
        login=login,
        holdings=_holdings(variables, backend),
        orders=read_order_settings(variables, is_live=is_live(backend, login)),
    )
    return AccountsFile((account,))


def _holdings(variables: Variables, backend: str) -> HoldingsSource | None:
    path = variables.path("FOLIOCAST_HOLDINGS")
    if backend != FILE:
        if path is not None and variables.text("FOLIOCAST_BACKEND") is None:
            raise Misconfigured("FOLIOCAST_HOLDINGS is set, so set FOLIOCAST_BACKEND=file too, or unset it.")
        return None
    if path is None:
        raise Misconfigured("FOLIOCAST_BACKEND is file, so FOLIOCAST_HOLDINGS must be the path of a positions export.")
    part = variables.text("FOLIOCAST_HOLDINGS_ACCOUNT")
    return HoldingsSource(path=path, part=part, price_login=read_price_login(variables))


def read_own_group(
    variables: Variables, groups: Sequence[GroupSettings], *, allow_missing: bool
) -> GroupSettings | None:
    """The group that FOLIOCAST_GROUP names. With `allow_missing`, None if the accounts file has no such group."""
    name = variables.text("FOLIOCAST_GROUP")
    if name is None:
        return None
    if variables.text("FOLIOCAST_CONFIG") is None:
        raise Misconfigured(
            "FOLIOCAST_GROUP is set, so FOLIOCAST_CONFIG must name the accounts file that has the group."
        )
    for group in groups:
        if name_key(group.name) == name_key(name):
            return group
    if allow_missing:
        return None
    names = listed_names([group.name for group in groups])
    raise variables.refusal("FOLIOCAST_GROUP", f"the name of a [[group]] in FOLIOCAST_CONFIG (it has: {names})")
