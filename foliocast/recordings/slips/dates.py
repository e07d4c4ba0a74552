"""Warnings about a recording's line whose time does not fit its account's other lines."""

from collections.abc import Iterator
from typing import NamedTuple

from schemas.events import Event
from schemas.times import CLOCK_SKEW

SECONDS_A_DAY = 86_400
MAX_DAYS_BACK = 180
"""Lines need not be in the order of their times, but a step this far back is probably a mistyped year."""
MAX_DAYS_EXPIRED = 60
"""A settlement may be recorded after its option's expiry, but a trade this long after is probably a mistyped year."""


class _DatedLine(NamedTuple):
    number: int
    timestamp: float


class DateChecker:
    """Finds a line that is dated before its account's opening, or long before the account's previous line."""

    def __init__(self) -> None:
        # Both are by subject.
        self._openings: dict[str, _DatedLine] = {}
        self._previous: dict[str, _DatedLine] = {}

    def warnings(self, number: int, event: Event, *, is_opening: bool) -> Iterator[str]:
        """Call it for each line in turn, except one that repeats an earlier line."""
        this = _DatedLine(number, event.time.timestamp())
        if is_opening:
            self._openings[event.subject] = this
        opening = self._openings.get(event.subject)
        previous = self._previous.get(event.subject, this)
        self._previous[event.subject] = this
        days_back = (previous.timestamp - this.timestamp) / SECONDS_A_DAY
        if opening is not None and this.timestamp < opening.timestamp - CLOCK_SKEW:
            yield f"The time is before the account's opening on line {opening.number}. It is applied all the same."
        elif days_back > MAX_DAYS_BACK:
            yield f"The time is {days_back:,.0f} days before that of line {previous.number}. Is either mistyped?"
        expiration = event.data.expiration
        if expiration is not None and (event.time.date() - expiration).days > MAX_DAYS_EXPIRED:
            yield f"The option expired on {expiration}, long before this line's time. Is either mistyped?"
