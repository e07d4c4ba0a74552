"""Following a group: its snapshot anew whenever a member's changes, or a member fails."""

import asyncio
from collections.abc import Callable
from functools import partial

from portfolio.follower import READ_EVERY, AccountFollower
from portfolio.groups.service import GroupService
from portfolio.results import SnapshotRead
from runtime.tasks import together
from schemas.errors import Failure
from schemas.groups import GroupSnapshot
from schemas.snapshot import Snapshot


class GroupFollower:
    """It begins once every member has been heard of. `on_error` is called only while none can be read."""

    def __init__(
        self, group: GroupService, on_snapshot: Callable[[GroupSnapshot], None], on_error: Callable[[Failure], None]
    ) -> None:
        self._group = group
        self._on_snapshot = on_snapshot
        self._on_error = on_error
        self._latest: dict[str, SnapshotRead | Failure] = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        """Until cancelled."""
        await together(self._report(), *map(self._follow, self._group.members))

    async def _follow(self, name: str) -> None:
        note = partial(self._note, name)
        while True:
            try:
                await AccountFollower(self._group.members[name], note, note).run()
            except Failure as refusal:
                note(refusal)
            await asyncio.sleep(READ_EVERY)

    def _note(self, name: str, news: Snapshot | Failure) -> None:
        earlier = self._latest.get(name)
        if isinstance(news, Failure) and isinstance(earlier, Failure) and str(news) == str(earlier):
            return
        self._latest[name] = news if isinstance(news, Failure) else SnapshotRead(news, "snapshot", age_ms=0)
        if len(self._latest) == len(self._group.members):
            self._changed.set()

    async def _report(self) -> None:
        """Members that change at once make one snapshot."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                read = self._group.read_from({name: self._latest[name] for name in self._group.members})
            except Failure as failure:
                self._on_error(failure)
            else:
                self._on_snapshot(read.snapshot)
