"""Alpaca's settings, and its record for the registry."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from backends.broker import Broker, Login, required

if TYPE_CHECKING:
    from backends.http import HttpPool
    from backends.protocol import Backend, BrokerOrders, PriceFeed
    from runtime.variables import Variables
    from schemas.times import Clock

PAPER_API_URL = "https://paper-api.alpaca.markets"
LIVE_API_URL = "https://api.alpaca.markets"
DATA_URL = "https://data.alpaca.markets"


@dataclass(frozen=True, kw_only=True)
class AlpacaLogin(Login):
    """One Alpaca account's pair of keys, and the addresses at which they work."""

    key: str = field(repr=False)
    secret: str = field(repr=False)
    paper: bool
    api_url: str
    data_url: str
    stream_url: str

    @property
    def is_live(self) -> bool:
        """The live host holds real money whatever ALPACA_PAPER_TRADE says."""
        host = urlsplit(self.api_url).hostname or ""
        return not self.paper or host.rstrip(".") == urlsplit(LIVE_API_URL).hostname


def _read_login(variables: Variables, url: str | None) -> AlpacaLogin:
    paper = variables.flag("ALPACA_PAPER_TRADE", default=True)
    default_url = PAPER_API_URL if paper else LIVE_API_URL
    api_url = url or variables.url("ALPACA_API_URL") or default_url
    return AlpacaLogin(
        paper=paper,
        api_url=api_url,
        stream_url=_stream_url(variables, api_url),
        data_url=variables.url("ALPACA_DATA_URL") or DATA_URL,
        key=required(variables.secret, "ALPACA_API_KEY", to_use="Alpaca"),
        secret=required(variables.secret, "ALPACA_SECRET_KEY", to_use="Alpaca"),
    )


def _stream_url(variables: Variables, api_url: str) -> str:
    url = variables.url("ALPACA_STREAM_URL", ("ws", "wss"))
    if url is None:
        return re.sub("^http", "ws", api_url) + "/stream"
    if not urlsplit(url).path:
        return f"{url}/stream"
    return url


def _backend(login: AlpacaLogin, pool: HttpPool, clock: Clock) -> Backend:
    from backends.alpaca.account import AlpacaBackend

    return AlpacaBackend(pool, login, clock=clock)


def _orders(backend: Backend) -> BrokerOrders:
    from backends.alpaca.account import AlpacaBackend

    assert isinstance(backend, AlpacaBackend)
    return backend.broker_orders()


def _price_feed(login: AlpacaLogin, pool: HttpPool, clock: Clock, limit: int) -> PriceFeed:
    from backends.alpaca.client import AlpacaClient
    from backends.alpaca.market import AlpacaMarket

    return AlpacaMarket(AlpacaClient(pool, login, clock, limit=limit), clock)


ALPACA = Broker(
    name="alpaca",
    rate_limit=200,
    login_type=AlpacaLogin,
    read_login=_read_login,
    flags=("ALPACA_PAPER_TRADE",),
    backend=_backend,
    orders=_orders,
    is_live=lambda login: login.is_live,
    price_feed=_price_feed,
)
