"""From settings to the objects that talk to NATS and to backends."""

from backends.http import HttpPool
from backends.platform import PlatformBackend, Routes
from backends.protocol import Backend, PriceFeed
from foliocast.settings import Settings
from foliocast.settings.accounts import RATE_LIMITS, AccountSettings
from schemas.logins import AlpacaLogin, Login, SchwabLogin
from schemas.names import Names
from schemas.times import Clock
from snapshot_store import NatsOptions


def nats_options(settings: Settings) -> NatsOptions:
    return NatsOptions(
        urls=settings.nats_urls,
        names=Names(settings.namespace),
        replicas=settings.replicas,
        creds=str(settings.nats_creds) if settings.nats_creds else None,
        tls=settings.nats_tls,
    )


def backend(account: AccountSettings, pool: HttpPool) -> Backend:
    if isinstance(account.login, AlpacaLogin):
        from backends.alpaca.account import AlpacaBackend

        return AlpacaBackend(pool, account.login)
    if isinstance(account.login, SchwabLogin):
        from backends.schwab.account import SchwabBackend

        return SchwabBackend(pool, account.login)
    assert account.url and account.token
    return PlatformBackend(pool, account.url, account.token, Routes(**account.routes))


def price_feed(login: Login, pool: HttpPool, clock: Clock) -> PriceFeed:
    """It keeps to 80% of the broker's limit."""
    if isinstance(login, AlpacaLogin):
        from backends.alpaca.hosts import Hosts
        from backends.alpaca.market import AlpacaMarket

        return AlpacaMarket(Hosts(pool, login, clock, limit=RATE_LIMITS["alpaca"] * 4 // 5), clock)
    from backends.schwab.client import SchwabClient
    from backends.schwab.market import SchwabMarket

    return SchwabMarket(SchwabClient(pool, login, clock, limit=RATE_LIMITS["schwab"] * 4 // 5), clock)
