"""`AccountHistory`: what a caller can ask about one account's past."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from database.history.timeline import Timeline
from portfolio.deadline import Deadline
from portfolio.history import notices
from portfolio.history.changes import changes
from portfolio.history.consulting import consult
from portfolio.history.market_hours import with_a_daily_close
from portfolio.history.past import snapshot_at
from portfolio.history.performance import percent, performance
from portfolio.history.requests import PerformanceRequest, TradesRequest
from portfolio.history.trades import trades_page
from portfolio.results import SnapshotRead
from portfolio.stored import stored_account
from schemas.errors import Failure
from schemas.history import Benchmark, Changes, Performance, TradesPage
from schemas.rules.history.times import When
from schemas.snapshot import Notice
from schemas.times import UtcTime

if TYPE_CHECKING:
    from portfolio.service import AccountService

T = TypeVar("T")


class Answered(NamedTuple, Generic[T]):
    """An answer, and the read of the present that it rests on."""

    answer: T
    read: SnapshotRead


class AccountHistory:
    """Each question first reads the account as `portfolio_status` does, so G1 and G9 hold for it. Raises `Failure`."""

    def __init__(self, service: "AccountService") -> None:
        self._service = service
        self._database = service.require_database()

    async def changes(self, since: When | None, deadline: Deadline) -> Answered[Changes]:
        return await self._ask(lambda timeline: changes(timeline, stored_account(timeline.snapshot), since), deadline)

    async def trades(self, request: TradesRequest, deadline: Deadline) -> Answered[TradesPage]:
        return await self._ask(partial(trades_page, request=request), deadline)

    async def read_at(self, when: When, deadline: Deadline) -> SnapshotRead:
        """The account as it was then."""
        snapshot, present = await self._ask(partial(snapshot_at, when=when), deadline)
        older_by = present.snapshot.freshness.built_at - snapshot.freshness.built_at
        return SnapshotRead(snapshot, "history", max(0, present.age_ms + older_by // timedelta(milliseconds=1)))

    async def performance(self, request: PerformanceRequest, deadline: Deadline) -> Answered[Performance]:
        def ask(timeline: Timeline) -> tuple[Performance, tuple[UtcTime, UtcTime] | None]:
            result = performance(timeline, request)
            if any(
                isinstance(each, UtcTime) and timeline.is_a_build_time(each) for each in (request.start, request.end)
            ):
                return result, None  # a sandbox's second can have several prices, and this is one moment within it
            start = with_a_daily_close(timeline, UtcTime.of(result.from_))
            end = UtcTime.of(result.to)
            if end != timeline.now.replace(microsecond=0):  # for the present there is a quote
                end = with_a_daily_close(timeline, end)
            return result, (start, end)

        (result, times), read = await self._ask(ask, deadline)
        if request.benchmark is None:
            return Answered(result, read)
        if times is None:
            warning = Notice("no_benchmark", "In a sandbox, a benchmark needs times by the sandbox's own clock.")
            unknown = Benchmark(request.benchmark, None)
            return Answered(replace(result, benchmark=unknown, warnings=[*result.warnings, warning]), read)
        benchmark, warnings = await self._benchmark(request.benchmark, times, deadline)
        if benchmark.return_pct is not None and (times[0] < result.from_ or times[1] < result.to):
            start, end = map(notices.written, times)
            warnings.append(notices.gap(f"The benchmark has only daily closes, so it counts from {start} to {end}."))
        return Answered(replace(result, benchmark=benchmark, warnings=[*result.warnings, *warnings]), read)

    async def _benchmark(
        self, symbol: str, times: tuple[UtcTime, UtcTime], deadline: Deadline
    ) -> tuple[Benchmark, list[Notice]]:
        try:
            start, end = await self._service.prices_at(symbol, times, deadline)
        except Failure as failure:
            cause = str(failure)
        else:
            if start and end is not None:
                return Benchmark(symbol, percent(end / start - 1)), []
            cause = "The account's source of prices has none for the start or the end."
        return Benchmark(symbol, None), [Notice("no_benchmark", f"The return of {symbol} is not known. {cause}")]

    async def _ask(self, question: Callable[[Timeline], T], deadline: Deadline) -> Answered[T]:
        read = await self._service.read(deadline)
        # No worker will record a direct read, and a stale one was recorded long ago or never will be.
        waits = read.source == "snapshot"
        why_behind = self._service.database_problem
        answer = await consult(self._database, read.snapshot, question, deadline, waits=waits, why_behind=why_behind)
        return Answered(answer, read)
