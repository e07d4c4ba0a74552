"""Passing an account on to the other workers.

NATS gives each event and each refresh request to one worker, which may lack the account or be unable to reach its
backend. That worker adds a `Handover` to one record that every worker watches.
"""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

from schemas.errors import NatsUnavailable
from schemas.leases import Handover, Handovers
from snapshot_store import Store

KEPT = 200
"""How many handovers the record holds. A worker that finds them all new may have missed some."""
WRITE_TRIES = 20


class Peers:
    """This worker's side of the record of handovers."""

    def __init__(self, store: Store, worker_name: str) -> None:
        self._store = store
        self._name = worker_name
        self._numbers = itertools.count(1)
        # By account: the handovers that the next write will add. One write runs at a time, and takes them all.
        self._unwritten: dict[str, Handover] = {}
        self._writing = asyncio.Lock()

    async def hand_over(self, account_id: str, *, revision: int | None = None, for_reader: bool = False) -> None:
        """Return once the record has the handover. Raises `NatsUnavailable`."""
        self._unwritten[account_id] = Handover(self._name, next(self._numbers), account_id, revision, for_reader)
        async with self._writing:
            if account_id not in self._unwritten:
                return  # it went out with another's
            batch = self._unwritten
            self._unwritten = {}
            try:
                await self._append(tuple(batch.values()))
            except BaseException:
                self._unwritten = batch | self._unwritten  # so that those who wait for the lock do not take it for done
                raise

    async def listen(self, on_handover: Callable[[Handover], None], on_overflow: Callable[[], None]) -> None:
        """Report each handover of another worker, until cancelled."""
        seen: set[Handover] = set()
        async with contextlib.aclosing(self._store.watch_handovers()) as versions:
            async for record in versions:
                new = [entry for entry in record.entries if entry not in seen]
                seen = set(record.entries)
                if len(new) >= KEPT:
                    on_overflow()
                for entry in new:
                    if entry.worker != self._name:
                        on_handover(entry)

    async def _append(self, entries: tuple[Handover, ...]) -> None:
        for _ in range(WRITE_TRIES):
            revision, record = await self._store.read_handovers()
            earlier = record.entries if record else ()
            if await self._store.write_handovers(Handovers((*earlier, *entries)[-KEPT:]), revision):
                return
        raise NatsUnavailable("Other workers kept changing the record of handovers.")
