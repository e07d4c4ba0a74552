"""`foliocast paper`."""

import asyncio
import contextlib
import hashlib
import logging
import time

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.process import serving
from foliocast.process.lifecycle import report_ready
from foliocast.settings import Settings
from paper_backend import database, settlement
from paper_backend.app import PaperRoutes
from paper_backend.prices import PriceSource
from paper_backend.real_prices import RealPrices
from paper_backend.simulated import SimulatedPrices
from snapshot_store import NatsConnection, NatsStore

log = logging.getLogger(__name__)


async def serve(settings: Settings, address: tuple[str, int], ready_fd: int | None) -> None:
    options, login, pool = wiring.nats_options(settings), settings.price_login(), HttpPool()
    source: PriceSource = (
        RealPrices(wiring.price_feed(login, pool, time.time), time.time) if login else SimulatedPrices(time.time)
    )
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(serving.listen(*address))
        db = stack.enter_context(contextlib.closing(database.connect(settings.database)))
        stack.push_async_callback(pool.close)
        changed, store = asyncio.Event(), None
        await stack.enter_async_context(
            serving.serving(PaperRoutes(db, source, time.time, changed.set).app(), listener)
        )
        log.info("The paper backend is at %s, on %s prices.", serving.origin(listener), source.name)
        if options.urls:
            store = NatsStore(NatsConnection(options, "paper"))
            stack.push_async_callback(store.connection.close)
            await store.open()
        else:
            log.info("NATS_URL is not set, so its events are not published.")
        report_ready(ready_fd)
        destination = hashlib.sha256(f"{options.address} {settings.namespace}".encode()).hexdigest()[:16]
        async with asyncio.TaskGroup() as group:
            group.create_task(settlement.keep_announcing(db, store, destination, time.time, changed))
            group.create_task(settlement.keep_settling(db, source, time.time))
