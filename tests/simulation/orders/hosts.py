"""A gateway's process, which can die at any request or reply, and requests that outlive it."""

import asyncio
import math

from tests.simulation.loop import now
from tests.simulation.world import Host


class MortalHost(Host):
    """A step is a request that leaves it or a reply that reaches it. When its steps are used up, it dies."""

    def __init__(self, name, random):
        super().__init__(name, random, now)
        self.steps_left = math.inf

    async def step(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            self.dead = True
            self.awake.clear()
        await self.awake.wait()

    async def call(self, action, latency):
        await self.step()
        result = await super().call(action, latency)
        await self.step()
        return result


def arrive_after(delay, action):
    """Run `action` then, even if the caller is gone. The future holds a function that returns or raises as it did."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def arrive():
        outcome = loop.create_future()
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)
            outcome.exception()  # the caller may be gone, and asyncio would log that nobody looked
        if not future.done():
            future.set_result(outcome.result)

    loop.call_later(delay, arrive)
    return future
