import math

import pytest

from worker.scheduler import Scheduler


@pytest.fixture
def scheduler(clock):
    return Scheduler(clock, slots=2, slot_time=1)


def test_adds_before_a_take_are_one(scheduler):
    for _ in range(3):
        scheduler.add("a")
    assert [scheduler.take(), scheduler.take()] == ["a", None]
    scheduler.done("a")
    assert scheduler.take() is None
    assert scheduler.next_wake() == math.inf


def test_adds_during_a_run_cause_exactly_one_more_after_it(scheduler):
    scheduler.add("a")
    scheduler.take()
    scheduler.add("a")
    scheduler.add("a", urgent=True)
    assert scheduler.take() is None
    scheduler.done("a")
    assert scheduler.take() == "a"
    scheduler.done("a")
    assert scheduler.take() is None


def test_the_earliest_due_time_holds(scheduler, clock):
    for delay in 8, 3, 5:
        scheduler.add("a", clock.now + delay)
    assert scheduler.take() is None
    assert scheduler.next_wake() == clock.now + 3
    clock.now += 3
    assert scheduler.take() == "a"
    scheduler.done("a", clock.now + 60)
    assert scheduler.next_wake() == clock.now + 60


def test_an_add_during_a_run_beats_the_later_time_that_the_run_returns(scheduler, clock):
    scheduler.add("a")
    scheduler.take()
    scheduler.add("a")
    scheduler.done("a", clock.now + 8)
    assert scheduler.take() == "a"


def test_a_reader_goes_before_accounts_that_fell_due_earlier(scheduler, clock):
    scheduler.add("late", clock.now - 1)
    scheduler.add("later", clock.now - 2)
    scheduler.add("read", urgent=True)
    assert [scheduler.take(), scheduler.take()] == ["read", "later"]


def test_accounts_that_hang_give_up_their_slots(scheduler, clock):
    for account in "abc":
        scheduler.add(account)
    assert [scheduler.take(), scheduler.take(), scheduler.take()] == ["a", "b", None]
    assert scheduler.next_wake() == clock.now + 1
    scheduler.free_slow_slots()
    assert scheduler.take() is None
    clock.now += 1
    scheduler.free_slow_slots()
    assert scheduler.take() == "c"


def test_timers_that_were_overtaken_do_not_pile_up(scheduler, clock):
    scheduler.add("sooner", clock.now + 3600)
    for _ in range(1000):
        scheduler.add("a")
        assert scheduler.take() == "a"
        scheduler.done("a", clock.now + 86_400)
    assert len(scheduler._timers) < 100
