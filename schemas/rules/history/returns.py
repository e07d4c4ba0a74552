"""The time-weighted return, and the deepest fall, over a run of records.

The return is that of a dollar which stayed in the account throughout. It is chained from one record to the next, with
what was deposited in between taken out.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import msgspec

from schemas.activity import Movement
from schemas.rules.assembly import total
from schemas.times import UtcTime

AT_THE_RECORD = timedelta(seconds=2)
"""A deposit that came this shortly before a record has earned nothing by then."""
LONGEST_PAUSE = timedelta(days=4, hours=12)
"""A long weekend. Records that are further apart have a gap between them."""

ESTIMATE_TOLERANCE = Decimal("0.0025")
"""A return is called an estimate if the unknown equity at the time of a transfer could move it by more than this."""

_ONE = Decimal(1)


class Point(NamedTuple):
    """A record's equity, and what `Step` says of it."""

    at: UtcTime
    equity: Decimal | None
    unexplained_cash: Decimal | None = None
    unexplained_holdings: bool = False


class Transfer(NamedTuple):
    """A movement from or to the outside, and the time of the record in which it first shows."""

    shown_at: UtcTime
    movement: Movement


class Stretch(msgspec.Struct, kw_only=True):
    """What is known of the time from one record that has an equity to a later one.

    Stretches can be joined, so the database keeps those of the distant past, and a long period costs little more than
    a short one. This struct is part of its format.
    """

    last_at: UtcTime
    last_equity: Decimal
    deposits: Decimal | None = Decimal(0)
    """Less withdrawals. None if the value of a transfer is not known."""
    growth: Decimal | None = _ONE
    """What became of one dollar. None if that has no meaning, as when the equity was below zero."""
    highest: Decimal = _ONE
    lowest: Decimal = _ONE
    deepest_fall: Decimal = Decimal(0)
    """From any high of `growth` to a later low, as a share of that high."""
    unexplained_cash: tuple[UtcTime, Decimal] | None = None
    """When cash last moved for no known reason, and how much."""
    unexplained_holdings: UtcTime | None = None
    gap: tuple[UtcTime, UtcTime] | None = None
    """The longest time without an equity, if that is over `LONGEST_PAUSE`."""
    estimated_at: UtcTime | None = None
    """The last record whose return is an estimate."""

    def follow(self, points: Iterable[Point], transfers: Sequence[Transfer]) -> None:
        """Go on through later records. `transfers` are those that they show. Both are oldest first.

        It ends at the last of them that has an equity.
        """
        waiting: list[Movement] = []
        next_transfer = 0
        for point in points:
            while next_transfer < len(transfers) and transfers[next_transfer].shown_at <= point.at:
                waiting.append(transfers[next_transfer].movement)
                next_transfer += 1
            if point.unexplained_cash is not None:
                self.unexplained_cash = point.at, point.unexplained_cash
            if point.unexplained_holdings:
                self.unexplained_holdings = point.at
            if point.equity is not None:
                self._move_to(point.at, point.equity, waiting)
                waiting = []

    def join(self, later: "Stretch") -> None:
        """Go on through a stretch that begins where this one ends."""
        self._grow(later.growth, later.highest, later.lowest)
        self.deepest_fall = max(self.deepest_fall, later.deepest_fall)
        self.deposits = total([self.deposits, later.deposits])
        self.unexplained_cash = later.unexplained_cash or self.unexplained_cash
        self.unexplained_holdings = later.unexplained_holdings or self.unexplained_holdings
        self.estimated_at = later.estimated_at or self.estimated_at
        if later.gap:
            self._note_gap(*later.gap)
        self.last_at = later.last_at
        self.last_equity = later.last_equity

    def _move_to(self, at: UtcTime, equity: Decimal, transfers: Sequence[Movement]) -> None:
        growth: Decimal | None = _ONE
        if transfers:
            self.deposits = total([self.deposits, *(transfer.transferred for transfer in transfers)])
            growth, is_estimate = _growth_with(transfers, Point(self.last_at, self.last_equity), Point(at, equity))
            if is_estimate:
                self.estimated_at = at
        elif equity != self.last_equity:
            growth = _growth(equity - self.last_equity, self.last_equity)
        if growth != _ONE:
            self._grow(growth, growth or Decimal(0), growth or Decimal(0))
        if at - self.last_at > LONGEST_PAUSE:
            self._note_gap(self.last_at, at)
        self.last_at = at
        self.last_equity = equity

    def _grow(self, growth: Decimal | None, highest: Decimal, lowest: Decimal) -> None:
        if self.growth is None or growth is None:
            self.growth = None
            return
        self.deepest_fall = max(self.deepest_fall, 1 - self.growth * lowest / self.highest)
        self.highest = max(self.highest, self.growth * highest)
        self.lowest = min(self.lowest, self.growth * lowest)
        self.growth *= growth

    def _note_gap(self, start: UtcTime, end: UtcTime) -> None:
        if self.gap is None or end - start > self.gap[1] - self.gap[0]:
            self.gap = start, end


def _growth(gain: Decimal, invested: Decimal) -> Decimal | None:
    if invested <= 0 or invested + gain < 0:
        return None
    return 1 + gain / invested


def _growth_with(transfers: Sequence[Movement], start: Point, end: Point) -> tuple[Decimal | None, bool]:
    """By the modified Dietz method, and whether that is only an estimate. It is exact for a transfer at the end."""
    assert start.equity is not None and end.equity is not None
    deposits = Decimal(0)
    # What was invested on average: by the transfers' times, and at the least and the most whenever they came.
    likely = least = most = start.equity
    for transfer in transfers:
        amount = transfer.transferred
        if amount is None:
            return None, False
        deposits += amount
        if abs(end.at - transfer.moved_at) <= AT_THE_RECORD:
            continue
        least += min(amount, Decimal(0))
        most += max(amount, Decimal(0))
        if start.at < transfer.moved_at < end.at:
            likely += amount * Decimal((end.at - transfer.moved_at) / (end.at - start.at))
        else:
            # The records show that its time is wrong. The larger base can only understate a gain or a loss.
            likely += max(amount, Decimal(0))
    gain = end.equity - start.equity - deposits
    if gain == 0:
        return _ONE, False
    if start.equity == 0:
        return _growth(gain, deposits), False  # nothing was earned before they came
    highest = _growth(gain, least)
    lowest = _growth(gain, most)
    is_estimate = highest is None or lowest is None or abs(highest - lowest) > ESTIMATE_TOLERANCE
    return _growth(gain, likely), is_estimate
