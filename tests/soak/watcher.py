"""A subscriber that follows the bucket and the stream of events with nats-py alone."""

import asyncio
import contextlib
import logging
import time

import nats
from nats.js.errors import NotFoundError

from tests.soak.record import Event, Write

BUCKET = "foliocast_snapshots"
STREAM = "foliocast_trades"
LONGEST_SILENCE = 3
"""Keep-warm writes several snapshots a second, so a watch that is silent for this long has stalled."""


class Watcher:
    def __init__(self, accounts):
        self._accounts = {account.id: account for account in accounts}
        self._seen = set()
        self._next_event = 1
        self._client = nats.NATS()
        self._jetstream = self._client.jetstream(timeout=1)

    async def connect(self, urls):
        async def ignore(error):
            pass

        logging.getLogger("nats").setLevel(logging.CRITICAL)
        timing = {"ping_interval": 1, "max_outstanding_pings": 2, "reconnect_time_wait": 0.25, "connect_timeout": 1}
        await self._client.connect(urls, max_reconnect_attempts=-1, error_cb=ignore, **timing)

    async def aclose(self):
        with contextlib.suppress(nats.errors.Error, OSError):
            await self._client.close()

    async def follow_bucket(self):
        while True:
            with contextlib.suppress(nats.errors.Error, OSError):
                await self._watch_once()
            await _rest(0.25)

    async def _watch_once(self):
        """With the bucket's history, which has what an earlier watch missed."""
        bucket = await self._jetstream.key_value(BUCKET)
        watch = await bucket.watchall(include_history=True, inactive_threshold=10)
        try:
            while True:
                entry = await watch.updates(LONGEST_SILENCE)
                if entry and entry.key in self._accounts and (entry.revision, entry.created) not in self._seen:
                    self._seen.add((entry.revision, entry.created))
                    write = Write(entry.revision, entry.created.timestamp(), entry.value.decode())
                    self._accounts[entry.key].writes.append(write)
        finally:
            await watch.stop()

    async def follow_events(self):
        """It asks for each, because the answer proves that the event is stored."""
        while True:
            with contextlib.suppress(nats.errors.Error, OSError):
                await self._read_new_events()
            await _rest(0.1)

    async def _read_new_events(self):
        with contextlib.suppress(NotFoundError):
            while True:
                message = await self._jetstream.get_msg(STREAM, self._next_event)
                account = self._accounts.get(message.subject.rpartition(".")[2])
                if account:
                    account.events.append(Event(time.time(), message.data.decode()))
                self._next_event += 1


async def _rest(seconds):
    """nats-py can swallow a cancel, and the loop would then never end."""
    if asyncio.current_task().cancelling():
        raise asyncio.CancelledError
    await asyncio.sleep(seconds)
