"""`foliocast paper`: the paper backend as a server."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable
from functools import partial

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.home.databases import paper_database
from foliocast.process import serving
from foliocast.process.lifecycle import report_ready
from foliocast.settings import Settings, stack_tokens
from foliocast.stack.client import replace_older_stacks
from foliocast.stack.waiting import until_others_have_published
from paper_backend import publisher
from paper_backend.app import PaperRoutes
from paper_backend.file_guard import FileGuard
from paper_backend.guards import ClockStepGuard, Guard, keep_checking
from paper_backend.prices import PriceSource
from paper_backend.real_prices import RealPrices
from paper_backend.repository.outbox import OutboxRepository, destination_of
from paper_backend.simulated import SimulatedPrices
from snapshot_store import NatsConnection, NatsStore

log = logging.getLogger(__name__)

BACKLOG_TIMEOUT = 2.0


async def serve(settings: Settings, address: tuple[str, int], ready_fd: int | None) -> None:
    if ready_fd is None:  # otherwise an older stack's supervisor has started this process
        await replace_older_stacks(settings)
    await run_paper_backend(settings, address, on_ready=lambda: report_ready(ready_fd))


async def run_paper_backend(settings: Settings, address: tuple[str, int], on_ready: Callable[[], object]) -> None:
    """Until cancelled."""
    options = wiring.nats_options(settings)
    destination = destination_of(options.address, settings.namespace)
    pool = HttpPool()
    source = _price_source(settings, pool)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        closed_after_database = stack.enter_context(contextlib.ExitStack())
        db = stack.enter_context(paper_database(settings.paper_path))
        file_guard = closed_after_database.enter_context(contextlib.closing(FileGuard(db)))
        guards: list[Guard] = [file_guard, ClockStepGuard(db, time.time, time.monotonic)]
        stack.push_async_callback(pool.close)
        changed = asyncio.Event()
        stack_account = partial(stack_tokens.account_of, settings.environ.get(stack_tokens.VARIABLE))
        others_know = partial(until_others_have_published, settings.home, db, destination)
        routes = PaperRoutes(
            db, source, time.time, changed.set, guards=guards, stack_account=stack_account, before_answer=others_know
        )
        await stack.enter_async_context(serving.serving(routes.app(), listener))
        log.info("The paper backend is at %s, on %s prices.", serving.origin(listener), source.name)
        store = None
        if options.urls:
            store = NatsStore(NatsConnection(options, "paper"))
            stack.push_async_callback(store.connection.close)
            await store.open()
        else:
            log.info("NATS_URL is not set, so its events are not published.")
        async with asyncio.TaskGroup() as group:
            group.create_task(keep_checking(guards))
            if store is not None:
                group.create_task(publisher.keep_publishing(db, store, destination, changed))
                await _wait_for_backlog(OutboxRepository(db), destination)
            on_ready()
            group.create_task(routes.matcher.run())
            group.create_task(publisher.keep_pruning(db, time.time))


async def _wait_for_backlog(outbox: OutboxRepository, destination: str) -> None:
    """A command may have changed an account while nothing ran, and the stack's first read must show that."""
    with contextlib.suppress(TimeoutError, sqlite3.Error):
        async with asyncio.timeout(BACKLOG_TIMEOUT):
            while outbox.unsent(destination, limit=1):
                await asyncio.sleep(0.01)


def _price_source(settings: Settings, pool: HttpPool) -> PriceSource:
    login = settings.price_login()
    if login is None:
        return SimulatedPrices(time.time)
    return RealPrices(wiring.price_feed(login, pool, time.time), time.time)
