"""Thins a burst of events to each account's newest, before FastStream sees them.

FastStream takes seven times as long over a message as nats-py does, and the newest event stands for the older ones.
"""

import asyncio
from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg

from snapshot_store import stored_at


class Sieve:
    def __init__(self, consume: Callable[[Msg], Awaitable[object]]) -> None:
        self._consume = consume
        self._newest: dict[str, tuple[int, Msg]] = {}
        self._passing: asyncio.Task[None] | None = None

    async def put(self, message: Msg) -> None:
        kept = arrived = stored_at(message), message
        other = self._newest.get(message.subject)
        if other and other[0] > arrived[0]:
            kept, other = other, arrived
        self._newest[message.subject] = kept
        if self._passing is None or self._passing.done():
            self._passing = asyncio.create_task(self._pass_on())  # it runs once nats-py has no more at hand
        if other and other[0] != kept[0]:  # an equal one is the same event, delivered again
            await other[1].ack()

    async def _pass_on(self) -> None:
        while self._newest:
            batch, self._newest = self._newest, {}
            for _, message in batch.values():
                await self._consume(message)
