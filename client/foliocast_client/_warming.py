"""Keeping an account warm: asking for its next snapshot just before the last one goes stale.

A request without a reply subject would cost less, but a worker whose own keep-warm is off ignores it.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from foliocast_client._errors import FoliocastError, NatsUnavailable, ReadFailed
from foliocast_client._freshness import Now, WarmRequest, is_from_the_future, seconds_left, warm_request
from foliocast_client.structs import Snapshot

log = logging.getLogger("foliocast_client")

SHORTEST_PAUSE = 1.0
"""Between two requests, so that a TTL of 0 does not make them endless."""
LONGEST_PAUSE = 10.0
"""After failures, unless the worker asks for longer."""

Refresh = Callable[[str, float | None], Awaitable[Snapshot]]


class AccountWarmer:
    """Sends one account's refresh requests. Their snapshots reach the watch through the bucket."""

    def __init__(self, account_id: str, refresh: Refresh) -> None:
        self._account_id = account_id
        self._refresh = refresh
        # The snapshot that is to be replaced, and when it came.
        self._latest: tuple[Snapshot, Now] | None = None
        self._latest_changed = asyncio.Event()
        self._last_request_took = 0.0

    def note(self, snapshot: Snapshot, now: Now) -> None:
        self._latest = snapshot, now
        self._latest_changed.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        pause = SHORTEST_PAUSE
        is_failing = False
        while True:
            request = await self._next_request()
            began = Now.read()
            try:
                snapshot = await self._refresh(self._account_id, request.max_age)
            except FoliocastError as error:
                # The watch itself logs that NATS is away.
                if not is_failing and not isinstance(error, NatsUnavailable):
                    log.warning("Cannot keep %r warm: %s", self._account_id, error)
                    is_failing = True
                asked_for = error.retry_after_s if isinstance(error, ReadFailed) else None
                await asyncio.sleep(max(pause, asked_for or 0))
                pause = min(2 * pause, LONGEST_PAUSE)
                continue
            now = Now.read()
            pause = SHORTEST_PAUSE
            is_failing = False
            self._last_request_took = now.monotonic - began.monotonic
            self.note(snapshot, now)
            # While the clocks disagree every snapshot counts as stale, and asking sooner would not help.
            clocks_disagree = is_from_the_future(snapshot.freshness.built_at, now)
            await asyncio.sleep(LONGEST_PAUSE if clocks_disagree else SHORTEST_PAUSE - self._last_request_took)

    async def _next_request(self) -> WarmRequest:
        """Return when it is due."""
        while self._latest is not None:
            snapshot, received = self._latest
            request = warm_request(snapshot, self._last_request_took)
            due_in = seconds_left(snapshot.freshness, received, Now.read()) - request.lead
            if due_in <= 0:
                return request
            self._latest_changed.clear()
            with contextlib.suppress(TimeoutError):
                # Not longer, because a timer does not count the time that a laptop sleeps.
                async with asyncio.timeout(min(due_in, LONGEST_PAUSE)):
                    await self._latest_changed.wait()
        return WarmRequest(lead=0.0, max_age=None)
