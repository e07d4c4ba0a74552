"""The two clocks.

The wall clock can be set back or forward at any moment. So waits, deadlines and backoff use the monotonic clock, and
wall time is only for what is compared between processes.
"""

import time
from typing import NamedTuple

from schemas.times import CLOCK_SKEW, Clock


class Now(NamedTuple):
    """One moment, by both clocks."""

    wall: float
    monotonic: float

    def wall_of(self, monotonic: float) -> float:
        """Another moment by the wall clock as it is set now, even if it was set differently then."""
        return self.wall + (monotonic - self.monotonic)

    def monotonic_of(self, wall: float) -> float:
        return self.monotonic + (wall - self.wall)

    def wall_stepped_since(self, earlier: "Now") -> bool:
        """Whether the wall clock was set, or the machine slept, which stops only the monotonic clock."""
        return abs(self.wall_of(earlier.monotonic) - earlier.wall) > CLOCK_SKEW


class Clocks(NamedTuple):
    """Both clocks, so that a test or the simulation can replace either."""

    wall: Clock = time.time
    monotonic: Clock = time.monotonic

    def now(self) -> Now:
        return Now(self.wall(), self.monotonic())

    def age(self, moment: Now) -> float:
        """The seconds since `moment`, by whichever clock says more.

        So neither setting the wall clock back nor a laptop's sleep makes anything seem younger than it is.
        """
        return max(self.wall() - moment.wall, self.monotonic() - moment.monotonic)
