"""Pure rules about time: when a snapshot is stale, which of two is newer, and when to ask for the next."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from foliocast_client.structs import Freshness, Snapshot

CLOCK_SKEW = timedelta(seconds=1)
"""How far two hosts' clocks may be apart."""
WARM_LEAD = 0.2
"""The share of a snapshot's life that is left when the next is asked for. A worker's own keep-warm has the same."""


class Now(NamedTuple):
    """One moment by both clocks. The wall clock can be set back, and the monotonic one stops while a laptop sleeps."""

    wall: datetime
    monotonic: float

    @classmethod
    def read(cls) -> Self:
        return cls(datetime.now(UTC), time.monotonic())


def is_from_the_future(built_at: datetime, now: Now) -> bool:
    """Whether a clock is wrong or was set back, so that the snapshot's age cannot be known."""
    return built_at - now.wall > CLOCK_SKEW


def seconds_left(freshness: Freshness, received: Now, now: Now) -> float:
    """For how much longer the snapshot is fresh, by whichever clock says less. At 0 or below it is stale."""
    if is_from_the_future(freshness.built_at, received):
        return 0.0
    by_wall = (freshness.fresh_until - now.wall).total_seconds()
    by_monotonic = (freshness.fresh_until - received.wall).total_seconds() - (now.monotonic - received.monotonic)
    return min(by_wall, by_monotonic)


class Progress:
    """How far one account's snapshots have come, so that an old one is not taken for news.

    The bucket's revisions cannot tell: they start again after a wipe, and go back when a backup is restored.
    """

    def __init__(self, first: Freshness) -> None:
        # The latest `built_at` so far.
        self._built_at = first.built_at
        # An event after this time is one that no snapshot so far has covered.
        self._covered_until = _covered_until(first)

    def advance(self, freshness: Freshness, now: Now) -> bool:
        """Take note of a snapshot. False if it is a repeat, or older than one before it."""
        clock_was_set_back = is_from_the_future(self._built_at, now)
        is_current = not is_from_the_future(freshness.built_at, now) and freshness.fresh_until >= now.wall
        if clock_was_set_back and is_current:
            self._built_at = freshness.built_at
            self._covered_until = _covered_until(freshness)
            return True
        # Two workers' clocks differ, so the snapshot of a later event can have the earlier `built_at`.
        has_new_event = freshness.event_time is not None and freshness.event_time > self._covered_until
        if freshness.built_at <= self._built_at and not has_new_event:
            return False
        self._built_at = max(self._built_at, freshness.built_at)
        self._covered_until = max(self._covered_until, _covered_until(freshness))
        return True


def _covered_until(freshness: Freshness) -> datetime:
    return freshness.event_time or freshness.built_at - CLOCK_SKEW


class WarmRequest(NamedTuple):
    """The refresh request that replaces a snapshot in time."""

    lead: float
    """How many seconds before the snapshot goes stale to send it."""
    max_age: float | None
    """Low enough to refuse that snapshot, and high enough to take one that another reader has just caused."""


def warm_request(snapshot: Snapshot, last_request_took: float) -> WarmRequest:
    freshness = snapshot.freshness
    if any(trade.expires_at == freshness.fresh_until for trade in snapshot.pending_trades):
        # It goes stale when a plan lapses, and so would any snapshot that was built before then.
        return WarmRequest(lead=0.0, max_age=None)
    life = max((freshness.fresh_until - freshness.built_at).total_seconds(), 0.0)
    lead = min(max(life * WARM_LEAD, 2 * last_request_took), life / 2)
    return WarmRequest(lead=lead, max_age=life / 4)
