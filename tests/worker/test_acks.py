from schemas.events import EventMark
from schemas.times import UtcTime
from tests.harness.samples import NOW, snapshot
from worker.acks import Delivery, UnacknowledgedEvents


def delivery(account_id, seq, attempt=1):
    return Delivery(account_id, EventMark(seq, UtcTime.at(NOW + seq)), f"ack.{account_id}.{seq}.{attempt}")


def covering(seq):
    return snapshot(event=delivery("a", seq).event).freshness


def test_of_a_burst_each_account_s_newest_is_held_and_only_older_ones_are_acknowledged():
    events = UnacknowledgedEvents()
    burst = [delivery("a", 1), delivery("a", 3), delivery("b", 4), delivery("a", 2), delivery("a", 3)]
    assert [events.hold(each) for each in burst] == [None, delivery("a", 1), None, delivery("a", 2), None]


def test_a_later_event_replaces_the_held_one_even_if_the_server_s_clock_was_set_back():
    events = UnacknowledgedEvents()
    events.hold(delivery("a", 1))
    assert events.hold(Delivery("a", EventMark(2, UtcTime.at(NOW - 600)), "ack")) == delivery("a", 1)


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
    assert events.newest("a") == delivery("a", 3)
    events.forget(delivery("a", 3, attempt=2))
    assert events.newest("a") is None
