"""From settings to the objects that talk to NATS and to backends."""

from backends import Backend, Platform, Pool, Routes
from foliocast.accounts import AccountSettings
from foliocast.settings import Settings
from schemas.names import Names
from snapshot_store import NatsOptions


def nats_options(settings: Settings) -> NatsOptions:
    return NatsOptions(
        urls=settings.nats_urls,
        names=Names(settings.namespace),
        replicas=settings.replicas,
        creds=str(settings.nats_creds) if settings.nats_creds else None,
        tls=settings.nats_tls,
    )


def backend(account: AccountSettings, pool: Pool) -> Backend:
    assert account.url and account.token
    return Platform(pool, account.url, account.token, Routes(**account.routes))
