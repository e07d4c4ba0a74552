"""`portfolio_history` for a group, but for its benchmark."""

from decimal import Decimal
from itertools import groupby
from typing import NamedTuple, Self

from msgspec.structs import replace

from database.history.stretches import MOST_POINTS
from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.benchmark import PriceClock
from portfolio.history.performance import NO_RETURN, growth_and_fall, percent, performance_between, to_the_second
from portfolio.history.period import period_ends
from portfolio.history.requests import PerformanceRequest
from schemas.history import MemberPerformance, Performance
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.groups.returns import EquityRecords, GroupRecords, merge, sampled
from schemas.rules.history.returns import Stretch
from schemas.snapshot import Notice


class MemberPast(NamedTuple):
    """How one member did, and the records behind that."""

    performance: Performance
    records: EquityRecords | None
    """None if the equity at the start is not known."""
    clock: PriceClock

    @classmethod
    def of(cls, timeline: Timeline, request: PerformanceRequest) -> Self | notices.NoRecords:
        """A member whose records begin after the period has not joined by then, which is no failure of the group."""
        try:
            ends = period_ends(timeline, request)
        except notices.NoRecords as not_yet:
            return not_yet
        records = None
        if ends.first.equity is not None:
            records = EquityRecords(*timeline.span(ends.first, ends.last).equity_records(), ends.begins_late)
        return cls(performance_between(timeline, ends), records, PriceClock.of(timeline, request))


def group_performance(answers: MemberAnswers[MemberPast]) -> Performance:
    """Its profit is the sum of the members'. So neither a member that joins nor money between two is any."""
    members = {name: answer.performance for name, answer in answers.found.items()}
    unmerged = Performance(
        from_=min(member.from_ for member in members.values()),
        to=max(member.to for member in members.values()),
        start_equity=None,
        end_equity=answers.total(lambda answer: answer.performance.end_equity),
        net_deposits=None,
        pl=answers.total(lambda answer: answer.performance.pl),
        return_pct=None,
        realized_pl=answers.total(lambda answer: answer.performance.realized_pl),
        max_drawdown_pct=None,
        benchmark=None,
        points=[],
        warnings=answers.warnings(lambda answer: answer.performance.warnings),
        accounts=[_line_of(name, member) for name, member in members.items()],
    )
    records = {name: answer.records for name, answer in answers.found.items() if answer.records is not None}
    if answers.failures or len(records) < len(members):
        return unmerged
    return _with_curve(unmerged, merge(records))


def _with_curve(result: Performance, merged: GroupRecords) -> Performance:
    first, *later = merged.points
    assert first.equity is not None
    joined = [_joined(name, point.equity, notices.written(point.at)) for name, point in merged.joined.items()]
    result = replace(result, start_equity=first.equity, warnings=[*result.warnings, *joined])
    if result.end_equity is None:
        return result
    points = [(min(to_the_second(at), result.to), equity) for at, equity, *_ in sampled(merged.points, MOST_POINTS)]
    points[0] = result.from_, first.equity
    points[-1] = result.to, result.end_equity
    result = replace(result, points=[point for point, _ in groupby(points)])
    if result.pl is None:
        return result

    stretch = Stretch(last_at=first.at, last_equity=first.equity)
    stretch.follow(later, merged.transfers)
    growth, deepest_fall = growth_and_fall(stretch)
    result = replace(result, net_deposits=stretch.deposits)
    if growth is None or deepest_fall is None:
        return replace(result, warnings=[*result.warnings, NO_RETURN])
    estimated_at = stretch.estimated_at or merged.estimated_at
    estimates = [notices.estimated(estimated_at)] if estimated_at else []
    return replace(
        result,
        return_pct=percent(growth - 1),
        max_drawdown_pct=percent(deepest_fall),
        warnings=[*result.warnings, *estimates],
    )


def _joined(name: str, equity: Decimal | None, when: str) -> Notice:
    return Notice("joined", f"{name}: Its records begin at {when}, so the {equity:,.2f} that it had then is a deposit.")


def _line_of(name: str, member: Performance) -> MemberPerformance:
    return MemberPerformance(
        name=name,
        from_=member.from_,
        start_equity=member.start_equity,
        end_equity=member.end_equity,
        net_deposits=member.net_deposits,
        pl=member.pl,
        return_pct=member.return_pct,
    )
