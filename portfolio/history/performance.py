"""`portfolio_history`, but for its benchmark."""

from decimal import Decimal
from itertools import groupby

from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.period import PeriodEnds, period_ends
from portfolio.history.requests import PerformanceRequest
from schemas.history import Performance
from schemas.rules.history.returns import Stretch
from schemas.rules.holdings import CENT
from schemas.snapshot import Notice
from schemas.times import NewYorkTime, UtcTime

MOST_GROWTH = Decimal(10) ** 20
NO_RETURN = Notice("no_return", "The equity fell to next to nothing or less, so a return has no meaning.")


def performance(timeline: Timeline, request: PerformanceRequest) -> Performance:
    return performance_between(timeline, period_ends(timeline, request))


def performance_between(timeline: Timeline, ends: PeriodEnds) -> Performance:
    first, last = ends.first, ends.last
    warnings = list(ends.warnings)
    deposits = profit = growth = deepest_fall = None
    if first.equity is not None:
        stretch = timeline.span(first, last).stretch()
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
    shown_times = {first.at: from_, last.at: to}
    points = [
        (shown_times.get(point.at) or min(to, to_the_second(point.at)), point.equity)
        for point in timeline.span(first, last).points()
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


def growth_and_fall(stretch: Stretch) -> tuple[Decimal, Decimal] | tuple[None, None]:
    """Both are None if a return has no meaning."""
    if stretch.growth is None or stretch.growth >= MOST_GROWTH:
        return None, None
    return stretch.growth, stretch.deepest_fall


def percent(share: Decimal) -> Decimal:
    return (100 * share).quantize(CENT)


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
