"""From settings to the objects that talk to NATS, to the database and to backends."""

import time
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from backends.broker import Login
from backends.http import HttpPool
from backends.platform import PlatformBackend, Routes
from backends.protocol import Backend, PriceFeed, TradingBackend
from backends.registry import broker_of
from backends.unusable import UnusableBackend
from database.access import Database
from foliocast.settings import AccountSettings, Settings
from portfolio.own_rules import OwnRules
from portfolio.trading_access import TradingAccess
from schemas.names import Names
from schemas.times import Clock
from snapshot_store import NatsOptions

if TYPE_CHECKING:
    from backends.holdings_file.shared_prices import SharedPrices

PRICE_FEED_PERCENT = 80
"""How much of a broker's rate limit a process may spend on prices for paper accounts or files."""
FILE_PRICES_PERCENT = 40
"""How much of it keeps the prices of files fresh. The rest of their feed's share is for quotes, splits and closes."""


def nats_options(settings: Settings) -> NatsOptions:
    return NatsOptions(
        urls=settings.nats_urls,
        names=Names(settings.namespace),
        replicas=settings.replicas,
        creds=str(settings.nats_creds) if settings.nats_creds else None,
        tls=settings.nats_tls,
        domain=settings.nats_domain,
        max_bytes=settings.nats_max_bytes,
    )


def database(settings: Settings) -> Database | None:
    return None if settings.database_url is None else Database(settings.database_url)


def backend(account: AccountSettings, pool: HttpPool, clock: Clock = time.time) -> Backend:
    """The adapter for one account. For the embedded paper account, pass the settings that the running stack gives."""
    if account.unusable:
        return UnusableBackend()
    if account.holdings is not None:
        from backends.holdings_file.backend import FileBackend  # only now, since few processes need its parsers

        login = account.holdings.price_login
        return FileBackend(account.holdings, _shared_prices(login, pool) if login else None, clock)
    if account.login is not None:
        return broker_of(account.login).backend(account.login, pool, clock)
    assert account.url and account.platform_token
    return PlatformBackend(
        pool, account.url, account.platform_token, Routes(**account.routes), clock=clock, token_env=account.token_env
    )


def trading_access(account: AccountSettings, adapter: Backend, own_rules: OwnRules) -> TradingAccess | None:
    """None for an account that is read-only. `adapter` is what `backend` returned."""
    if not account.can_trade:
        return None
    orders = account.orders
    access = TradingAccess(
        own_rules=own_rules,
        stores_rules=not orders.are_only_defaults,
        approve_in_client=orders.approve_in_client,
    )
    if account.login is None:
        return replace(access, platform=cast(TradingBackend, adapter))
    orders_of = broker_of(account.login).orders
    assert orders_of is not None
    return replace(access, broker=orders_of(adapter))


def price_feed(login: Login, pool: HttpPool, clock: Clock) -> PriceFeed:
    """A broker's prices, for the paper backend or for files."""
    broker = broker_of(login)
    assert broker.price_feed, "FOLIOCAST_PRICES accepts only the brokers that have a price feed"
    limit = broker.rate_limit * PRICE_FEED_PERCENT // 100
    return broker.price_feed(login, pool, clock, limit)


@lru_cache(maxsize=8)
def _shared_prices(login: Login, pool: HttpPool) -> "SharedPrices":
    """The same object for all the files of a process, which has one pool."""
    from backends.holdings_file.shared_prices import SharedPrices

    requests_a_minute = broker_of(login).rate_limit * FILE_PRICES_PERCENT / 100
    return SharedPrices(price_feed(login, pool, time.time), time.time, requests_a_minute=requests_a_minute)
