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
from portfolio.history.market_hours import last_open_moment, never_closes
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

NEAR_THE_CLOSE = timedelta(minutes=16)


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
        def ask(timeline: Timeline) -> tuple[Performance, bool]:
            result = performance(timeline, request)
            return result, _begins_between_closes(timeline, UtcTime.of(result.from_))

        (result, begins_between_closes), read = await self._ask(ask, deadline)
        if request.benchmark is None:
            return Answered(result, read)
        benchmark, warnings = await self._benchmark(request.benchmark, result, deadline)
        if begins_between_closes and benchmark.return_pct is not None:
            warnings.append(
                notices.gap("The benchmark has only daily closes, so it counts from the close before `from`.")
            )
        return Answered(replace(result, benchmark=benchmark, warnings=[*result.warnings, *warnings]), read)

    async def _benchmark(self, symbol: str, result: Performance, deadline: Deadline) -> tuple[Benchmark, list[Notice]]:
        times = UtcTime.of(result.from_), UtcTime.of(result.to)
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


def _begins_between_closes(timeline: Timeline, start: UtcTime) -> bool:
    """Whether the market went on for more than a moment after the start, on the same day."""
    if never_closes(timeline):
        return False
    soon_after = start + NEAR_THE_CLOSE
    return last_open_moment(timeline, soon_after) == soon_after
