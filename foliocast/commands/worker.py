"""`foliocast worker`."""

import contextlib

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process.lifecycle import report_ready
from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from worker import AccountConfig, WorkerApp, WorkerOptions


def policy(settings: Settings) -> WorkerOptions:
    return WorkerOptions(ttl=settings.service.ttl, keep_warm=settings.keep_warm, timeout=settings.service.timeout)


async def work(settings: Settings, metrics: tuple[str, int] | None, ready_fd: int | None) -> None:
    settings.require_backend()
    settings = await StackClient(settings).settings()
    app, pool = WorkerApp(wiring.nats_options(settings), policy(settings)), HttpPool()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(pool.close)
        if metrics:
            from foliocast.process.monitoring import monitored

            await stack.enter_async_context(
                monitored(metrics, ready=lambda: app.ready, connected=lambda: app.connected)
            )
        sources = [AccountConfig(wiring.backend(each, pool), each.rate_limit, each.label) for each in settings.accounts]
        await app.run(sources, on_started=lambda: report_ready(ready_fd))
