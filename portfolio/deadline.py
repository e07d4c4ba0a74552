"""The time that one call has."""

import time
from dataclasses import dataclass, replace
from typing import Self

from schemas.times import Clock


@dataclass(frozen=True, slots=True)
class Deadline:
    """When a call began, and when its answer must be on its way. Both are by `clock`, which is monotonic."""

    began: float
    at: float
    clock: Clock

    @classmethod
    def after(cls, timeout: float, clock: Clock = time.monotonic) -> Self:
        """For a call that begins now. A little of `timeout` is kept back, for encoding and sending the answer."""
        now = clock()
        return cls(now, now + timeout - min(0.25, timeout / 10), clock)

    def halved(self) -> Self:
        """For a step that must leave half of the remaining time to the next."""
        return replace(self, at=self.at - max(0, self.left()) / 2)

    def within(self, seconds: float) -> Self:
        return replace(self, at=min(self.at, self.clock() + seconds))

    def from_now(self) -> Self:
        """For a read that must show all that has happened up to now, and not only up to when the call began."""
        return replace(self, began=self.clock())

    def left(self) -> float:
        """The seconds that remain, which are negative once the deadline has passed."""
        return self.at - self.clock()
