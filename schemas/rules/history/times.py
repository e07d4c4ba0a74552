"""A TIME, as a caller gives it: ISO 8601, a date in New York, or a span back from now. And the named periods."""

import calendar
import contextlib
import re
from datetime import date, datetime, time, timedelta
from typing import Literal, get_args

from schemas.errors import Failure
from schemas.rules import arguments
from schemas.times import NEW_YORK, UtcTime

When = UtcTime | date | timedelta
Period = Literal["1d", "1w", "1m", "3m", "ytd", "1y", "all"]
PERIODS: tuple[Period, ...] = get_args(Period)

EXPECTED = (
    "a time like 2026-05-22T14:30:00-04:00, a date like 2026-05-22, or a span back from now like 30m, 2h, 1d or 1w"
)
EARLIEST = UtcTime.parse("1900-01-01T00:00:00Z")

_SPAN = re.compile(r"-?([0-9]{1,9}(?:\.[0-9]{1,3})?) ?([A-Za-z]{1,7})(?: ago)?")
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), timedelta(seconds=1)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), timedelta(minutes=1)),
    **dict.fromkeys(("h", "hr", "hour", "hours"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day", "days"), timedelta(days=1)),
    **dict.fromkeys(("w", "week", "weeks"), timedelta(weeks=1)),
    **dict.fromkeys(("y", "year", "years"), timedelta(days=365)),
}
_LONGEST_SPAN = timedelta(days=36_500)
_YEARS = range(1900, 9000)


def when(name: str, value: object) -> When:
    """A time without an offset is New York's. Raises `invalid_request`."""
    text = value.strip() if isinstance(value, str) else ""
    if text.lower() == "now":
        return timedelta(0)
    span = _SPAN.fullmatch(text)
    if span:
        return _span(name, text, float(span[1]), span[2])
    with contextlib.suppress(Failure):
        day = arguments.day(name, text)
        if day.year in _YEARS:
            return day
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        if moment.year in _YEARS:
            return UtcTime.of(moment if moment.tzinfo else moment.replace(tzinfo=NEW_YORK))
    raise arguments.refuse(name, value, EXPECTED)


def optional_when(name: str, value: object) -> When | None:
    return None if arguments.unset(value) else when(name, value)


def _span(name: str, text: str, count: float, unit: str) -> timedelta:
    if unit == "M":
        raise Failure("invalid_request", f"In `{name}`, {text} could be minutes or months. Write it like 30m or 90d.")
    if unit.lower() not in _UNITS:
        raise arguments.refuse(name, text, EXPECTED)
    size = _UNITS[unit.lower()]
    if count > _LONGEST_SPAN / size:
        raise arguments.refuse(name, text, "at most 100 years back")
    return count * size


def as_start(moment: When, now: UtcTime) -> UtcTime:
    """A date means its beginning."""
    if isinstance(moment, timedelta):
        return _back(now, moment)
    if isinstance(moment, UtcTime):
        return moment
    return UtcTime.of(datetime.combine(moment, time.min, NEW_YORK))


def as_end(moment: When, now: UtcTime) -> UtcTime:
    """A date means its end."""
    if isinstance(moment, timedelta | UtcTime):
        return as_start(moment, now)
    return UtcTime.of(datetime.combine(moment, time.max, NEW_YORK))


def period_start(period: Period, now: UtcTime, previous_close: UtcTime) -> UtcTime:
    """Apart from `1d`, a period begins at the end of the day that lies so far back, as brokers count them."""
    if period == "1d":
        return previous_close
    if period == "all" or now < EARLIEST:
        return min(now, EARLIEST)
    today = now.astimezone(NEW_YORK).date()
    if period == "1w":
        return as_end(today - timedelta(weeks=1), now)
    if period == "ytd":
        return as_end(date(today.year - 1, 12, 31), now)
    months = {"1m": 1, "3m": 3, "1y": 12}[period]
    year, month = divmod(today.year * 12 + today.month - 1 - months, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return as_end(date(year, month + 1, min(today.day, last_day)), now)


def _back(now: UtcTime, span: timedelta) -> UtcTime:
    return now - min(span, max(timedelta(0), now - EARLIEST))
