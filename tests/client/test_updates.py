"""What a watch makes of the snapshots that it is given, with both clocks injected."""

from datetime import UTC, datetime

import pytest

from foliocast_client._freshness import Now, warm_request
from foliocast_client._updates import MAX_WAITING, UpdateQueue
from schemas.events import EventMark
from schemas.times import UtcTime
from tests.harness.client import as_received
from tests.harness.samples import NOW, pending, snapshot


def now(wall, monotonic=None):
    return Now(datetime.fromtimestamp(NOW + wall, UTC), wall if monotonic is None else monotonic)


def built(at, event=None, **options):
    mark = None if event is None else EventMark(1, UtcTime.at(NOW + event))
    return as_received(snapshot(at=NOW + at, event=mark, **options))


def taken(queue, moment):
    return list(iter(lambda: queue.take(moment), None))


@pytest.mark.parametrize(
    ("earlier", "candidate", "is_news"),
    [
        pytest.param([built(1, event=0)], built(1, event=0), False, id="a repeat"),
        pytest.param([built(1, event=0)], built(2, event=0), True, id="kept warm"),
        pytest.param([built(1, event=0)], built(2), True, id="rebuilt after a wipe"),
        pytest.param([built(4, event=3)], built(2, event=1), False, id="a restored backup"),
        pytest.param([built(4)], built(2, event=1), False, id="a backup from before a wipe"),
        pytest.param([built(2, event=1)], built(1.8, event=1.7), True, id="a new event from a slower clock"),
        pytest.param([built(2)], built(1.8, event=1.7), True, id="a first event from a slower clock"),
        pytest.param([built(2, event=1), built(1.8, event=1.7)], built(2, event=1), False, id="the faster one again"),
        pytest.param([built(600, event=599)], built(4, event=3), True, id="the clock was set back"),
        pytest.param([built(600, event=599)], built(-60), False, id="and an old one comes"),
    ],
)
def test_only_a_newer_snapshot_is_news(earlier, candidate, is_news):
    queue = UpdateQueue()
    assert all(queue.put(each, now(5)) for each in earlier)
    assert queue.put(candidate, now(5)) is is_news


def test_a_snapshot_is_said_to_go_stale_once():
    queue = UpdateQueue()
    queue.put(built(0), now(0))
    assert not queue.take(now(0)).stale
    assert queue.take_gone_stale(now(9.9)) == []
    [notice] = queue.take_gone_stale(now(10.1))
    assert notice.stale
    assert notice.previous is notice.snapshot
    assert queue.take_gone_stale(now(11)) == []


@pytest.mark.parametrize("later", [now(-600, monotonic=11), now(3600, monotonic=1)], ids=["set back", "asleep"])
def test_either_clock_makes_a_snapshot_stale(later):
    queue = UpdateQueue()
    queue.put(built(0), now(0))
    queue.take(now(0))
    assert len(queue.take_gone_stale(later)) == 1


@pytest.mark.parametrize("at", [-60, 60], ids=["old", "from the future"])
def test_a_snapshot_that_comes_stale_says_so_at_once_and_not_again(at):
    queue = UpdateQueue()
    queue.put(built(at), now(0))
    assert queue.take(now(0)).stale
    assert queue.take_gone_stale(now(100)) == []


def test_a_snapshot_with_a_successor_waiting_is_not_said_to_be_stale():
    queue = UpdateQueue()
    queue.put(built(0), now(0))
    queue.take(now(0))
    queue.put(built(8), now(8))
    assert queue.take_gone_stale(now(11)) == []


def test_a_slow_reader_skips_the_snapshots_that_went_stale_while_they_waited():
    queue = UpdateQueue()
    for at in range(4):
        queue.put(built(at, cash=at), now(at))
    first, second = taken(queue, now(11.5))
    assert first.snapshot.account.balance == 2
    assert first.previous is None
    assert second.previous is first.snapshot


def test_only_so_many_snapshots_wait_and_the_newest_is_among_them():
    queue = UpdateQueue()
    for number in range(500):
        queue.put(built(number / 1000, cash=number), now(1))
    updates = taken(queue, now(1))
    assert len(updates) == MAX_WAITING
    assert updates[-1].snapshot.account.balance == 499


def test_a_busy_account_does_not_hold_up_another():
    queue = UpdateQueue()
    for at, account_id in enumerate("aaab"):
        queue.put(built(at, account_id=account_id), now(at))
    assert [update.snapshot.account.account_id for update in taken(queue, now(4))] == list("abaa")


@pytest.mark.parametrize(("took", "lead"), [(0.05, 2), (1.5, 3), (9, 5)])
def test_the_next_snapshot_is_asked_for_early_enough_for_the_backend(took, lead):
    request = warm_request(built(0), took)
    assert request.lead == lead
    assert request.max_age < 10 - lead


def test_a_snapshot_that_ends_with_a_plan_is_not_replaced_before_that():
    assert warm_request(built(0, pending=[pending("plan", NOW + 3)]), 0.05).lead == 0
