"""Schwab's settings, and its record for the registry."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from backends.broker import Broker, Finding, Login, required

if TYPE_CHECKING:
    from backends.http import HttpPool
    from backends.protocol import Backend, BrokerOrders, PriceFeed
    from runtime.variables import Variables
    from schemas.times import Clock

API_URL = "https://api.schwabapi.com"


@dataclass(frozen=True, kw_only=True)
class SchwabLogin(Login):
    """A Schwab app's credentials, the file that holds the user's tokens, and which of the user's accounts is meant."""

    client_id: str = field(repr=False)
    client_secret: str = field(repr=False)
    token_file: Path
    api_url: str
    account: str | None = None
    callback_url: str | None = None
    stream: bool = False


def _read_login(variables: Variables, url: str | None) -> SchwabLogin:
    return SchwabLogin(
        account=_account_number(variables),
        callback_url=_callback_url(variables),
        api_url=url or variables.url("SCHWAB_API_URL") or API_URL,
        stream=variables.flag("SCHWAB_STREAM"),
        client_id=required(variables.secret, "SCHWAB_CLIENT_ID", to_use="Schwab"),
        client_secret=required(variables.secret, "SCHWAB_CLIENT_SECRET", to_use="Schwab"),
        token_file=required(variables.path, "SCHWAB_TOKEN_FILE", to_use="Schwab"),
    )


def _account_number(variables: Variables) -> str | None:
    """The digits alone. People write the number with spaces and hyphens too."""
    text = variables.text("SCHWAB_ACCOUNT")
    if text is None:
        return None
    if not re.fullmatch("[0-9][0-9 -]*", text):
        raise variables.refusal("SCHWAB_ACCOUNT", "an account number")
    return re.sub("[ -]", "", text)


def _callback_url(variables: Variables) -> str | None:
    if variables.url("SCHWAB_CALLBACK_URL") is None:
        return None
    # `url` drops a final slash. Schwab compares this URL letter for letter with the app's, so it is kept as typed.
    return variables.text("SCHWAB_CALLBACK_URL")


def _backend(login: SchwabLogin, pool: HttpPool, clock: Clock) -> Backend:
    from backends.schwab.account import SchwabBackend

    return SchwabBackend(pool, login, clock=clock)


def _orders(backend: Backend) -> BrokerOrders:
    from backends.schwab.account import SchwabBackend

    assert isinstance(backend, SchwabBackend)
    return backend.broker_orders()


def _price_feed(login: SchwabLogin, pool: HttpPool, clock: Clock, limit: int) -> PriceFeed:
    from backends.schwab.client import SchwabClient
    from backends.schwab.market import SchwabMarket

    return SchwabMarket(SchwabClient(pool, login, clock, limit=limit), clock)


def _check_logins(logins: Sequence[SchwabLogin], clock: Clock) -> Iterator[Finding]:
    from backends.schwab.login import check_expiry

    return check_expiry(logins, clock)


def _log_in(login: SchwabLogin) -> None:
    from backends.schwab.login import log_in

    log_in(login)


SCHWAB = Broker(
    name="schwab",
    rate_limit=120,
    login_type=SchwabLogin,
    read_login=_read_login,
    flags=("SCHWAB_STREAM",),
    backend=_backend,
    orders=_orders,
    is_live=lambda login: True,  # Schwab's API has no paper accounts
    price_feed=_price_feed,
    check_logins=_check_logins,
    log_in=_log_in,
)
