"""Many reads in a short time."""

import asyncio
import json

import pytest

from snapshot_store.consumer import ACK_WAIT
from tests.harness.agent import held
from tests.harness.waiting import until


async def test_9000_refresh_requests_at_once_are_all_answered(rig):
    for number in range(20):
        rig.platform.fill(symbol=f"S{number}")
    worker = await rig.worker_process(FOLIOCAST_TIMEOUT=60)
    await rig.settled()
    replies = []

    async def collect(message):
        replies.append(message.data[:17])

    await rig.nats.subscribe("replies", cb=collect)
    worker.freeze()
    for _ in range(9000):
        await rig.nats.publish("foliocast.refresh.paper-001", json.dumps({"max_age_s": 0}).encode(), reply="replies")
    await rig.nats.flush()
    worker.thaw()
    await until(lambda: len(replies) == 9000, 60)
    assert set(replies) == {b'{"schema_version"'}
    assert "NATS" not in worker.log


async def test_a_read_before_each_of_ten_quick_trades_never_waits_for_the_budget(rig):
    async def delay(request):
        await asyncio.sleep(0.05)  # the backend's distance

    replies = await rig.nats.subscribe("foliocast.inbox.gateway.>")
    with rig.platform.hooked(delay):
        await rig.worker(FOLIOCAST_RATE_LIMIT=120)
        async with rig.agent() as agent:
            for shares in range(10):
                assert held(await agent.reads_from("snapshot")) == shares
                await agent.trade()
    bodies = [(await replies.next_msg()).data for _ in range(replies.pending_msgs)]
    assert any(body.startswith(b'{"schema_version"') for body in bodies)
    assert not [body for body in bodies if b'"paced"' in body]


async def test_the_paper_backend_tells_the_worker_that_it_has_no_limit(rig):
    await rig.worker(FOLIOCAST_RATE_LIMIT="")
    for _ in range(30):
        assert "error" not in await rig.refresh(b'{"max_age_s": 0}')
    times = [request.at for request in rig.platform.requests]
    assert max(sum(start <= at <= start + 60 for at in times) for start in times) > 120


@pytest.mark.nats
async def test_a_worker_that_holds_many_events_does_not_get_them_again(rig, monkeypatch):
    monkeypatch.setattr("worker.acks.MOST_REDELIVERED", 0)
    monkeypatch.setattr("worker.app.EXTEND_EVENTS_EVERY", 0.2)
    await rig.worker(FOLIOCAST_TIMEOUT=60)
    await rig.settled()
    replies = await rig.nats.subscribe("$JS.ACK.>")
    with rig.platform.holding():
        await rig.announce()
        await until(lambda: replies.pending_msgs * 0.2 > ACK_WAIT + 1)
        consumer = await rig.nats.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
        assert (consumer.num_ack_pending, consumer.delivered.consumer_seq) == (1, 1)
    await rig.acknowledged()
