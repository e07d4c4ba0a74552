"""A group's equity through time, from records that its members made at different moments.

Between two of its records a member counts at its last known equity. So each gain, deposit and withdrawal enters the
group's curve once, when the member's next record shows it.
"""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Movement
from schemas.rules.history.returns import Point, Transfer
from schemas.times import UtcTime

ONE_MOMENT = timedelta(minutes=1)
"""Records that are this close make one point. Otherwise a hedge in another member would show as a fall and a rise."""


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


class _Step(NamedTuple):
    """A member's record that has an equity, and what was moved in or out since its last."""

    at: UtcTime
    name: str
    equity: Decimal
    movements: list[Movement]


def merge(members: dict[str, EquityRecords]) -> GroupRecords:
    """A member that joins brings its equity as a deposit."""
    firsts = {name: records.points[0] for name, records in members.items()}
    founders = _founders(members)
    equities = {name: firsts[name].equity or Decimal(0) for name in founders}
    points = [Point(min(firsts[name].at for name in founders), sum(equities.values(), Decimal(0)))]
    transfers: list[Transfer] = []

    steps = heapq.merge(
        *(_steps(name, records, joins=name not in founders) for name, records in members.items()),
        key=lambda step: step.at,
    )
    for moment in _moments(steps):
        for step in moment:
            equities[step.name] = step.equity
        # `Stretch.follow` gives a transfer to the first point at its time, so no two points may share one.
        at = max(moment[-1].at, points[-1].at + timedelta(microseconds=1))
        points.append(Point(at, sum(equities.values(), Decimal(0))))
        transfers += [Transfer(at, movement) for step in moment for movement in step.movements]
    return GroupRecords(points, transfers, {name: first for name, first in firsts.items() if name not in founders})


def sampled(points: Sequence[Point], most: int) -> list[Point]:
    """Both ends, and between them the last point by each of some evenly spread times."""
    if len(points) <= most:
        return list(points)
    slot = (points[-1].at - points[0].at) / (most - 1)
    last_in_slot = {min(most - 2, (point.at - points[0].at) // slot): point for point in points[1:]}
    return [points[0], *last_in_slot.values()]


def _founders(members: dict[str, EquityRecords]) -> list[str]:
    """Those that are there when the period begins. If none is, those whose records begin first, and together."""
    early = [name for name, records in members.items() if not records.begins_late]
    if early:
        return early
    began_at = min(records.points[0].at for records in members.values())
    changes = [_first_change(records) for records in members.values()]
    until = min([began_at + ONE_MOMENT, *filter(None, changes)])
    return [name for name, records in members.items() if records.points[0].at <= until]


def _first_change(records: EquityRecords) -> UtcTime | None:
    first = records.points[0]
    return next((point.at for point in records.points if point.equity != first.equity), None)


def _steps(name: str, records: EquityRecords, *, joins: bool) -> Iterator[_Step]:
    first, *later = records.points
    assert first.equity is not None
    if joins:
        brought = Movement(
            movement_id=name, kind="transfer", moved_at=first.at, cash=Decimal(0), transferred=first.equity
        )
        yield _Step(first.at, name, first.equity, [brought])
    transfers = deque(records.transfers)
    for point in later:
        if point.equity is None:
            continue
        movements = []
        while transfers and transfers[0].shown_at <= point.at:
            movements.append(transfers.popleft().movement)
        yield _Step(point.at, name, point.equity, movements)


def _moments(steps: Iterator[_Step]) -> Iterator[list[_Step]]:
    """A step that moves money stands alone, so that gains before and after it each count on their own base."""
    moment: list[_Step] = []
    for step in steps:
        if moment and _is_apart(step, moment):
            yield moment
            moment = []
        moment.append(step)
    if moment:
        yield moment


def _is_apart(step: _Step, moment: list[_Step]) -> bool:
    moves_money = bool(step.movements or moment[-1].movements)
    return step.at - moment[0].at > ONE_MOMENT or (moves_money and step.at != moment[-1].at)
