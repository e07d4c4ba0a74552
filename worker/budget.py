"""How many backend calls an account's rebuilds may make, as pure rules over the shared `Lease`.

Each allowance is a token bucket whose burst plus a minute's refill stays under its share of the rate limit, so no
60 seconds can hold more. Every rebuild draws on both allowances, but only one that no reader waits for is held
back by the smaller. It must also leave room for a reader's rebuild in the larger.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from schemas.leases import Lease
from schemas.times import CLOCK_SKEW

SHARE, BACKGROUND_SHARE = 0.8, 0.5
WINDOW = 60 + 2 * CLOCK_SKEW


@dataclass(frozen=True, slots=True)
class _Allowance:
    burst: float
    per_second: float

    @classmethod
    def of(cls, calls: float, cost: int, *, bursty: float) -> "_Allowance":
        # One rebuild's worth is kept back, for calls that were granted earlier and are sent late.
        if (burst := calls * bursty) > cost:
            return cls(burst, (calls - cost - burst) / WINDOW)
        # A low limit has room for no burst, only for some evenly spaced rebuilds.
        return cls(cost, cost * max(1, calls // cost - 1) / WINDOW)

    def owed(self, used: float, elapsed: float) -> float:
        return max(0, used - elapsed * self.per_second)

    def wait(self, owed: float, calls: float) -> float:
        excess = owed + min(calls, self.burst) - self.burst
        return excess / self.per_second if excess > 1e-3 else 0


class RateBudget:
    def __init__(self, limit: float, cost: int) -> None:
        """`limit` is the backend's, in requests a minute; 0 is none. `cost` is one rebuild's."""
        self._unlimited, self._cost = not limit, cost
        self._all = _Allowance.of(limit * SHARE, cost, bursty=1 / 3)
        self._background = _Allowance.of(limit * BACKGROUND_SHARE, cost, bursty=1 / 4)

    def wait(self, lease: Lease, now: float, *, for_reader: bool) -> float:
        """Seconds until one rebuild may spend."""
        if self._unlimited:
            return 0
        owed, owed_background = self._owed(lease, now)
        if for_reader:
            return self._all.wait(owed, self._cost)
        return max(self._all.wait(owed, 2 * self._cost), self._background.wait(owed_background, self._cost))

    def spend(self, lease: Lease, now: float) -> Lease:
        if self._unlimited:
            return lease
        owed, owed_background = self._owed(lease, now)
        # Readers can empty the smaller allowance but not overdraw it, so subscribers are served soon after they stop.
        background = min(owed_background + self._cost, self._background.burst)
        counted_at = now if lease.counted_at > now + CLOCK_SKEW else max(now, lease.counted_at)
        return replace(lease, counted_at=counted_at, used=owed + self._cost, used_background=background)

    def left(self, lease: Lease, now: float) -> float:
        """The share of the burst that could be spent now."""
        return 1 if self._unlimited else max(0, 1 - self._owed(lease, now)[0] / self._all.burst)

    def _owed(self, lease: Lease, now: float) -> tuple[float, float]:
        # A count from far in the future was made before a clock was set back; waiting for it could take hours.
        elapsed = WINDOW if lease.counted_at > now + WINDOW else max(0, now - lease.counted_at)
        return self._all.owed(lease.used, elapsed), self._background.owed(lease.used_background, elapsed)
