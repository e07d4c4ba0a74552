"""The time that one call has."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Deadline:
    """When a call began, and when its answer must be on its way. Both are seconds since the epoch."""

    began: float
    at: float

    @classmethod
    def starting(cls, now: float, timeout: float) -> Self:
        """A little of `timeout` is kept back, for encoding and sending the answer."""
        return cls(now, now + timeout - min(0.25, timeout / 10))

    def left(self, now: float) -> float:
        """The seconds that remain, which are negative once the deadline has passed."""
        return self.at - now
