import asyncio
import itertools
import time
from datetime import datetime
from decimal import Decimal

import nats.errors
import pytest

from paper_backend import recorded_trades
from schemas.instruments import Instrument
from schemas.names import Names
from schemas.rules.holdings import Ticket
from snapshot_store import NatsOptions
from tests.harness.agent import held
from tests.harness.waiting import until
from worker.subscriber import Subscriber


@pytest.fixture
async def working(rig):
    await rig.worker()
    await rig.settled()
    rig.platform.requests.clear()
    return rig


@pytest.mark.parametrize(("body", "headers"), [(b"", None), (b"\xff{junk", {"content-type": "application/json"})])
async def test_any_message_on_the_subject_reaches_a_plain_kv_watch(working, body, headers):
    seen = await working.watch()
    working.platform.fill("buy", 10)
    await working.nats.publish("foliocast.trades.paper-001", body, headers=headers)
    await until(lambda: seen and held(seen[-1]) == 10)
    assert seen[-1]["freshness"]["event_seq"] == 1
    assert seen[-1]["freshness"]["verified"] is True
    assert len(working.platform.requests) == 5


async def test_events_during_a_rebuild_cause_exactly_one_more(working):
    with working.platform.holding("/history") as waiting:
        await working.announce()
        await until(lambda: waiting)
        for _ in range(50):
            await working.announce()
    await working.acknowledged()
    assert (await working.stored())["freshness"]["event_seq"] == 51
    assert working.platform.rebuilds == 2


@pytest.mark.nats
async def test_only_the_newest_event_stays_unacknowledged_until_it_is_covered(working):
    async def unacknowledged():
        info = await working.nats.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
        return info.num_pending == 0 and info.num_ack_pending == 1

    with working.platform.holding("/history"):
        for _ in range(20):
            await working.announce()
        await until(unacknowledged)
    await working.acknowledged()


async def test_another_account_s_event_is_acknowledged_and_nobody_answers_for_it(working):
    await working.announce("stranger")
    await working.acknowledged()
    with pytest.raises(nats.errors.NoRespondersError):
        await working.refresh(account_id="stranger")
    assert working.platform.requests == []


async def test_a_refresh_is_answered_from_the_bucket_unless_it_asks_for_younger(working):
    assert await working.refresh() == await working.stored()
    assert working.platform.requests == []
    working.platform.fill("buy", 3)
    assert held(await working.refresh(b'{"max_age_s": 0}')) == 3


@pytest.mark.parametrize("body", [b"now", b'{"max_age_s": -1}', b'{"max_age_s": true}', b"[]"])
async def test_a_malformed_refresh_is_refused(working, body):
    assert (await working.refresh(body))["error"]["code"] == "invalid_request"


async def test_endless_events_do_not_starve_a_refresh(working):
    async def announce_during_the_calls(request):
        await working.announce()

    with working.platform.hooked(announce_during_the_calls, "/history"):
        needed = (await working.announce()).seq
        assert (await working.refresh())["freshness"]["event_seq"] >= needed


async def test_a_refresh_without_a_reply_subject_keeps_the_account_warm(rig):
    await rig.worker(CACHE_TTL_PORTFOLIO=0.3, FOLIOCAST_KEEP_WARM=60)
    await rig.settled()
    seen = await rig.watch()
    await rig.nats.publish("foliocast.refresh.paper-001")
    await until(lambda: len(seen) >= 4)
    assert {snapshot["freshness"]["event_seq"] for snapshot in seen} == {0}


async def test_a_plan_leaves_the_bucket_at_its_expiry_with_no_event_and_no_read(working):
    with working.platform.holding() as waiting:
        seen = await working.watch()
        await working.announce()
        await until(lambda: len(waiting) == 5)
        ticket = Ticket("t", Instrument("SPY"), "buy", Decimal(1), Decimal(100))
        plan = recorded_trades.plan(working.platform.ledger(), ticket, time.time(), time.time() + 1.5)
    await until(lambda: len(seen) == 3)
    assert [len(snapshot["pending_trades"]) for snapshot in seen] == [0, 1, 0]
    assert datetime.fromisoformat(seen[1]["freshness"]["fresh_until"]) == plan.expires_at


async def test_sigterm_finishes_the_rebuild_in_flight_and_exits_0(rig):
    worker = await rig.worker_process()
    await rig.settled()
    rig.platform.fill("buy", 2)
    with rig.platform.holding("/history") as waiting:
        await rig.announce()
        await until(lambda: waiting)
        stopping = asyncio.create_task(worker.terminate())
        await until(lambda: "The worker is stopping" in worker.log)  # only then does the backend answer
    assert await stopping == 0
    assert held(await rig.stored()) == 2
    assert "Traceback" not in worker.log


async def test_a_backlog_of_10_000_events_costs_at_most_two_rebuilds(rig):
    worker = await rig.worker_process()
    await rig.settled()
    worker.freeze()
    for _ in range(9_999):
        await rig.nats.publish("foliocast.trades.paper-001")
    await rig.announce()
    rig.platform.requests.clear()
    worker.thaw()
    await rig.acknowledged(timeout=90)
    assert (await rig.stored())["freshness"]["event_seq"] == 10_000
    assert 1 <= rig.platform.rebuilds <= 2


@pytest.mark.nats
async def test_a_subscriber_stops_at_whatever_step_of_its_start_it_is_cancelled(server):
    options = NatsOptions(urls=(server.url,), names=Names("foliocast"))
    for turns in itertools.count():
        subscriber = Subscriber(options, "subject", "queue", on_message=None)
        running = asyncio.create_task(subscriber.run())
        for _ in range(turns):
            await asyncio.sleep(0)
        had_started = subscriber.subscribed.is_set()
        running.cancel()
        await asyncio.wait([running], timeout=20)
        assert running.cancelled(), f"after {turns} turns of the loop"
        if had_started:
            break
