"""Whether a snapshot may answer a read: the TTL check, and whether it covers the account's last event."""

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
    if freshness.event_time is None:
        return False
    if freshness.event_seq == event.seq:
        return freshness.event_time == event.time
    # Sequences start again when NATS loses data, and timestamps do not, so both are compared. But a timestamp proves
    # nothing if the clocks were set back after it, which shows in a snapshot that is older than its own event.
    was_set_back = (freshness.event_time - freshness.built_at).total_seconds() > CLOCK_SKEW
    return freshness.event_seq > event.seq and freshness.event_time >= event.time and not was_set_back


def last_covered_event(freshness: Freshness) -> EventMark | None:
    if freshness.event_time is None:
        return None
    return EventMark(freshness.event_seq, freshness.event_time)


def first_expiry(built_at: UtcTime, pending: Iterable[PendingTrade]) -> UtcTime | None:
    """When the first trade lapses that had not lapsed at `built_at`."""
    expiries = [trade.expires_at for trade in pending if trade.expires_at]
    return min((expiry for expiry in expiries if expiry > built_at), default=None)


def fresh_until(built_at: UtcTime, ttl: float, pending: Iterable[PendingTrade]) -> UtcTime:
    """The end of the TTL, or sooner if a pending trade lapses, since no event announces that."""
    end_of_ttl = built_at + timedelta(seconds=ttl)
    expiry = first_expiry(built_at, pending)
    return end_of_ttl if expiry is None else min(end_of_ttl, expiry)


@dataclass(frozen=True, slots=True)
class ReadRequirement:
    """What a snapshot must be to answer one read: within its TTL, and covering the last event.

    It is fixed when the read begins. If it followed later events, an endless flow of them would starve the reader.
    """

    began: UtcTime
    event: EventMark | None
    """The account's last event when the read began."""
    max_age: float | None = None
    """The reader's own TTL, which may be shorter than the one that the snapshot was built with."""

    def within_ttl(self, freshness: Freshness) -> bool:
        if self.began > freshness.fresh_until:
            return False
        age = (self.began - freshness.built_at).total_seconds()
        return self.max_age is None or age <= self.max_age

    def met_by(self, freshness: Freshness) -> bool:
        return self.within_ttl(freshness) and covers(freshness, self.event)


def from_the_future(freshness: Freshness, now: float) -> bool:
    """Whether a clock was set back since the snapshot was built, so that it would pass for fresh for too long."""
    return freshness.built_at.timestamp() > now + CLOCK_SKEW
