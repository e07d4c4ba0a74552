"""From settings to the objects that talk to NATS, to the database and to backends."""

import time

from backends.broker import Login
from backends.http import HttpPool
from backends.platform import PlatformBackend, Routes
from backends.protocol import Backend, PriceFeed
from backends.registry import broker_of
from database.access import Database
from foliocast.settings import AccountSettings, Settings
from schemas.names import Names
from schemas.times import Clock
from snapshot_store import NatsOptions

PRICE_FEED_PERCENT = 80
"""How much of a broker's rate limit the paper backend may spend on prices."""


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


def backend(account: AccountSettings, pool: HttpPool) -> Backend:
    """The adapter for one account. For the embedded paper account, pass the settings that the running stack gives."""
    if account.login is not None:
        return broker_of(account.login).backend(account.login, pool, time.time)
    assert account.url and account.platform_token
    return PlatformBackend(pool, account.url, account.platform_token, Routes(**account.routes))


def price_feed(login: Login, pool: HttpPool, clock: Clock) -> PriceFeed:
    """A broker's prices, for the paper backend."""
    broker = broker_of(login)
    assert broker.price_feed, "FOLIOCAST_PRICES accepts only the brokers that have a price feed"
    limit = broker.rate_limit * PRICE_FEED_PERCENT // 100
    return broker.price_feed(login, pool, clock, limit)
