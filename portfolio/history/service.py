"""`AccountHistory`: what a caller can ask about one account's past."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from database.history.timeline import Timeline
from portfolio.deadline import Deadline
from portfolio.history.benchmark import PriceClock, with_benchmark
from portfolio.history.changes import changes
from portfolio.history.consulting import consult
from portfolio.history.past import snapshot_at
from portfolio.history.performance import performance
from portfolio.history.requests import PerformanceRequest, TradesRequest
from portfolio.history.trades import trades_page
from portfolio.results import Answered, SnapshotRead
from portfolio.stored import stored_account
from schemas.history import Changes, Performance, TradesPage
from schemas.rules.history.times import When

if TYPE_CHECKING:
    from portfolio.service import AccountService

T = TypeVar("T")


class AccountHistory:
    """Each question first reads the account as `portfolio_status` does, so G1 and G9 hold for it. Raises `Failure`."""

    def __init__(self, service: "AccountService") -> None:
        self._service = service
        self._database = service.require_database()

    async def changes(self, since: When | None, deadline: Deadline) -> Answered[Changes]:
        return await self.ask(lambda timeline: changes(timeline, stored_account(timeline.snapshot), since), deadline)

    async def trades(self, request: TradesRequest, deadline: Deadline) -> Answered[TradesPage]:
        return await self.ask(partial(trades_page, request=request), deadline)

    async def read_at(self, when: When, deadline: Deadline) -> SnapshotRead:
        """The account as it was then."""
        snapshot, present = await self.ask(partial(snapshot_at, when=when), deadline)
        older_by = present.snapshot.freshness.built_at - snapshot.freshness.built_at
        return SnapshotRead(snapshot, "history", max(0, present.age_ms + older_by // timedelta(milliseconds=1)))

    async def performance(self, request: PerformanceRequest, deadline: Deadline) -> Answered[Performance]:
        def question(timeline: Timeline) -> tuple[Performance, PriceClock]:
            return performance(timeline, request), PriceClock.of(timeline, request)

        (result, clock), read = await self.ask(question, deadline)
        if request.benchmark is not None:
            result = await with_benchmark(result, request.benchmark, self._service, clock, deadline)
        return Answered(result, self._service.aged(read))

    async def ask(self, question: Callable[[Timeline], T], deadline: Deadline) -> Answered[T]:
        """`question` runs in a thread."""
        read = await self._service.read(deadline)
        # No worker will record a direct read, and a stale one was recorded long ago or never will be.
        waits = read.source == "snapshot"
        why_behind = self._service.database_problem
        answer = await consult(self._database, read.snapshot, question, deadline, waits=waits, why_behind=why_behind)
        return Answered(answer, self._service.aged(read))
