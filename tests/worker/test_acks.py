import asyncio
from random import Random
from types import SimpleNamespace

from schemas.events import EventMark
from schemas.times import UtcTime
from tests.harness.samples import NOW, snapshot
from tests.harness.waiting import until
from worker import AccountConfig, WorkerOptions
from worker.acks import Delivery, UnacknowledgedEvents
from worker.engine import Engine


def delivery(account_id, seq, attempt=1):
    return Delivery(account_id, EventMark(seq, UtcTime.at(NOW + seq)), f"ack.{account_id}.{seq}.{attempt}")


def covering(seq):
    return snapshot(event=delivery("a", seq).event).freshness


async def acknowledged_of(deliveries, clock):
    acknowledged = []

    async def reply(subject):
        acknowledged.append(subject)

    engine = Engine(SimpleNamespace(reply=reply), WorkerOptions(), clock, Random(1))
    silent_backend = SimpleNamespace(identify=asyncio.Event().wait)  # until it answers, any account may be ours
    adding = asyncio.create_task(engine.add_account(AccountConfig(silent_backend, 0, "silent")))
    await until(lambda: engine.failing_accounts)
    for each in deliveries:
        await engine.on_event(each)
    adding.cancel()
    return acknowledged


async def test_of_a_burst_each_account_s_newest_is_held_and_only_older_ones_are_acknowledged(clock):
    burst = [delivery("a", 1), delivery("a", 3), delivery("b", 4), delivery("a", 2), delivery("a", 3)]
    assert await acknowledged_of(burst, clock) == ["ack.a.1.1", "ack.a.2.1"]


def test_each_account_s_newest_delivery_is_released_once():
    events = UnacknowledgedEvents()
    for held in delivery("a", 1), delivery("a", 3), delivery("b", 4), delivery("a", 3, attempt=2):
        events.hold(held)
    assert events.release("a", covering(4)) == delivery("a", 3, attempt=2)
    assert events.release("b", covering(4)) == delivery("b", 4)
    assert events.release("a", covering(4)) is None


def test_an_event_is_held_until_a_snapshot_covers_it():
    events = UnacknowledgedEvents()
    events.hold(delivery("a", 3))
    assert events.release("a", None) is None
    assert events.release("a", covering(2)) is None
    assert events.release("a", covering(3)) == delivery("a", 3)


def test_acknowledging_an_older_event_does_not_forget_the_newest():
    events = UnacknowledgedEvents()
    events.hold(delivery("a", 3))
    events.forget(delivery("a", 2))
    assert events.has_newer(delivery("a", 2))
    events.forget(delivery("a", 3, attempt=2))
    assert not events.has_newer(delivery("a", 2))


async def test_events_of_unknown_accounts_cannot_use_up_the_consumer_s_limit(clock):
    acknowledged = await acknowledged_of([delivery(f"stranger-{number}", 1) for number in range(2500)], clock)
    assert len(acknowledged) == 2000
