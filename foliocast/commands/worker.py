"""`foliocast worker`."""

import contextlib

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process.lifecycle import report_ready
from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from worker import AccountConfig, WorkerApp, WorkerOptions


def worker_options(settings: Settings) -> WorkerOptions:
    return WorkerOptions(ttl=settings.service.ttl, keep_warm=settings.keep_warm, timeout=settings.service.timeout)


async def work(settings: Settings, metrics: tuple[str, int] | None, ready_fd: int | None) -> None:
    settings.require_backend()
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
