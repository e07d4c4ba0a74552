"""A group's equity through time, from records that its members made at different moments.

Between two of its records a member counts at its last known equity. So each gain, deposit and withdrawal enters the
group's curve once, when the member's next record shows it.
"""

import heapq
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from schemas.activity import Movement
from schemas.rules.groups.moments import SHORTLY, MemberStep, moments
from schemas.rules.history.returns import ESTIMATE_TOLERANCE, Point, Transfer
from schemas.times import UtcTime

_MICROSECOND = timedelta(microseconds=1)


class EquityRecords(NamedTuple):
    """One account's, over a period. Both lists are oldest first, and the first point has an equity."""

    points: Sequence[Point]
    transfers: Sequence[Transfer]
    begins_late: bool
    """Whether its records begin after the period does."""


class GroupRecords(NamedTuple):
    """Every point has an equity."""

    points: list[Point]
    transfers: list[Transfer]
    """The members' own, and one for each that joined."""
    joined: dict[str, Point]
    """By name: the first record of each member that is not in the first point."""
    estimated_at: UtcTime | None
    """If the return depends on when a member gained between two of its records: the last such record."""


class _Curve:
    """The group's points, as the steps are counted one after another."""

    def __init__(self, at: UtcTime, equity: Decimal, steps: Sequence[MemberStep]) -> None:
        self.points = [Point(at, equity)]
        self.transfers: list[Transfer] = []
        self._equity = equity
        # What was moved in, less what was moved out: as far as it is counted, and by each time that it really moved.
        self._counted = Decimal(0)
        moved = sorted((each.moved_at, each.transferred or Decimal(0)) for step in steps for each in step.movements)
        self._moved_at = [at for at, _ in moved]
        self._moved = list(accumulate((amount for _, amount in moved), initial=Decimal(0)))
        # By how much the return could differ, and the last step that adds to that.
        self._doubt = Decimal(0)
        self._doubted_at: UtcTime | None = None

    @property
    def estimated_at(self) -> UtcTime | None:
        return self._doubted_at if self._doubt > ESTIMATE_TOLERANCE else None

    def add_gains(self, at: UtcTime, steps: Sequence[MemberStep]) -> None:
        for step in steps:
            doubt = self._doubt_of(step)
            if doubt:
                self._doubt += doubt
                self._doubted_at = step.at
        self._add_point(at, sum((step.change for step in steps), Decimal(0)))

    def add_money(self, step: MemberStep) -> None:
        at = self._add_point(step.at, step.change)
        self.transfers += [Transfer(at, movement) for movement in step.movements]
        self._counted += sum(movement.transferred or 0 for movement in step.movements)

    def _add_point(self, at: UtcTime, change: Decimal) -> UtcTime:
        """`Stretch.follow` gives a transfer to the first point at its time, so no two points may share one."""
        at = max(at, self.points[-1].at + _MICROSECOND)
        self._equity += change
        self.points.append(Point(at, self._equity))
        return at

    def _doubt_of(self, step: MemberStep) -> Decimal:
        """How much the gain's share of the equity would differ, had it come early or late between its two records."""
        if not step.change or step.at - step.after <= 2 * SHORTLY or self._equity <= 0:
            return Decimal(0)
        doubts = []
        for time in step.after + SHORTLY, step.at - SHORTLY:
            equity_then = self._equity - self._counted + self._moved[bisect_right(self._moved_at, time)]
            if equity_then > 0:
                doubts.append(abs(step.change / equity_then - step.change / self._equity))
            else:
                doubts.append(Decimal(1))
        return max(doubts)


def merge(members: dict[str, EquityRecords]) -> GroupRecords:
    """A member that joins brings its equity as a deposit."""
    firsts = {name: records.points[0] for name, records in members.items()}
    initial = _initial_members(members)
    of_each = [_steps(name, records, joins=name not in initial) for name, records in members.items()]
    steps = list(heapq.merge(*of_each, key=lambda step: step.at))
    opening_equity = sum((firsts[name].equity or Decimal(0) for name in initial), Decimal(0))
    curve = _Curve(min(firsts[name].at for name in initial), opening_equity, steps)
    for moment in moments(steps):
        if moment.gains:
            curve.add_gains(moment.at, moment.gains)
        if moment.with_money:
            curve.add_money(moment.with_money)
    joined = {name: first for name, first in firsts.items() if name not in initial}
    return GroupRecords(curve.points, curve.transfers, joined, curve.estimated_at)


def sampled(points: Sequence[Point], most: int) -> list[Point]:
    """Both ends, and between them the last point by each of some evenly spread times."""
    if len(points) <= most:
        return list(points)
    slot = (points[-1].at - points[0].at) / (most - 1)
    last_in_slot = {min(most - 2, (point.at - points[0].at) // slot): point for point in points[1:]}
    return [points[0], *last_in_slot.values()]


def _initial_members(members: dict[str, EquityRecords]) -> list[str]:
    """Those that are there when the period begins. If none is, those whose records begin first, and together."""
    early = [name for name, records in members.items() if not records.begins_late]
    if early:
        return early
    began_at = min(records.points[0].at for records in members.values())
    changes = [_first_change(records) for records in members.values()]
    until = min([began_at + SHORTLY, *filter(None, changes)])
    return [name for name, records in members.items() if records.points[0].at <= until]


def _first_change(records: EquityRecords) -> UtcTime | None:
    first = records.points[0]
    return next((point.at for point in records.points if point.equity != first.equity), None)


def _steps(name: str, records: EquityRecords, *, joins: bool) -> Iterator[MemberStep]:
    first, *later = records.points
    last_at = first.at
    last_equity = first.equity
    assert last_equity is not None
    if joins:
        brought = Movement(
            movement_id=name, kind="transfer", moved_at=last_at, cash=Decimal(0), transferred=last_equity
        )
        yield MemberStep(name, last_at, last_at, last_equity, [brought])
    transfers = deque(records.transfers)
    for point in later:
        if point.equity is None:
            continue
        movements = []
        while transfers and transfers[0].shown_at <= point.at:
            movements.append(transfers.popleft().movement)
        yield MemberStep(name, last_at, point.at, point.equity - last_equity, movements)
        last_at = point.at
        last_equity = point.equity
