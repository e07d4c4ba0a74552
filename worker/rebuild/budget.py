"""The rate budget: how many backend calls an account's rebuilds may make, as pure rules over the shared `Lease`.

Three rules hold a rebuild back:

- A log of the last minute's calls keeps any 60 seconds under the share of the rate limit. Most of that share may be
  spent at once. The rest is spread over the minute, so that a burst is not followed by a silence.
- A token bucket earns the burst back more slowly than the minute passes. So endless reads settle into an even pace,
  rather than a burst each minute.
- A smaller token bucket holds back only background rebuilds, which no reader waits for. Every rebuild draws on it. A
  background rebuild must also leave room in the burst for a reader's.
"""

from dataclasses import dataclass, replace
from typing import Self

import msgspec

from schemas.leases import Lease
from schemas.times import CLOCK_SKEW

SHARE = 0.8
"""Of the backend's limit, for all rebuilds. The rest stays free for trades."""
BURST_SHARE = 5 / 6
"""Of the calls that a minute may hold, how many readers may spend at once."""
BACKGROUND_SHARE = 0.5
WINDOW = 60 + 2 * CLOCK_SKEW
"""The backend's minute, as long as it can seem to workers whose clocks differ."""
ROUNDING = 1e-3
"""Less than this many calls, or seconds, is only the rounding of floats."""


@dataclass(frozen=True, slots=True)
class _TokenBucket:
    """Counts in calls that are used and not yet earned back, so a new account starts at 0."""

    burst: float
    per_second: float

    @classmethod
    def of(cls, calls_a_minute: float, cost: int, *, burst_share: float) -> Self:
        """A bucket whose burst plus a minute's refill stays under `calls_a_minute`."""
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
        # One rebuild's worth is kept back here too, for calls that are sent late.
        self._most_in_a_minute = max(cost, limit * SHARE - cost)
        even_pace = _TokenBucket.of(limit * SHARE, cost, burst_share=1 / 3)
        self._all = replace(even_pace, burst=max(even_pace.burst, self._most_in_a_minute * BURST_SHARE))
        self._first_release_burst = even_pace.burst
        self._background = _TokenBucket.of(limit * BACKGROUND_SHARE, cost, burst_share=1 / 4)

    def wait(self, lease: Lease, now: float, *, for_reader: bool) -> float:
        """Seconds until one rebuild may spend."""
        if self._unlimited:
            return 0
        if not for_reader:
            return self.wait_for_background(lease, now, self._cost)
        used, _ = self._used(lease, now)
        wait = max(self._all.wait(used, self._cost), self._spread_wait(_last_minute(lease, now), now))
        return wait if wait > ROUNDING else 0

    def wait_for_background(self, lease: Lease, now: float, calls: int) -> float:
        """Seconds until that many calls, which no reader waits for, may be made."""
        if self._unlimited:
            return 0
        used, used_background = self._used(lease, now)
        wait = max(
            self._all.wait(used, calls + self._cost),
            self._background.wait(used_background, calls),
            self._burst_free_at(_last_minute(lease, now), calls + self._cost, now) - now,
        )
        return wait if wait > ROUNDING else 0

    def spend(self, lease: Lease, now: float, calls: int | None = None) -> Lease:
        """The lease after that many calls, or after one rebuild."""
        if self._unlimited:
            return lease
        cost = self._cost if calls is None else calls
        used, used_background = self._used(lease, now)
        # Readers can empty the smaller bucket but not overdraw it, so subscribers are served soon after they stop.
        used_background = min(used_background + cost, self._background.burst)
        # If another worker's clock is a little ahead, keep its time, or the same seconds would be earned twice.
        counted_at = now
        if now < lease.counted_at <= now + CLOCK_SKEW:
            counted_at = lease.counted_at
        spent = _last_minute(lease, now)
        in_this_second = cost
        if spent and int(spent[-1][0]) == int(counted_at):
            in_this_second += spent.pop()[1]  # one entry for each second keeps the log short under any limit
        return msgspec.structs.replace(
            lease,
            counted_at=counted_at,
            used=used + cost,
            used_background=used_background,
            spent=(*spent, (counted_at, in_this_second)),
        )

    def left(self, lease: Lease, now: float) -> float:
        """The share of the burst that could be spent now."""
        if self._unlimited:
            return 1
        used, _ = self._used(lease, now)
        in_last_minute = sum(calls for _, calls in _last_minute(lease, now))
        return max(0, 1 - max(used, in_last_minute) / self._all.burst)

    def _spread_wait(self, spent: list[tuple[float, int]], now: float) -> float:
        """Once the burst is spent, the rebuilds that are left come evenly until it is free again."""
        free_at = self._burst_free_at(spent, self._cost, now)
        if free_at <= now:
            return 0
        rebuilds_left = max(0, (self._most_in_a_minute - sum(calls for _, calls in spent)) // self._cost)
        last_at = spent[-1][0]
        return last_at + (free_at - last_at) / (rebuilds_left + 1) - now

    def _burst_free_at(self, spent: list[tuple[float, int]], calls: float, now: float) -> float:
        """When enough of the log is a minute old for `calls` more to fit in the burst, or for a whole burst to."""
        excess = sum(count for _, count in spent) + min(calls, self._all.burst) - self._all.burst
        free_at = now
        for spent_at, count in spent:
            if excess <= ROUNDING:
                break
            excess -= count
            free_at = spent_at + WINDOW
        return free_at

    def _used(self, lease: Lease, now: float) -> tuple[float, float]:
        """What is not yet earned back, in the larger bucket and in the smaller."""
        elapsed = max(0, now - lease.counted_at)
        used = lease.used
        if used and not lease.spent:
            # A worker of the first release wrote this. It keeps no log, so only its smaller burst is known to be safe.
            used = max(used, min(self._all.burst, used + self._all.burst - self._first_release_burst))
        return self._all.still_used(used, elapsed), self._background.still_used(lease.used_background, elapsed)


def after_any_clock_step(lease: Lease, now: float) -> Lease:
    """The lease with its times moved back, if the clock has been since it was written.

    How much time has really passed is unknown, so none is assumed to have. Each wait is then at most what it was.
    """
    step = max(lease.written_at, lease.counted_at) - now
    if step <= CLOCK_SKEW:
        return lease
    return msgspec.structs.replace(
        lease,
        until=lease.until - step,
        counted_at=lease.counted_at - step,
        blocked_until=lease.blocked_until - step,
        spent=tuple((spent_at - step, calls) for spent_at, calls in lease.spent),
        written_at=now,
    )


def _last_minute(lease: Lease, now: float) -> list[tuple[float, int]]:
    return [(spent_at, calls) for spent_at, calls in lease.spent if spent_at + WINDOW > now + ROUNDING]
