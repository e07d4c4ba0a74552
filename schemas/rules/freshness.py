"""The rules that say whether a snapshot may answer a read: covering and freshness."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from schemas.events import EventMark
from schemas.snapshot import Freshness, PendingTrade
from schemas.times import CLOCK_SKEW, UtcTime


def covers(freshness: Freshness, event: EventMark | None) -> bool:
    """Whether the snapshot's calls began after `event`, the account's last, was stored."""
    if event is None:
        # A snapshot that knows of an event which the stream does not have predates a loss of data.
        return freshness.event_seq == 0
    # Sequences start again when NATS loses data; timestamps do not.
    return freshness.event_seq >= event.seq and freshness.event_time is not None and freshness.event_time >= event.time


def first_expiry(built_at: UtcTime, pending: Iterable[PendingTrade]) -> UtcTime | None:
    """When the first trade lapses that had not lapsed at `built_at`."""
    return min((t.expires_at for t in pending if t.expires_at and t.expires_at > built_at), default=None)


def fresh_until(built_at: UtcTime, ttl: float, pending: Iterable[PendingTrade]) -> UtcTime:
    limit = built_at + timedelta(seconds=ttl)
    return min(limit, first_expiry(built_at, pending) or limit)


@dataclass(frozen=True, slots=True)
class ReadRequirement:
    """What one read needs. It is fixed when the read begins, or endless events would starve the reader."""

    began: UtcTime
    event: EventMark | None
    max_age: float | None = None

    def fresh(self, freshness: Freshness) -> bool:
        age = (self.began - freshness.built_at).total_seconds()
        return self.began <= freshness.fresh_until and (self.max_age is None or age <= self.max_age)

    def met_by(self, freshness: Freshness, *, skew: float = CLOCK_SKEW) -> bool:
        """`skew` is how far the builder's clock may be ahead of ours."""
        # Calls that began after the read did show every change before it, whatever became of the stream.
        built_since = (freshness.built_at - self.began).total_seconds() >= skew
        return self.fresh(freshness) and (built_since or covers(freshness, self.event))


def from_the_future(freshness: Freshness, now: float) -> bool:
    """A clock was set back, so this snapshot would pass for fresh for too long."""
    return freshness.built_at.timestamp() > now + CLOCK_SKEW
