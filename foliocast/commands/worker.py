"""`foliocast worker`."""

import contextlib

from backends import Pool
from foliocast import wiring
from foliocast.process import report_ready
from foliocast.settings import Settings
from foliocast.stack.attachment import Attachment
from worker import Policy, Source, WorkerApp


def policy(settings: Settings) -> Policy:
    return Policy(ttl=settings.policy.ttl, keep_warm=settings.keep_warm, timeout=settings.policy.timeout)


async def work(settings: Settings, ready_fd: int | None) -> None:
    settings.require_backend()
    attachment = Attachment(settings)
    settings = await attachment.settings()
    app = WorkerApp(wiring.nats_options(settings), policy(settings))
    async with contextlib.AsyncExitStack() as stack:
        pool = Pool()
        stack.push_async_callback(pool.close)
        sources = [
            Source(wiring.backend(account, pool), account.rate_limit, account.label) for account in settings.accounts
        ]
        await app.run(sources, on_started=lambda: report_ready(ready_fd))
