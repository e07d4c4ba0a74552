"""`foliocast worker`."""

import contextlib
import logging
from pathlib import Path

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process.lifecycle import report_ready
from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from foliocast.stack.hold import HOLD_VARIABLE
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


async def work(settings: Settings, metrics: tuple[str, int] | None, ready_fd: int | None) -> None:
    settings.require_backend()
    for url in settings.notify:
        url.check()
    if settings.notify and settings.database_url is None:
        log.warning("FOLIOCAST_NOTIFY is told of nothing, because alerts need FOLIOCAST_DATABASE_URL.")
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
        accounts = [
            AccountConfig(wiring.backend(each, pool), each.rate_limit, each.label, each.rate_limit_is_default)
            for each in settings.accounts
        ]
        await app.run(accounts, on_started=lambda: report_ready(ready_fd))
