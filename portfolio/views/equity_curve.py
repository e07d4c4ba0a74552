"""The equity curve, with its deposits and a benchmark's curve."""

import contextlib
from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from database.history.timeline import Timeline
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup, accounts_of
from portfolio.history.period import period_ends
from portfolio.history.requests import PerformanceRequest
from portfolio.service import AccountService
from portfolio.views.warnings import for_a_person
from runtime.tasks import together
from schemas.errors import Failure
from schemas.history import Performance
from schemas.rules.assembly import total
from schemas.rules.history.returns import Transfer
from schemas.rules.holdings import cents
from schemas.times import UtcTime


class CurvePoint(msgspec.Struct, frozen=True, kw_only=True):
    """One point of the curve."""

    time: UtcTime
    equity: Decimal
    deposited: Decimal | None
    """Since the point before, less what was withdrawn."""
    benchmark: Decimal | None
    """What the first equity and each deposit since would be worth, had they bought the benchmark."""


class EquityCurve(msgspec.Struct, frozen=True):
    """`performance` is the answer of `portfolio_history`."""

    performance: Performance
    points: list[CurvePoint]


async def equity_curve(scope: AccountOrGroup, request: PerformanceRequest, deadline: Deadline) -> EquityCurve:
    performance, _ = await scope.history().performance(request, deadline)
    members = accounts_of(scope)
    times = tuple(UtcTime.of(time) for time, _ in performance.points)
    moved, prices = await together(
        _transfers(members, request, deadline), _benchmark_prices(members, performance, times, deadline)
    )
    deposits = _by_point(moved, times)
    benchmark: Sequence[Decimal | None] = [None] * len(times)
    # A member whose records begin late counts as a deposit, which no transfer shows.
    if prices and performance.net_deposits is not None and total(deposits) == performance.net_deposits:
        benchmark = _had_it_been_bought(performance.points[0][1], deposits, prices)
    points = [
        CurvePoint(time=time, equity=equity, deposited=deposited, benchmark=worth)
        for time, (_, equity), deposited, worth in zip(times, performance.points, deposits, benchmark, strict=True)
    ]
    return EquityCurve(replace(performance, warnings=for_a_person(performance.warnings)), points)


async def _transfers(
    members: Sequence[AccountService], request: PerformanceRequest, deadline: Deadline
) -> list[Transfer]:
    def in_the_period(timeline: Timeline) -> list[Transfer]:
        ends = period_ends(timeline, request)
        return timeline.span(ends.first, ends.last).transfers()

    async def of_member(member: AccountService) -> list[Transfer]:
        with contextlib.suppress(Failure):  # the performance's warnings name a member that fails
            found, _ = await member.history().ask(in_the_period, deadline)
            return found
        return []

    return [transfer for found in await together(*map(of_member, members)) for transfer in found]


def _by_point(moved: Sequence[Transfer], times: Sequence[UtcTime]) -> list[Decimal | None]:
    """Each goes to the first point whose equity has it. The points' times are whole seconds."""
    sums: list[Decimal | None] = [Decimal(0)] * len(times)
    if len(times) > 1:
        for shown_at, movement in moved:
            index = bisect_left(times, shown_at.replace(microsecond=0), lo=1, hi=len(times) - 1)
            sums[index] = total([sums[index], movement.transferred])
    return sums


async def _benchmark_prices(
    members: Sequence[AccountService], performance: Performance, times: tuple[UtcTime, ...], deadline: Deadline
) -> list[Decimal] | None:
    """From the first member that has them all. Real money is never compared with a simulated market."""
    benchmark = performance.benchmark
    if benchmark is None or benchmark.return_pct is None:
        return None
    for member in [each for each in members if each.account_kind != "paper_simulated"] or members:
        with contextlib.suppress(Failure):
            known = list(filter(None, await member.prices_at(benchmark.symbol, times, deadline)))
            if len(known) == len(times):
                return known
    return None


def _had_it_been_bought(start: Decimal, deposits: Sequence[Decimal | None], prices: Sequence[Decimal]) -> list[Decimal]:
    shares = start / prices[0]
    worth = []
    for deposited, price in zip(deposits, prices, strict=True):
        shares += (deposited or 0) / price
        worth.append(cents(shares * price))
    return worth
