"""The brokers' settings. Their keys are required only of a command that uses that broker."""

import re
from typing import TypeVar
from urllib.parse import urlsplit

from runtime.variables import Variables
from schemas.errors import Misconfigured
from schemas.logins import AlpacaLogin, Login, SchwabLogin

T = TypeVar("T")


def read_login(broker: str, variables: Variables, *, url: str | None = None) -> Login:
    return alpaca(variables, url=url) if broker == "alpaca" else schwab(variables, url=url)


def alpaca(variables: Variables, *, url: str | None = None) -> AlpacaLogin:
    paper = variables.flag("ALPACA_PAPER_TRADE", default=True)
    api = url or variables.url("ALPACA_API_URL") or f"https://{'paper-api' if paper else 'api'}.alpaca.markets"
    stream = variables.url("ALPACA_STREAM_URL", ("ws", "wss")) or re.sub("^http", "ws", api) + "/stream"
    return AlpacaLogin(
        paper=paper,
        api_url=api,
        data_url=variables.url("ALPACA_DATA_URL") or "https://data.alpaca.markets",
        stream_url=stream if urlsplit(stream).path else f"{stream}/stream",
        key=_required(variables.secret("ALPACA_API_KEY"), "ALPACA_API_KEY", "Alpaca"),
        secret=_required(variables.secret("ALPACA_SECRET_KEY"), "ALPACA_SECRET_KEY", "Alpaca"),
    )


def schwab(variables: Variables, *, url: str | None = None) -> SchwabLogin:
    if (account := variables.text("SCHWAB_ACCOUNT")) and not re.fullmatch("[0-9][0-9 -]*", account):
        raise variables.refuse("SCHWAB_ACCOUNT", "an account number")
    # Schwab compares it letter for letter with the app's, so a final slash stays.
    callback = variables.url("SCHWAB_CALLBACK_URL") and variables.text("SCHWAB_CALLBACK_URL")
    return SchwabLogin(
        api_url=url or variables.url("SCHWAB_API_URL") or "https://api.schwabapi.com",
        account=account and re.sub("[ -]", "", account),
        callback_url=callback,
        stream=variables.flag("SCHWAB_STREAM"),
        client_id=_required(variables.secret("SCHWAB_CLIENT_ID"), "SCHWAB_CLIENT_ID", "Schwab"),
        client_secret=_required(variables.secret("SCHWAB_CLIENT_SECRET"), "SCHWAB_CLIENT_SECRET", "Schwab"),
        token_file=_required(variables.path("SCHWAB_TOKEN_FILE"), "SCHWAB_TOKEN_FILE", "Schwab"),
    )


def _required(value: T | None, name: str, broker: str) -> T:
    if value is None:
        raise Misconfigured(f"{name} must be set to use {broker}.")
    return value
