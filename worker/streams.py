"""Turns a backend's own updates into events: a broker's stream of orders, or the changes of a file."""

import asyncio
import contextlib
import logging
import math
import random

from backends.protocol import StreamingBackend, StreamUpdate
from runtime.backoff import Backoff
from runtime.clocks import Clocks
from schemas.errors import Failure, NatsUnavailable
from schemas.events import Event, account_changed, trade_event
from schemas.leases import Lease
from schemas.times import CLOCK_SKEW, UtcTime
from snapshot_store import Store

log = logging.getLogger(__name__)

SOURCE = "foliocast/stream"
LEASE_SECONDS = 5.0
RENEW_EVERY = 1.0
BACKOFF = Backoff(first=1, longest=60)
"""A broker may drop a stream when another program opens one, and two that both hurry back would never stop."""
ANNOUNCE_AGAIN_AFTER = (3.0, 7.0, 20.0)
"""Pauses. A broker's stream can be ahead of its other routes, so an update's rebuild may have missed the change."""


class OrderStream:
    """One stream of updates, for the accounts that share it. The worker that has its lease listens to it."""

    def __init__(self, key: str, backend: StreamingBackend, store: Store, clocks: Clocks) -> None:
        self.backend = backend
        self._lease_key = f"stream of {key}"
        self._store = store
        self._clocks = clocks
        self._jitter = random.Random()
        self._name = f"{self._jitter.getrandbits(64):016x}"
        self.account_ids: list[str] = []
        # By account: the task that will announce its last update again.
        self._later_announcements: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Listen whenever this worker has the lease, until cancelled."""
        listening: asyncio.Task[None] | None = None
        held_until = -math.inf
        try:
            while True:
                now = self._clocks.now()
                with contextlib.suppress(NatsUnavailable):
                    renewed = await self._hold_lease(until=now.wall + LEASE_SECONDS)
                    held_until = now.monotonic + LEASE_SECONDS if renewed else -math.inf
                # Let go early, so that the stream is closed before another worker's clock says that it is free.
                holds = self._clocks.monotonic() < held_until - RENEW_EVERY - CLOCK_SKEW
                if holds and listening is None:
                    listening = asyncio.create_task(self._keep_listening())
                elif listening and not holds:
                    listening.cancel()
                    listening = None
                await asyncio.sleep(RENEW_EVERY)
        finally:
            for announcement in self._later_announcements.values():
                announcement.cancel()
            if listening:
                listening.cancel()
                await asyncio.wait([listening])
                with contextlib.suppress(NatsUnavailable):
                    await self._hold_lease(until=0)  # so that another worker can take over at once

    async def _hold_lease(self, until: float) -> bool:
        """Take or renew the lease. False if it is another worker's."""
        revision, lease = await self._store.read_lease(self._lease_key)
        # A lease that seems to last longer than any can was taken before a clock was set back.
        if lease and lease.holder != self._name and 0 < lease.until - self._clocks.wall() <= LEASE_SECONDS + CLOCK_SKEW:
            return False
        return await self._store.write_lease(self._lease_key, Lease(holder=self._name, until=until), revision)

    async def _keep_listening(self) -> None:
        failures = 0
        while True:
            began = self._clocks.monotonic()
            try:
                async with contextlib.aclosing(self.backend.updates()) as updates:
                    async for update in updates:
                        await self._announce(update)
            except Failure as failure:
                log.warning("%s Until it is back, a change shows within the TTL.", failure)
            except Exception:
                log.exception("A stream of updates hit a bug.")
            if self._clocks.monotonic() - began > BACKOFF.longest:
                failures = 0  # the connection worked for a good while
            failures += 1
            await asyncio.sleep(BACKOFF.jittered(failures, self._jitter))

    async def _announce(self, update: StreamUpdate) -> None:
        time = update.time or UtcTime.at(self._clocks.wall())
        account_ids = [name for name in self.account_ids if update.account_id in (None, name)]
        for account_id in account_ids:
            if update.trade:
                step, data = update.trade
                await self._publish(trade_event(step, account_id, data, source=SOURCE, time=time))
            else:
                await self._publish(account_changed(account_id, "stream", source=SOURCE, time=time))
            if update.may_be_early and not update.connected:
                self._schedule_later_announcement(account_id)

    def _schedule_later_announcement(self, account_id: str) -> None:
        earlier = self._later_announcements.get(account_id)
        if earlier:
            earlier.cancel()
        self._later_announcements[account_id] = asyncio.create_task(self._announce_again(account_id))

    async def _announce_again(self, account_id: str) -> None:
        for pause in ANNOUNCE_AGAIN_AFTER:
            await asyncio.sleep(pause)
            now = UtcTime.at(self._clocks.wall())
            await self._publish(account_changed(account_id, "stream", source=SOURCE, time=now))

    async def _publish(self, event: Event) -> None:
        """Keep trying until NATS takes the event."""
        while True:
            try:
                return await self._store.publish(event)
            except NatsUnavailable:
                await asyncio.sleep(RENEW_EVERY)
