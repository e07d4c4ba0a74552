"""When an account's prices can move, which says how old a record may be and still stand for a later moment."""

from datetime import datetime, timedelta

from backends.brokerage import calendar
from backends.platform import SIMULATED
from database.history.timeline import Timeline
from schemas.times import NEW_YORK, UtcTime, new_york_midnight

NEAR_THE_CLOSE = timedelta(minutes=16)
"""An old day's last record may be this much before its close."""

_MICROSECOND = timedelta(microseconds=1)


def never_closes(timeline: Timeline) -> bool:
    """Simulated and recorded prices move around the clock, and their day ends at midnight."""
    return timeline.own_clock or SIMULATED in timeline.snapshot.summary.warnings


def previous_close(timeline: Timeline) -> UtcTime:
    """The moment from which `day_pl` counts."""
    now = timeline.now.timestamp()
    if never_closes(timeline):
        return UtcTime.at(new_york_midnight(now)) - _MICROSECOND
    return UtcTime.of(calendar.closes_at(calendar.previous_trading_day(calendar.trading_day_began(now).date())))


def last_open_moment(timeline: Timeline, moment: UtcTime) -> UtcTime:
    """The moment itself if the market was open then, and otherwise the close before it."""
    return moment if never_closes(timeline) else _last_moment_in_a_session(moment)


def with_a_daily_close(moment: UtcTime) -> UtcTime:
    """The moment, or the close that a source of an exchange's daily prices has in its place."""
    latest = _last_moment_in_a_session(moment + NEAR_THE_CLOSE)
    if latest < moment + NEAR_THE_CLOSE:
        return max(moment, latest)
    day = moment.astimezone(NEW_YORK).date()
    return UtcTime.of(calendar.closes_at(calendar.previous_trading_day(day)))


def _last_moment_in_a_session(moment: UtcTime) -> UtcTime:
    day = moment.astimezone(NEW_YORK).date()
    if not calendar.is_trading_day(day) or moment < datetime.combine(day, calendar.OPEN, NEW_YORK):
        day = calendar.previous_trading_day(day)
    return min(moment, UtcTime.of(calendar.closes_at(day)))
