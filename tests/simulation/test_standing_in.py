"""An account that is traded faster than its budget allows rebuilds, while one of its two workers is cut off."""

import asyncio
import math
from itertools import pairwise

import pytest

from schemas.times import CLOCK_SKEW
from tests.simulation.loop import VirtualLoop, now
from tests.simulation.scenario import Scenario

TURN = 7.75
"""At a limit of 120, the seconds between two rebuilds that no reader waits for."""


async def times_of_writes(scenario, seconds_ahead):
    scenario.record.limit, scenario.record.skew = 120, 0
    scenario.start_worker(seconds_ahead)
    scenario.start_worker()
    for second in range(240):
        await asyncio.sleep(1)
        scenario.broker.trade("A", 1, 10, 0)
        scenario.nats.publish(len(scenario.broker.trades))
        if second == 40:
            next(iter(scenario.workers)).cut_off_until = math.inf
    times = [*(at for at, _ in scenario.record.writes), now()]
    await scenario.end()
    return times


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("its_clock_ahead", [-CLOCK_SKEW, 0, CLOCK_SKEW])
def test_a_worker_that_cannot_reach_the_backend_never_wastes_two_turns_in_a_row(seed, its_clock_ahead):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        times = runner.run(times_of_writes(Scenario(seed), its_clock_ahead))
    longest = max(later - earlier for earlier, later in pairwise(times))
    assert longest < 2.5 * TURN
