"""The wall clock is set back while the worker and the gateway run."""

import asyncio
import time

import pytest

from backends.platform import PlatformBackend
from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from portfolio.options import ServiceOptions
from portfolio.service import AccountService, SharedResources
from schemas.errors import Failure
from tests.harness.platform import TOKEN, reply
from tests.harness.waiting import until
from worker import AccountConfig, WorkerApp, WorkerOptions


class SteppingClock:
    offset = 0

    def __call__(self):
        return time.time() + self.offset


@pytest.fixture
def wall():
    return SteppingClock()


@pytest.fixture
async def gateway(rig, store, pool, wall):
    def backend():
        return PlatformBackend(pool, rig.platform.url, TOKEN, clock=wall)

    app = WorkerApp(wiring.nats_options(read_settings(rig.environ())), WorkerOptions(ttl=0, timeout=60), clock=wall)
    working = asyncio.create_task(app.run([AccountConfig(backend(), 600, "test")], on_started=lambda: None))
    await rig.settled()
    yield AccountService(backend(), SharedResources(store, ServiceOptions(ttl=0, timeout=4), wall))
    working.cancel()
    await asyncio.wait([working])


async def outcome(gateway):
    try:
        return (await gateway.read(gateway.new_deadline())).source
    except Failure as failure:
        return failure.code


@pytest.mark.parametrize("error", [reply({}, 503), reply({}, 429, retry_after=1)], ids=["503", "429"])
async def test_a_pause_after_a_failure_does_not_grow_by_the_step(rig, gateway, wall, error):
    assert await outcome(gateway) == "snapshot"
    with rig.platform.answering(error, "/history"):
        assert await outcome(gateway) != "snapshot"
    wall.offset = -600

    async def served():
        return await outcome(gateway) == "snapshot"

    await until(served, 10)


async def test_a_read_in_flight_keeps_its_deadline(rig, gateway, wall):
    assert await outcome(gateway) == "snapshot"
    with rig.platform.holding("/history") as waiting:
        reading = asyncio.create_task(outcome(gateway))
        await until(lambda: waiting)
        wall.offset = -600
        await until(reading.done, 15)
    assert reading.result() == "backend_unavailable"


async def test_a_trade_made_after_the_step_is_first_in_recent_trades(rig, gateway):
    rig.platform.fill("buy", 1)
    rig.platform.clock = lambda: time.time() - 600
    rig.platform.fill("buy", 2)
    read = await gateway.read(gateway.new_deadline())
    assert [trade.quantity for trade in read.snapshot.recent_trades] == [2, 1]
