"""Which records are dropped as they age. One in which the holdings changed is kept for good."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from schemas.times import NEW_YORK, UtcTime

_MICROSECOND = timedelta(microseconds=1)
_CLOSE = time(16)


class Outline(NamedTuple):
    """As much of a record as it takes to decide."""

    at: UtcTime
    holdings: str | None
    """The digests of `books`. None where the record does not have them."""
    orders: str | None
    moves_cash: bool
    """Whether it shows a movement, or something unexplained. The return then needs the record just before it."""


class Tier(NamedTuple):
    """Of the records that are older than `age`, the last of each slot is kept."""

    age: timedelta
    longest_slot: timedelta
    slot_of: Callable[[datetime], Hashable]
    keeps_orders: bool
    """Whether a change of the pending trades is reason enough to keep one."""


def _minute(moment: datetime) -> Hashable:
    return moment.timestamp() // 60


def _quarter_hour(moment: datetime) -> Hashable:
    return moment.timestamp() // 900


def _part_of_day(moment: datetime) -> Hashable:
    """Each day has two closes: the exchange's, and midnight for a market that never shuts."""
    local = moment.astimezone(NEW_YORK)
    return local.date(), local.time() < _CLOSE


TIERS = (
    Tier(timedelta(minutes=15), timedelta(minutes=1), _minute, keeps_orders=True),
    Tier(timedelta(days=2), timedelta(minutes=15), _quarter_hour, keeps_orders=True),
    Tier(timedelta(days=14), timedelta(hours=17), _part_of_day, keeps_orders=False),
)


def dropped(records: Sequence[Outline], tier: Tier) -> Iterator[UtcTime]:
    """Of consecutive records, oldest first. The first and the last are kept, since their neighbours are not known."""
    slots = [tier.slot_of(record.at - _MICROSECOND) for record in records]  # so that 16:00:00 ends its slot
    for place, (earlier, record) in enumerate(itertools.pairwise(records[:-1]), 1):
        has_changed = record.holdings != earlier.holdings or (tier.keeps_orders and record.orders != earlier.orders)
        is_needed = has_changed or record.moves_cash or records[place + 1].moves_cash
        if slots[place] == slots[place + 1] and not is_needed:
            yield record.at
