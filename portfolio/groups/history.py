"""`GroupHistory`: what a caller can ask about a group's past. It has the methods of `AccountHistory`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from portfolio.deadline import Deadline
from portfolio.groups.performance import MemberPast, group_performance
from portfolio.groups.reads import none_answered, split
from portfolio.history import notices
from portfolio.history.benchmark import with_benchmark
from portfolio.history.changes import MOST_ROWS
from portfolio.history.requests import TRADES_IN_A_PAGE, PerformanceRequest, TradesRequest
from portfolio.history.service import AccountHistory
from portfolio.results import Answered, GroupAnswered, GroupRead
from schemas.errors import Failure
from schemas.history import Changes, Performance, TradesPage
from schemas.rules.groups.changes import add_changes, add_trades
from schemas.rules.groups.member_answers import MemberAnswers
from schemas.rules.history.times import When

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService

T = TypeVar("T")

MAX_OFFSET = 10_000
"""A page is merged from all the newer trades of every member."""


class GroupHistory:
    """Each member is asked as if it were alone. Raises `Failure`."""

    def __init__(self, group: "GroupService") -> None:
        self._group = group

    async def changes(self, since: When | None, deadline: Deadline) -> GroupAnswered[Changes]:
        answers, read = await self._gather(lambda history: history.changes(since, deadline))
        return GroupAnswered(add_changes(answers, most_trades=TRADES_IN_A_PAGE, most_rows=MOST_ROWS), read)

    async def trades(self, request: TradesRequest, deadline: Deadline) -> GroupAnswered[TradesPage]:
        if request.offset > MAX_OFFSET:
            message = f"For a group, `offset` goes up to {MAX_OFFSET:,}. Reach older trades with `end` or `account`."
            raise Failure("invalid_request", message)
        through_the_page = request._replace(offset=0, size=request.offset + request.size)
        answers, read = await self._gather(lambda history: history.trades(through_the_page, deadline))
        return GroupAnswered(add_trades(answers, request.offset, request.size), read)

    async def read_at(self, when: When, deadline: Deadline) -> GroupRead:
        """A member that has no record of that time is missing."""
        return self._group.read_from(await self._each(lambda history: history.read_at(when, deadline)))

    async def performance(self, request: PerformanceRequest, deadline: Deadline) -> GroupAnswered[Performance]:
        question = partial(MemberPast.of, request=request)
        answers, read = await self._gather(lambda history: history.ask(question, deadline))
        pasts, not_yet = split(answers.found)
        if not pasts:
            raise none_answered(self._group.name, {**not_yet, **answers.failures})
        modes = {name: answers.modes[name] for name in pasts}
        result = await asyncio.to_thread(group_performance, MemberAnswers(pasts, answers.failures, modes))
        left_out = [notices.gap(f"{name}: It is left out. {why}") for name, why in not_yet.items()]
        result = replace(result, warnings=[*result.warnings, *left_out])
        if request.benchmark is not None:
            result = await self._with_benchmark(result, request.benchmark, pasts, deadline)
        return GroupAnswered(result, read)

    async def _with_benchmark(
        self, result: Performance, symbol: str, pasts: dict[str, MemberPast], deadline: Deadline
    ) -> Performance:
        """From the first member that has the prices. Real money is never compared with a simulated market."""
        on_an_exchange = [name for name, past in pasts.items() if not past.clock.never_closes]
        attempts = []
        for name in on_an_exchange or pasts:
            compared = await with_benchmark(result, symbol, self._group.members[name], pasts[name].clock, deadline)
            if compared.benchmark and compared.benchmark.return_pct is not None:
                return compared
            attempts.append(compared)
        return attempts[0]

    async def _gather(
        self, question: Callable[[AccountHistory], Awaitable[Answered[T]]]
    ) -> GroupAnswered[MemberAnswers[T]]:
        return self._group.gathered(await self._each(question))

    async def _each(self, question: Callable[[AccountHistory], Awaitable[T]]) -> dict[str, T | Failure]:
        """A bad argument fails the whole call."""
        outcomes = await self._group.each(lambda member: question(member.history()))
        for outcome in outcomes.values():
            if isinstance(outcome, Failure) and outcome.code == "invalid_request":
                raise outcome
        return outcomes
