"""`foliocast worker`."""

import contextlib
import logging
from pathlib import Path

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process.lifecycle import report_ready
from foliocast.settings import AccountSettings, Settings
from foliocast.stack.client import CLIENT_STARTED_VARIABLE, StackClient
from foliocast.stack.hold import HOLD_VARIABLE
from schemas.order_rules import NO_RULES
from worker import AccountConfig, WorkerApp, WorkerOptions

log = logging.getLogger(__name__)


def worker_options(settings: Settings) -> WorkerOptions:
    stack_hold = settings.environ.get(HOLD_VARIABLE)
    return WorkerOptions(
        ttl=settings.service.ttl,
        keep_warm=settings.keep_warm,
        timeout=settings.service.timeout,
        notify=settings.notify,
        stack_hold=Path(stack_hold) if stack_hold else None,
    )


def _config(account: AccountSettings, settings: Settings, pool: HttpPool) -> AccountConfig:
    # A stack that a client started has that client's settings, which a later client may have outdated.
    stores_rules = account.can_trade and not settings.environ.get(CLIENT_STARTED_VARIABLE)
    rules = account.orders.rules if stores_rules else NO_RULES
    backend = wiring.backend(account, pool)
    return AccountConfig(backend, account.rate_limit, account.label, account.rate_limit_is_default, rules)


async def work(settings: Settings, metrics: tuple[str, int] | None, ready_fd: int | None) -> None:
    settings.require_backend()
    for url in settings.notify:
        url.check()
    if settings.notify and settings.database_url is None:
        log.warning("FOLIOCAST_NOTIFY is told of nothing, because alerts and approvals need FOLIOCAST_DATABASE_URL.")
    settings = await StackClient(settings).settings()
    app = WorkerApp(wiring.nats_options(settings), worker_options(settings), database=wiring.database(settings))
    pool = HttpPool()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: app.ready, connected=lambda: app.connected)
            )
        accounts = [_config(account, settings, pool) for account in settings.accounts]
        await app.run(accounts, on_started=lambda: report_ready(ready_fd))
