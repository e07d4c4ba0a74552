"""A real gateway on stdio, whose clock is the test's, and which can be made to stand still in the middle of a confirm.

`gateway_process` starts this file as a program. It runs the ordinary `foliocast gateway`.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
import uuid
from pathlib import Path


class GatewayProcess:
    """`agent` is connected to it."""

    def __init__(self, agent, folder):
        self.agent = agent
        self.folder = folder

    def stops_reached(self):
        return {int(path.name.removeprefix("stopped-")) for path in self.folder.glob("stopped-*")}

    def kill(self):
        os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)

    @property
    def log(self):
        return (self.folder / "log").read_text()


@contextlib.asynccontextmanager
async def gateway_process(account, stops=None, **variables):
    """`stops` gives, by an order's quantity, the step at which its confirm waits for ever. See `_add_stops`."""
    # Imported here, because the program must set its clock before it imports any of foliocast.
    from tests.harness.agent import stdio_agent
    from tests.harness.gated import spelled

    folder = account.rig.folder / f"gateway-{uuid.uuid4().hex}"
    folder.mkdir()
    command = (sys.executable, "-P", __file__, str(folder), str(account.clock.ahead), json.dumps(stops or {}))
    async with stdio_agent(account.rig.environ(**spelled(variables)), log=folder / "log", command=command) as agent:
        yield GatewayProcess(agent, folder)


def _add_stops(folder, stops):
    """The steps inside a gateway that no server can see: `claimed`, `answered`, `looked_up` and `stored`."""
    from portfolio.orders import tracking, venues

    async def reach(step, order):
        quantity = str(int(order.order.quantity))
        if stops.get(quantity) == step:
            (folder / f"stopped-{quantity}").touch()
            await asyncio.Event().wait()

    def around(method, before, after):
        async def run(venue, call, order):
            await reach(before, order)
            result = await method(venue, call, order)
            await reach(after, order)
            return result

        return run

    for venue in venues.BrokerVenue, venues.PlatformVenue:
        venue.send = around(venue.send, "claimed", "answered")
    venues.BrokerVenue.follow = around(venues.BrokerVenue.follow, "following", "looked_up")
    announce = tracking.announce

    async def announce_unless_stopped(call, before, order, update):
        await reach("stored", order)
        return await announce(call, before, order, update)

    tracking.announce = announce_unless_stopped


def _main():
    folder, ahead, stops = sys.argv[1:]
    Path(folder, "pid").write_text(str(os.getpid()))
    real_time = time.time
    time.time = lambda: real_time() + float(ahead)
    from foliocast.cli import main

    if json.loads(stops):
        _add_stops(Path(folder), json.loads(stops))
    sys.argv = ["foliocast", "gateway"]
    sys.exit(main())


if __name__ == "__main__":
    _main()
