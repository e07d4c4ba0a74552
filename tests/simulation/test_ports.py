"""mypy holds the simulated store to the real one's signatures. These tests hold it to the same behaviour."""

import contextlib
import time
from random import Random

import pytest

from schemas.errors import NatsUnavailable
from schemas.events import account_changed
from schemas.leases import CheckedCredentials, Handover, Handovers, Lease
from schemas.refresh import NoReply, NotReady, RefreshRequest
from schemas.times import UtcTime
from tests.harness.samples import NOW, snapshot
from tests.simulation.checker import Record
from tests.simulation.ports import store_for
from tests.simulation.world import Host, Nats

pytestmark = pytest.mark.nats


@pytest.fixture(params=["real", "simulated"])
async def either(request, store):
    if request.param == "real":
        yield store
        return
    nats = Nats(Record(ttl=10, limit=0, skew=0, stale_limit=0), Random(1), latency=0.001)
    yield store_for(nats, Host("worker", Random(1), time.time))
    for task in nats.tasks:
        task.cancel()


async def test_each_event_becomes_the_last(either):
    assert await either.last_event("a") is None
    for seq in 1, 2:
        await either.publish(account_changed("a", "test", source="test", time=UtcTime.at(NOW)))
        assert (await either.last_event("a")).seq == seq


async def test_a_watch_gives_the_stored_snapshot_and_then_each_write_that_wins(either):
    assert await either.write(snapshot(1), 0)
    async with contextlib.aclosing(either.watch("a")) as snapshots:
        assert await anext(snapshots) == snapshot(1)
        assert not await either.write(snapshot(2), 0)
        assert await either.write(snapshot(3), (await either.read("a")).revision)
        assert await anext(snapshots) == snapshot(3)


async def test_a_lease_is_replaced_only_at_its_revision(either):
    assert await either.write_lease("a", Lease(holder="first"), 0)
    assert not await either.write_lease("a", Lease(holder="second"), 0)
    assert (await either.read_lease("a")).value == Lease(holder="first")


async def test_a_watch_of_the_handovers_sees_each_write_that_wins(either):
    first, second = (Handovers((Handover("worker", number, "a"),)) for number in (1, 2))
    assert await either.write_handovers(first, 0)
    async with contextlib.aclosing(either.watch_handovers()) as versions:
        assert await anext(versions) == first
        assert not await either.write_handovers(second, 0)
        assert await either.write_handovers(second, (await either.read_handovers()).revision)
        assert await anext(versions) == second


async def test_the_last_check_of_credentials_is_kept(either):
    assert await either.read_checked_credentials("token") is None
    for checked_at in 1, 2:
        await either.write_checked_credentials("token", CheckedCredentials("a", checked_at))
    assert await either.read_checked_credentials("token") == CheckedCredentials("a", 2)


async def test_a_refresh_without_a_worker_fails(either):
    with pytest.raises(NatsUnavailable):
        await either.refresh("a", RefreshRequest(), 5)


@pytest.mark.parametrize(
    ("body", "result"), [(NotReady.WORKING.value, NotReady.WORKING), (b"{junk", NoReply.UNREADABLE)]
)
async def test_a_refresh_gives_the_worker_s_reply(either, body, result):
    await either.serve_refresh("a", lambda request, reply_to: either.reply(reply_to, body))
    assert await either.refresh("a", RefreshRequest(), 5) is result


async def test_a_refresh_to_a_silent_worker_times_out(either):
    async def stay_silent(request, reply_to):
        pass

    await either.serve_refresh("a", stay_silent)
    assert await either.refresh("a", RefreshRequest(), 0.05) is NoReply.TIMED_OUT
