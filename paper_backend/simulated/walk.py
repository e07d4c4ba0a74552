"""A random walk that can be read at any second, and bounded over any window, without taking its steps one by one.

It is the sum of three curves, each drawn straight between the points of a table. The slow curve has a point every 18
hours. The middle curve has 256 points between two of those, and is 0 at both, so it adds detail without moving them.
The fast curve does the same for the middle one, with a point every second. The tables repeat, but at different times.
"""

import math
from functools import cache
from itertools import accumulate
from random import Random

from paper_backend.simulated.model import Range
from schemas.rules.option_model import DAY_SECONDS, YEAR_SECONDS

_DETAIL = 256
_SLOW_STEP = _DETAIL * _DETAIL
# Both are prime, so that the sum of the curves does not repeat when one of them does.
_BRIDGES = 127
_SLOW_POINTS = 16_381
_BRIDGE_POINTS = _BRIDGES * _DETAIL
_REVERSION_SECONDS = YEAR_SECONDS / 2
"""The walk is drawn back towards 0 over about this time, so that prices stay plausible for ever."""
_AVERAGE_SECONDS = 45 * DAY_SECONDS
_LONGEST_SLICE = 512
"""A window with more points than this is bounded by the extremes of the whole table."""


class Curve:
    """Straight lines through points that are `step` seconds apart, repeated for ever."""

    def __init__(self, points: list[float], step: int) -> None:
        self.step = step
        self.count = len(points)
        self.points = points + points[: _LONGEST_SLICE + 1]  # so that no slice has to wrap around
        self._extremes = min(points), max(points)

    def at(self, second: int) -> float:
        index = second // self.step % self.count
        before = self.points[index]
        return before + (self.points[index + 1] - before) * (second % self.step / self.step)

    def range(self, start: int, end: int) -> Range:
        passed = end // self.step - start // self.step
        if passed > _LONGEST_SLICE:
            return self._extremes
        first = start // self.step % self.count + 1
        values = self.points[first : first + passed]
        values += (self.at(start), self.at(end))
        return min(values), max(values)


class RandomWalk:
    """A walk with a yearly volatility of 1. Read at times that are far apart, it serves as many unrelated walks."""

    def __init__(self, seed: int) -> None:
        random = Random(seed)
        bridges = [point for _ in range(_BRIDGES) for point in _bridge(random)]
        slow = _reverting_points(random)
        self._fast = _curve(bridges, 1)
        self._middle = _curve(bridges, _DETAIL)
        self._slow = _curve(slow, _SLOW_STEP)
        self.average = _curve(_decaying_sums(slow, _AVERAGE_SECONDS, _SLOW_STEP / _AVERAGE_SECONDS), _SLOW_STEP)
        """The walk's moving average over the last weeks."""

    def at(self, second: int) -> float:
        """The sum of each curve's `at`, written out because a read of a large account calls it for every stock."""
        middle = self._middle.points
        slow = self._slow.points
        i = second // _DETAIL % _BRIDGE_POINTS
        j = second // _SLOW_STEP % _SLOW_POINTS
        return (
            self._fast.points[second % _BRIDGE_POINTS]
            + (middle[i] + (middle[i + 1] - middle[i]) * (second % _DETAIL / _DETAIL))
            + (slow[j] + (slow[j + 1] - slow[j]) * (second % _SLOW_STEP / _SLOW_STEP))
        )

    def range(self, start: int, end: int) -> Range:
        fast = self._fast.range(start, end)
        middle = self._middle.range(start, end)
        slow = self._slow.range(start, end)
        return fast[0] + middle[0] + slow[0], fast[1] + middle[1] + slow[1]


@cache
def shared_walk() -> RandomWalk:
    """Built at its first use, which takes some tens of milliseconds."""
    return RandomWalk(seed=2)


def _curve(points: list[float], step: int) -> Curve:
    """`points` is a walk whose steps have a variance of 1."""
    scale = math.sqrt(step / YEAR_SECONDS)
    return Curve([scale * point for point in points], step)


def _steps(random: Random, count: int) -> list[float]:
    """Nearly normal, with a variance of 1. Of `Random`'s methods, only `random` is the same in every Python version."""
    draw = random.random
    return [2 * (draw() + draw() + draw()) - 3 for _ in range(count)]


def _bridge(random: Random) -> list[float]:
    """A walk that starts at 0, and would be at 0 again one step after its last point."""
    points = list(accumulate(_steps(random, _DETAIL), initial=0.0))
    end = points.pop()
    return [point - end * index / _DETAIL for index, point in enumerate(points)]


def _reverting_points(random: Random) -> list[float]:
    return _decaying_sums(_steps(random, _SLOW_POINTS), _REVERSION_SECONDS, 1)


def _decaying_sums(values: list[float], memory_seconds: float, weight: float) -> list[float]:
    """Running sums that forget. They go round the table twice, so that the last one leads on to the first."""
    kept = 1 - _SLOW_STEP / memory_seconds
    sums = accumulate(values + values, lambda total, value: kept * total + weight * value)
    return list(sums)[len(values) :]
