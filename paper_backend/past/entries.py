"""An account's fills, cash movements and splits as one sequence, in the order in which they were entered."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from paper_backend.ledger import Ledger
from paper_backend.repository.cash_movements import CashMovementRepository, MovementRow
from paper_backend.repository.fills import FillRepository, FillRow
from paper_backend.repository.splits import SplitChange, SplitRepository
from schemas.times import UtcTime


class NumberedFill(NamedTuple):
    """A fill, and its number in its table."""

    number: int
    fill: FillRow


Entry = NumberedFill | MovementRow | SplitChange


class Place(NamedTuple):
    """A place in the sequence: the number of the last entry of each kind that comes before it, or 0."""

    fill: int = 0
    movement: int = 0
    split: int = 0

    def after(self, entry: Entry) -> "Place":
        if isinstance(entry, NumberedFill):
            return Place(entry.number, self.movement, self.split)
        if isinstance(entry, MovementRow):
            return Place(self.fill, entry.number, self.split)
        return Place(self.fill, self.movement, entry.number)


def entries_after(ledger: Ledger, place: Place) -> Iterator[Entry]:
    """They are read as they are needed, so take them inside one transaction."""
    db = ledger.db
    fills = map(NumberedFill._make, FillRepository(db).after(ledger.account_id, place.fill))
    movements = CashMovementRepository(db).after(ledger.account_id, place.movement)
    splits = SplitRepository(db).changes_after(ledger.account_id, place.split)
    kinds: list[Iterator[Entry]] = [fills, movements, splits]
    return iter(heapq.merge(*kinds, key=rank))


def rank(entry: Entry) -> tuple[int, int, int]:
    """Higher for an entry that was made later, whatever the clock said."""
    if isinstance(entry, NumberedFill):
        return entry.number, 0, 0
    if isinstance(entry, MovementRow):
        return entry.after_fill, entry.number, 0
    return entry.after_fill, entry.after_movement, entry.number


def time_of(entry: Entry) -> UtcTime:
    if isinstance(entry, NumberedFill):
        return entry.fill.executed_at
    if isinstance(entry, MovementRow):
        return entry.moved_at
    return entry.applied_at
