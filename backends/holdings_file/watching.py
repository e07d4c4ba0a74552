"""Following the file at one path as it is replaced, and reading it only once it is whole."""

import asyncio
import math
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import NamedTuple

from backends.holdings_file.export import Export
from backends.holdings_file.reading import read_export
from runtime.clocks import Clocks
from schemas.errors import Failure, printable

LOOK_EVERY = 0.5
QUIET_FOR = 1.0
"""A file counts as whole once it has not changed for this many seconds."""
LONGEST_WAIT = 5.0
"""For a file to stop changing. It is less than a read's time, so that the reader hears the cause."""
RETRY_AFTER = 2.0
"""The worker takes this in place of its own growing pause, so a mended file soon shows."""
KEEP_FAILURE_FOR = 30.0
"""A file that could not be read is then tried again though it is unchanged, since the disk may have been at fault."""


class Stamp(NamedTuple):
    """It differs for any two versions of a file. A copy can keep an older `modified_ns`, but not `changed_ns`."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class _Reading(NamedTuple):
    stamp: Stamp | None
    outcome: Export | Failure
    good_until: float


class WatchedExport:
    """The export that is at a path now. A symbolic link is followed anew each time."""

    def __init__(self, path: Path, part: str | None, clocks: Clocks) -> None:
        self._path = path
        self._part = part
        self._clocks = clocks
        self._lock = asyncio.Lock()
        self._last: _Reading | None = None

    async def read(self) -> Export:
        """It parses only a file that has changed. If that fails, so does this: the earlier export is never given."""
        # The work goes on if the caller gives up, so a file that takes longer than one read is there for the next.
        outcome = (await asyncio.shield(self._present_reading())).outcome
        if isinstance(outcome, Failure):
            raise Failure(outcome.code, str(outcome), RETRY_AFTER)
        return outcome

    async def changes(self) -> AsyncGenerator[None]:
        """Yields once as it begins to watch, and then whenever the file is written, replaced or removed."""
        known = await self._stamp()
        yield
        while True:
            await asyncio.sleep(LOOK_EVERY)
            stamp = await self._stamp()
            if stamp != known:
                known = stamp
                yield

    async def _present_reading(self) -> _Reading:
        async with self._lock:
            stamp = await self._stamp()
            last = self._last
            if last is None or last.stamp != stamp or self._clocks.monotonic() >= last.good_until:
                last = await self._read_when_whole(stamp)
                self._last = last
            return last

    async def _read_when_whole(self, stamp: Stamp | None) -> _Reading:
        give_up_at = self._clocks.monotonic() + LONGEST_WAIT
        while True:
            await asyncio.sleep(self._wait_for(stamp))
            if await self._stamp() == stamp:
                reading = await asyncio.to_thread(self._parse, stamp)
                if await self._stamp() == stamp:
                    return reading
            if self._clocks.monotonic() >= give_up_at:
                message = f"{printable(str(self._path))} is still being written. Try again when it is whole."
                return _Reading(None, Failure("backend_unavailable", message), good_until=-math.inf)
            stamp = await self._stamp()

    def _wait_for(self, stamp: Stamp | None) -> float:
        """A file that is gone is waited for too, because some programs remove the old one before they save the new.

        Only the first reading trusts the file's own time, which on a shared disk is by another machine's clock.
        """
        if self._last is not None:
            return 0 if stamp == self._last.stamp else QUIET_FOR
        if stamp is None:
            return 0
        unchanged_for = self._clocks.wall() - stamp.changed_ns / 1e9
        return min(max(QUIET_FOR - unchanged_for, 0), QUIET_FOR)

    def _parse(self, stamp: Stamp | None) -> _Reading:
        try:
            return _Reading(stamp, read_export(self._path, self._part), math.inf)
        except Failure as failure:
            return _Reading(stamp, failure, self._clocks.monotonic() + KEEP_FAILURE_FOR)

    async def _stamp(self) -> Stamp | None:
        """None if there is no file to be seen. It is asked in a thread, because a shared disk can hang."""
        try:
            status = await asyncio.to_thread(self._path.stat)
        except OSError:
            return None
        return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
