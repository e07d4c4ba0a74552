"""New York days, for the times at which accounts are valued."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from schemas.times import NEW_YORK, UtcTime


@lru_cache(maxsize=256)
def time_on(day: date, time_of_day: time) -> UtcTime:
    return UtcTime.of(datetime.combine(day, time_of_day, NEW_YORK))


def end_of_day(day: date) -> UtcTime:
    """Its last microsecond."""
    return time_on(day, time.max)


def days_from(start: UtcTime) -> Iterator[date]:
    """The day that holds this moment, and every later one."""
    day = datetime.fromtimestamp(start.timestamp(), NEW_YORK).date()
    while day < date.max:
        yield day
        day += timedelta(days=1)
