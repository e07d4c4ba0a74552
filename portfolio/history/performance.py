"""`portfolio_history`, but for its benchmark."""

from decimal import Decimal
from itertools import groupby

from database.history.records import Record
from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.market_hours import previous_close
from portfolio.history.requests import PerformanceRequest
from schemas.history import Performance
from schemas.rules.groups.returns import EquityRecords
from schemas.rules.history import times
from schemas.rules.history.returns import Stretch
from schemas.rules.history.times import Period
from schemas.rules.history.valuations import LASTING_WARNINGS
from schemas.rules.holdings import CENT
from schemas.snapshot import Notice
from schemas.times import NewYorkTime, UtcTime

MOST_GROWTH = Decimal(10) ** 20
NO_RETURN = Notice("no_return", "The equity fell to next to nothing or less, so a return has no meaning.")


def performance(timeline: Timeline, request: PerformanceRequest) -> Performance:
    first, last, warnings = _ends(timeline, request)
    deposits = profit = growth = deepest_fall = None
    if first.equity is not None:
        stretch = timeline.stretch(first, last)
        warnings += _warnings_of(timeline, stretch)
        is_explained = stretch.unexplained_cash is None and stretch.unexplained_holdings is None
        if is_explained and last.equity is not None and stretch.deposits is not None:
            deposits = stretch.deposits
            profit = last.equity - first.equity - deposits
            growth, deepest_fall = growth_and_fall(stretch)
            if growth is None:
                warnings.append(NO_RETURN)
    realized = timeline.realized(first, last)
    # A file lists no trades, so after a new one nothing says what its sales realized.
    sales_are_unknown = timeline.snapshot.is_from_a_file and profit is None
    from_ = to_the_second(timeline.time_of(first))
    to = to_the_second(timeline.time_of(last))
    ends = {first.at: from_, last.at: to}
    points = [
        (ends.get(point.at) or min(to, to_the_second(point.at)), point.equity)
        for point in timeline.points(first, last)
        if point.equity is not None
    ]
    return Performance(
        from_=from_,
        to=to,
        start_equity=first.equity,
        end_equity=last.equity,
        net_deposits=deposits,
        pl=profit,
        return_pct=None if growth is None else percent(growth - 1),
        realized_pl=None if realized.unknown or sales_are_unknown else realized.known,
        max_drawdown_pct=None if deepest_fall is None else percent(deepest_fall),
        benchmark=None,
        points=[point for point, _ in groupby(points)],  # while a sandbox's clock stands, each rebuild repeats one
        warnings=[*warnings, *notices.of_realized(realized), *notices.of_expiries(timeline, first, last)],
    )


def equity_records(timeline: Timeline, request: PerformanceRequest) -> EquityRecords | None:
    """All that `performance` rests on, for a group to merge. None if the equity at the start is not known."""
    first, last, _ = _ends(timeline, request)
    if first.equity is None:
        return None
    start, _ = _asked_times(timeline, request)
    return EquityRecords(*timeline.equity_records(first, last), begins_late=timeline.time_of(first) > start)


def transfers(timeline: Timeline, request: PerformanceRequest) -> list[tuple[UtcTime, Decimal | None]]:
    """What came from outside in that period, negative if it left, and when a record first showed it."""
    first, last, _ = _ends(timeline, request)
    return [(each.shown_at, each.movement.transferred) for each in timeline.transfers(first, last)]


def growth_and_fall(stretch: Stretch) -> tuple[Decimal, Decimal] | tuple[None, None]:
    """Both are None if a return has no meaning."""
    if stretch.growth is None or stretch.growth >= MOST_GROWTH:
        return None, None
    return stretch.growth, stretch.deepest_fall


def percent(share: Decimal) -> Decimal:
    return (100 * share).quantize(CENT)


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


def _ends(timeline: Timeline, request: PerformanceRequest) -> tuple[Record, Record, list[Notice]]:
    """The records that stand for the start and the end, and what must be said of them."""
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
    return first, last, warnings


def _warnings_of(timeline: Timeline, stretch: Stretch) -> list[Notice]:
    warnings = notices.unexplained(stretch.unexplained_cash, stretch.unexplained_holdings)
    if stretch.deposits is None:
        warnings.append(notices.unknown_transfer())
    if stretch.gap and not timeline.own_clock:  # a sandbox's prices do not move between its lines
        start, end = map(notices.written, stretch.gap)
        warnings.append(
            notices.gap(f"The equity is not known between {start} and {end}, so the drawdown may be deeper.")
        )
    if stretch.estimated_at:
        warnings.append(notices.estimated(stretch.estimated_at))
    return warnings


def to_the_second(moment: UtcTime) -> NewYorkTime:
    return NewYorkTime.of(moment.replace(microsecond=0))
