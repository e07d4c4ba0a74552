"""Putting the records of several accounts, which were made at different times, into one order.

A record says only that its gain came at some time since the member's last one. So where another member was recorded
shortly before, the gain is counted at that moment. Otherwise a hedge in another account would show as a fall and a
rise, and a gain of several days would be measured against money that came in the last second.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Movement
from schemas.times import UtcTime

SHORTLY = timedelta(minutes=1)


class MemberStep(NamedTuple):
    """From one of a member's records that has an equity to its next."""

    name: str
    after: UtcTime
    at: UtcTime
    change: Decimal
    """In its equity."""
    movements: list[Movement]
    """What was moved in or out."""


@dataclass
class GroupMoment:
    """At most one step of each member."""

    at: UtcTime
    last_at: UtcTime
    gains: list[MemberStep] = field(default_factory=list)
    """The steps that move no money. They count first."""
    with_money: MemberStep | None = None


def moments(steps: Iterable[MemberStep]) -> list[GroupMoment]:
    """`steps` are in the order of their ends. One that moves money is never counted earlier."""
    found: list[GroupMoment] = []
    # By member: the index of the first moment that its next step may join.
    first_free: dict[str, int] = {}
    for step in steps:
        index = len(found)
        while not step.movements and index > first_free.get(step.name, 0) and _may_join(step, found[index - 1]):
            index -= 1
        if index == len(found):
            found.append(GroupMoment(step.at, step.at))
        moment = found[index]
        moment.last_at = step.at
        if step.movements:
            moment.with_money = step
        else:
            moment.gains.append(step)
        first_free[step.name] = index + 1
    return found


def _may_join(step: MemberStep, moment: GroupMoment) -> bool:
    is_mostly_before = moment.at - step.after >= step.at - moment.at
    return is_mostly_before and step.at - moment.last_at <= SHORTLY
