"""Workers that are not alike: one lacks an account, or cannot reach the backend."""

import pytest

from foliocast.process import serving
from schemas.errors import NatsUnavailable
from snapshot_store import NatsStore
from tests.harness.agent import held
from tests.harness.platform import reply
from tests.harness.waiting import until


async def test_no_event_is_lost_to_a_worker_that_lacks_the_account(rig):
    rig.platform.open_account("other", "other-token")
    await rig.worker()
    await rig.worker(TRADING_TOKEN="other-token")
    await rig.settled()
    for shares in range(1, 13):
        rig.platform.fill()
        await rig.announce()
        await rig.shows(shares)
    await rig.acknowledged()


async def test_a_handover_that_failed_is_tried_again_also_while_many_events_are_held(rig, monkeypatch):
    monkeypatch.setattr("worker.acks.MOST_REDELIVERED", 0)
    monkeypatch.setattr("worker.app.EXTEND_EVENTS_EVERY", 0.2)
    await rig.worker()
    await rig.settled()
    write = NatsStore.write_handovers

    async def fail_once(*_):
        monkeypatch.setattr(NatsStore, "write_handovers", write)
        raise NatsUnavailable("The bucket did not answer.")

    monkeypatch.setattr(NatsStore, "write_handovers", fail_once)
    await rig.nats.publish("foliocast.trades.stranger")
    await until(lambda: NatsStore.write_handovers is write)
    await rig.acknowledged()


@pytest.fixture(params=[503, 401])
async def one_broken_worker(request, rig):
    """Two workers. The path from one of them to the backend works at first, and then answers only with an error."""
    broken = False

    async def path(scope, receive, send):
        await (reply({}, request.param) if broken else rig.platform)(scope, receive, send)

    listener = serving.listen("127.0.0.1", 0)
    async with serving.serving(path, listener):
        await rig.worker(CACHE_TTL_PORTFOLIO=0)
        await rig.worker(CACHE_TTL_PORTFOLIO=0, TRADING_API_URL=serving.origin(listener))
        await rig.settled()
        broken = True
        yield rig


async def test_a_healthy_worker_serves_the_reads_of_one_that_cannot_reach_the_backend(one_broken_worker):
    rig = one_broken_worker
    async with rig.agent() as agent:
        for shares in range(1, 11):
            rig.platform.fill()
            answer = await agent.status()
            assert held(answer) == shares
            assert answer["freshness"]["source"] == "snapshot"
    for _ in range(8):
        assert "error" not in await rig.refresh()


async def test_events_of_unknown_accounts_cannot_use_up_the_consumer_s_limit(rig):
    with rig.platform.answering(reply({}, 401)):  # so the worker never learns which account is its own
        await rig.worker_process()
        for number in range(2500):
            await rig.nats.publish(f"foliocast.trades.stranger-{number}")
        await rig.announce("last")
        await rig.acknowledged(timeout=60)
    await rig.settled()
