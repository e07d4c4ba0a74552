import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.leases import Lease
from worker.rebuild.budget import RateBudget, after_any_clock_step

NOW = 1_779_804_873.0


def greedy(budget, turns):
    """When each rebuild runs, if each takes the budget as soon as it may."""
    lease, now, spent = Lease(), NOW, []
    for pause, for_reader in turns:
        now += pause
        now += budget.wait(lease, now, for_reader=for_reader)
        assert budget.wait(lease, now, for_reader=for_reader) == 0
        lease = budget.spend(lease, now)
        spent.append((now, for_reader))
    return spent


@given(
    st.integers(10, 45) | st.integers(45, 400),
    st.integers(3, 5),
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 0, 1, 30]), st.booleans()), min_size=60, max_size=150),
)
def test_no_minute_holds_more_than_its_share(limit, cost, turns):
    spent = greedy(RateBudget(limit, cost), turns)
    for start, _ in spent:
        minute = [for_reader for at, for_reader in spent if start <= at <= start + 60]
        assert cost * len(minute) <= 0.8 * limit
        assert cost * minute.count(False) <= 0.5 * limit


def test_at_the_default_limit_endless_events_rebuild_often_enough_to_keep_warm():
    times = [at for at, _ in greedy(RateBudget(120, 5), [(0, False)] * 40)]
    assert max(later - earlier for earlier, later in zip(times, times[1:], strict=False)) < 8  # noqa: RUF007


def test_a_reader_does_not_wait_behind_endless_events():
    *_, (background, _), (read, _) = greedy(RateBudget(120, 5), [(0, False)] * 40 + [(0, True)])
    assert read == background


def test_a_clock_that_was_set_back_does_not_lengthen_the_wait():
    budget = RateBudget(120, 5)
    lease = Lease()
    while not budget.wait(lease, NOW, for_reader=True):
        lease = budget.spend(lease, NOW)
    wait = budget.wait(lease, NOW, for_reader=True)
    for step in 30, 3600:
        moved = after_any_clock_step(lease, NOW - step)
        assert budget.wait(moved, NOW - step, for_reader=True) == pytest.approx(wait)


def test_readers_may_spend_most_of_the_minute_at_once_and_the_rest_is_spread_over_it():
    times = [at - NOW for at, _ in greedy(RateBudget(120, 5), [(0, True)] * 80)]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert times.count(0) == 15
    assert max(gaps) < 16
    assert max(gaps[-20:]) < 5.5


def test_after_a_worker_of_the_first_release_has_spent_its_burst_there_is_no_second_one():
    released = Lease(counted_at=NOW, used=30, used_background=15)
    assert RateBudget(120, 5).wait(released, NOW, for_reader=True) == pytest.approx(3.15, abs=0.01)
