"""Turns a backend's own stream into trade events. One worker holds each stream, under a lease."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Collection

from backends.protocol import StreamingBackend, StreamUpdate
from runtime.backoff import Backoff
from schemas.errors import Failure, NatsUnavailable
from schemas.events import Event, account_changed, trade_event
from schemas.leases import Lease
from schemas.times import CLOCK_SKEW, Clock, UtcTime
from snapshot_store import Store

log = logging.getLogger(__name__)

SOURCE = "foliocast/stream"
LEASE, RENEW_EVERY = 5.0, 1.0
BACKOFF = Backoff(first=1, longest=60)
"""Schwab drops a stream when another program opens one, and two that both hurry back would never stop."""
ANNOUNCE_AGAIN_AFTER = 3.0
"""A broker's stream can be ahead of its other routes, so the rebuild that a signal caused may have missed it."""


class StreamHolder:
    def __init__(
        self, key: str, backend: StreamingBackend, account_ids: Collection[str], store: Store, clock: Clock
    ) -> None:
        """`account_ids` are our accounts on this stream. More may join them."""
        self._key, self._backend, self._account_ids = f"stream of {key}", backend, account_ids
        self._store, self._clock, self._name = store, clock, f"{random.getrandbits(64):016x}"
        self._echoes: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        listening, held_until = None, 0.0
        try:
            while True:
                with contextlib.suppress(NatsUnavailable):
                    held_until = await self._renew(self._clock() + LEASE)
                # Let go early, so that the stream is closed before another worker's clock says that it is free.
                holds = self._clock() < held_until - RENEW_EVERY - CLOCK_SKEW
                if holds and listening is None:
                    listening = asyncio.create_task(self._keep_listening())
                elif listening and not holds:
                    listening.cancel()
                    listening = None
                await asyncio.sleep(RENEW_EVERY)
        finally:
            for echo in self._echoes.values():
                echo.cancel()
            if listening:
                listening.cancel()
                await asyncio.wait([listening])
                with contextlib.suppress(NatsUnavailable):
                    await self._renew(0)

    async def _renew(self, until: float) -> float:
        """Until when the lease is now ours; 0 if it is another's."""
        revision, lease = await self._store.read_lease(self._key)
        if lease and lease.holder != self._name and 0 < lease.until - self._clock() <= LEASE + CLOCK_SKEW:
            return 0
        return until if await self._store.write_lease(self._key, Lease(holder=self._name, until=until), revision) else 0

    async def _keep_listening(self) -> None:
        failures = 0
        jitter = random.Random()
        while True:
            began = self._clock()
            try:
                async with contextlib.aclosing(self._backend.signals()) as signals:
                    async for signal in signals:
                        await self._pass_on(signal)
            except Failure as failure:
                log.warning("%s Until it is back, a change shows within the TTL.", failure)
            except Exception:
                log.exception("An order stream hit a bug.")
            failures = 1 if self._clock() - began > BACKOFF.longest else failures + 1
            await asyncio.sleep(BACKOFF.jittered(failures, jitter))

    async def _pass_on(self, signal: StreamUpdate) -> None:
        time = signal.time or UtcTime.at(self._clock())
        for account_id in [name for name in self._account_ids if signal.account_id in (None, name)]:
            if signal.trade:
                await self._publish(trade_event(signal.trade[0], account_id, signal.trade[1], source=SOURCE, time=time))
            else:
                await self._publish(account_changed(account_id, "stream", source=SOURCE, time=time))
            if not signal.connected:
                if echo := self._echoes.get(account_id):
                    echo.cancel()
                self._echoes[account_id] = asyncio.create_task(self._echo(account_id))

    async def _echo(self, account_id: str) -> None:
        await asyncio.sleep(ANNOUNCE_AGAIN_AFTER)
        await self._publish(account_changed(account_id, "stream", source=SOURCE, time=UtcTime.at(self._clock())))

    async def _publish(self, event: Event) -> None:
        while True:
            with contextlib.suppress(NatsUnavailable):
                return await self._store.publish(event)
            await asyncio.sleep(RENEW_EVERY)
