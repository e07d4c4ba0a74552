"""The two kinds of time on the wire, and the type of an injected clock."""

from collections.abc import Callable
from datetime import UTC, datetime, timezone
from functools import cache
from typing import Self
from zoneinfo import ZoneInfo

Clock = Callable[[], float]
"""Seconds since the epoch."""

NEW_YORK = ZoneInfo("America/New_York")
CLOCK_SKEW = 1.0
"""How far two hosts' clocks may be apart, in seconds."""

_fixed_zone = cache(timezone)
"""By offset, of which New York has had only a few."""


class Time(datetime):
    """A moment that is written with a numeric offset. msgspec would write a plain UTC datetime with `Z`."""

    @classmethod
    def of(cls, moment: datetime) -> Self:
        """The same moment, in this class's zone."""
        local = moment.astimezone(UTC)
        return cls.combine(local.date(), local.timetz())

    @classmethod
    def at(cls, seconds: float) -> Self:
        """The moment that many seconds after the epoch."""
        return cls.of(datetime.fromtimestamp(seconds, UTC))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ISO 8601. Digits past the microsecond are cut, not rounded."""
        try:
            moment = datetime.fromisoformat(text.strip().upper())
            if moment.tzinfo is not None:
                return cls.of(moment)
        except (ValueError, OverflowError):
            raise ValueError(f"{text[:40]!r} is not a time like 2026-05-22T18:02:11+00:00") from None
        raise ValueError(f"{text[:40]!r} has no UTC offset, so it could be any of several moments")


class UtcTime(Time):
    """A moment that is written in UTC, as `+00:00`."""

    @classmethod
    def at(cls, seconds: float) -> Self:
        return cls.fromtimestamp(seconds, UTC)


class NewYorkTime(Time):
    """A moment that is written with the offset that New York had then."""

    @classmethod
    def of(cls, moment: datetime) -> Self:
        # A fixed offset, because Python compares two times of one zone by their wall clocks,
        # which is wrong in the hour that repeats each November.
        local = moment.astimezone(NEW_YORK)
        return cls.combine(local, local.time(), _fixed_zone(local.utcoffset()))


def new_york_midnight(seconds: float) -> float:
    """When the New York day that holds this moment began."""
    local = datetime.fromtimestamp(seconds, NEW_YORK)
    return local.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
