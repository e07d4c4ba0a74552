"""Which two records stand for the period that a caller asks about."""

from typing import NamedTuple

from database.history.records import Record
from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.market_hours import previous_close
from portfolio.history.requests import PerformanceRequest
from schemas.rules.history import times
from schemas.rules.history.times import Period
from schemas.rules.history.valuations import LASTING_WARNINGS
from schemas.snapshot import Notice
from schemas.times import UtcTime


class PeriodEnds(NamedTuple):
    """The records that stand for the start and the end, and what must be said of them."""

    first: Record
    last: Record
    begins_late: bool
    """Whether the records begin after the period does."""
    warnings: list[Notice]


def period_ends(timeline: Timeline, request: PerformanceRequest) -> PeriodEnds:
    """Raises `NoRecords` if the records begin after the period's end."""
    start, end = _asked_times(timeline, request)
    oldest = timeline.first()
    last = timeline.present if end is None else timeline.at(end)
    if last is None:
        assert end is not None
        raise notices.no_records_by(timeline, end, oldest)
    # In a sandbox much may happen in the account's first second, and a period that begins then includes it.
    first = None if start == timeline.time_of(oldest) else timeline.at(start)
    first = min(first or oldest, last, key=lambda record: record.at)

    warnings = notices.of_the_recording(timeline)
    if not warnings and (request.start is not None or _period(request) != "all"):
        warnings += notices.of_the_record(timeline, start, first)
    if end is not None:
        warnings += notices.of_the_record(timeline, end, last)
    present = notices.of_the_present(timeline)
    warnings += [warning for warning in present if last == timeline.present or warning.code in LASTING_WARNINGS]
    return PeriodEnds(first, last, timeline.time_of(first) > start, warnings)


def _asked_times(timeline: Timeline, request: PerformanceRequest) -> tuple[UtcTime, UtcTime | None]:
    """The end is None for the present."""
    end = None if request.end is None else times.as_end(request.end, timeline.now)
    if request.start is None:
        return times.period_start(_period(request), timeline.now, previous_close(timeline)), end
    start = times.as_start(request.start, timeline.now)
    notices.refuse_backwards(start, end)
    notices.refuse_the_future(timeline, "start", start)
    return start, end


def _period(request: PerformanceRequest) -> Period:
    return request.period or ("1m" if request.end is None else "all")
