"""The benchmark of `portfolio_history`."""

from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from database.history.timeline import Timeline
from portfolio.deadline import Deadline
from portfolio.history import notices
from portfolio.history.market_hours import never_closes, with_a_daily_close
from portfolio.history.performance import percent
from portfolio.history.requests import PerformanceRequest
from schemas.errors import Failure
from schemas.history import Benchmark, Performance
from schemas.snapshot import Notice
from schemas.times import UtcTime

if TYPE_CHECKING:
    from portfolio.service import AccountService


class PriceClock(NamedTuple):
    """For which times an account's source has past prices."""

    now: UtcTime
    never_closes: bool
    has_the_times: bool
    """False for a moment within a sandbox's second, which can have several prices."""

    @classmethod
    def of(cls, timeline: Timeline, request: PerformanceRequest) -> Self:
        times = [each for each in (request.start, request.end) if isinstance(each, UtcTime)]
        return cls(timeline.now, never_closes(timeline), not any(map(timeline.is_a_build_time, times)))

    def times_for(self, result: Performance) -> tuple[UtcTime, UtcTime]:
        start = UtcTime.of(result.from_)
        end = UtcTime.of(result.to)
        if self.never_closes:
            return start, end
        is_the_present = end >= self.now.replace(microsecond=0)  # for which there is a quote
        return with_a_daily_close(start), end if is_the_present else with_a_daily_close(end)


async def with_benchmark(
    result: Performance, symbol: str, source: "AccountService", clock: PriceClock, deadline: Deadline
) -> Performance:
    """Its return is null, with a warning, if the source does not have both prices."""
    if not clock.has_the_times:
        return _unknown(result, symbol, "In a sandbox, a benchmark needs times by the sandbox's own clock.")
    times = clock.times_for(result)
    try:
        start, end = await source.prices_at(symbol, times, deadline)
    except Failure as failure:
        return _unknown(result, symbol, f"The return of {symbol} is not known. {failure}")
    if not start or end is None:
        cause = "The account's source of prices has none for the start or the end."
        return _unknown(result, symbol, f"The return of {symbol} is not known. {cause}")
    warnings = list(result.warnings)
    if times[0] < result.from_ or times[1] < result.to:
        first, last = map(notices.written, times)
        warnings.append(notices.gap(f"The benchmark has only daily closes, so it counts from {first} to {last}."))
    return replace(result, benchmark=Benchmark(symbol, percent(end / start - 1)), warnings=warnings)


def _unknown(result: Performance, symbol: str, why: str) -> Performance:
    return replace(result, benchmark=Benchmark(symbol, None), warnings=[*result.warnings, Notice("no_benchmark", why)])
