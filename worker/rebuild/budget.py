"""The rate budget: how many backend calls an account's rebuilds may make, as pure rules over the shared `Lease`.

There are two token buckets. Each one's burst plus a minute's refill stays under its share of the rate limit, so no
60 seconds can hold more. Every rebuild draws on both, but only a background rebuild, which no reader waits for, is
held back by the smaller. It must also leave room for a reader's rebuild in the larger.
"""

from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from schemas.leases import Lease
from schemas.times import CLOCK_SKEW

SHARE = 0.8
"""Of the backend's limit, for all rebuilds. The rest stays free for trades."""
BACKGROUND_SHARE = 0.5
WINDOW = 60 + 2 * CLOCK_SKEW
"""The backend's minute, as long as it can seem to workers whose clocks differ."""
ROUNDING = 1e-3
"""An excess of less than this many calls is only the rounding of floats."""


@dataclass(frozen=True, slots=True)
class _TokenBucket:
    """Counts in calls that are used and not yet earned back, so a new account starts at 0."""

    burst: float
    per_second: float

    @classmethod
    def of(cls, calls_a_minute: float, cost: int, *, burst_share: float) -> Self:
        burst = calls_a_minute * burst_share
        if burst > cost:
            # One rebuild's worth is kept back, for calls that were granted earlier and are sent late.
            return cls(burst, (calls_a_minute - cost - burst) / WINDOW)
        # A low limit has room for no burst, only for some evenly spaced rebuilds.
        rebuilds_a_minute = max(1, calls_a_minute // cost - 1)
        return cls(cost, cost * rebuilds_a_minute / WINDOW)

    def still_used(self, used: float, elapsed: float) -> float:
        return max(0, used - elapsed * self.per_second)

    def wait(self, used: float, calls: float) -> float:
        """Seconds until `calls` more fit, or a whole burst if that is fewer."""
        excess = used + min(calls, self.burst) - self.burst
        return excess / self.per_second if excess > ROUNDING else 0


class RateBudget:
    """Says when an account may next be rebuilt without passing its backend's rate limit."""

    def __init__(self, limit: float, cost: int) -> None:
        """`limit` is the backend's, in requests a minute; 0 is none. `cost` is the requests of one rebuild."""
        self._unlimited = limit == 0
        self._cost = cost
        self._all = _TokenBucket.of(limit * SHARE, cost, burst_share=1 / 3)
        self._background = _TokenBucket.of(limit * BACKGROUND_SHARE, cost, burst_share=1 / 4)

    def wait(self, lease: Lease, now: float, *, for_reader: bool) -> float:
        """Seconds until one rebuild may spend."""
        if self._unlimited:
            return 0
        used, used_background = self._used(lease, now)
        if for_reader:
            return self._all.wait(used, self._cost)
        return max(self._all.wait(used, 2 * self._cost), self._background.wait(used_background, self._cost))

    def spend(self, lease: Lease, now: float) -> Lease:
        if self._unlimited:
            return lease
        used, used_background = self._used(lease, now)
        # Readers can empty the smaller bucket but not overdraw it, so subscribers are served soon after they stop.
        used_background = min(used_background + self._cost, self._background.burst)
        # If another worker's clock is a little ahead, keep its time, or the same seconds would be earned twice.
        counted_at = now
        if now < lease.counted_at <= now + CLOCK_SKEW:
            counted_at = lease.counted_at
        return replace(lease, counted_at=counted_at, used=used + self._cost, used_background=used_background)

    def left(self, lease: Lease, now: float) -> float:
        """The share of the burst that could be spent now."""
        if self._unlimited:
            return 1
        used, _ = self._used(lease, now)
        return max(0, 1 - used / self._all.burst)

    def _used(self, lease: Lease, now: float) -> tuple[float, float]:
        """What is not yet earned back, in the larger bucket and in the smaller."""
        elapsed = max(0, now - lease.counted_at)
        if lease.counted_at > now + WINDOW:
            elapsed = WINDOW  # the count was made before a clock was set back, and waiting for it could take hours
        return self._all.still_used(lease.used, elapsed), self._background.still_used(lease.used_background, elapsed)
