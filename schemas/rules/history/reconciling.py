"""Which fills and movements lead from one record to the next, and what they leave unexplained.

Times alone cannot tell. A broker may date a deposit a day before its cash arrives, and in a sandbox many things happen
in one second. So the times give a first guess, and the cash and the quantities decide.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Fill, Movement
from schemas.rules.history.books import Books
from schemas.rules.history.explaining import CashOfFills, Cause, causes_of_differences
from schemas.rules.history.realized import Realized, realized_by
from schemas.times import UtcTime

LONGEST_ENTRY_LAG = timedelta(days=4)
"""How far an entry's time may be from that of the record in which it shows."""
SAME_MOMENT = timedelta(seconds=1)
"""An entry that is this close to a record may be on either side of it."""
MOST_SHIFTED = 25
"""By how many entries the first guess may be wrong."""
MOST_FILLS_TO_VARY = 200
"""A step with more keeps its first guess of them, since each other guess must add them all up."""
LIFETIME_TOLERANCE = Decimal("0.001")
"""The share of its first equity by which an account's whole past may fail to add up."""


class Step(NamedTuple):
    """What happened between a record and the one before it."""

    fills: Sequence[Fill] = ()
    movements: Sequence[Movement] = ()
    realized: Sequence[Realized] = ()
    """For these fills, and for those of the steps just before that had no books."""
    unexplained_cash: Decimal | None = None
    unexplained_holdings: bool = False
    unlisted_expiry: bool = False
    """An option has expired, and no fill says at what profit."""
    is_exact: bool = True
    """False if anything is unexplained, or was taken for a fee, an expiry or a split that the backend may yet list."""


class _Choice(NamedTuple):
    """Some of the entries that are not yet taken."""

    fill_count: int
    movement_places: Sequence[int]


class Reconciler:
    """Call `step` for each record, oldest first. It takes the entries that the record shows, in their order."""

    def __init__(
        self,
        earlier: Books | None,
        fills: Sequence[Fill],
        movements: Sequence[Movement],
        *,
        first_equity: Decimal | None = None,
        is_a_ledger: bool = False,
    ) -> None:
        """`earlier` are the books before the first step. The entries are those that they do not show, oldest first.

        Give `first_equity` if the first records have no books, and the entries reach back to the account's opening.
        A ledger's entries are in the order in which they took effect, however far off their times are.
        """
        self._earlier = earlier
        self._first_equity = first_equity
        self._is_a_ledger = is_a_ledger
        self._fills = fills
        self._movements = list(movements)
        self._fills_taken = 0
        # How many of the next fills the present record lists itself, and so must take.
        self._fills_listed = 0
        self._place_of_fill = {fill.trade.trade_id: place for place, fill in enumerate(fills)}
        # The entries that records without books have taken since `_earlier`.
        self._unchecked_fills: list[Fill] = []
        self._unchecked_movements: list[Movement] = []
        # What the first record took only because of its time. Its cash may have come later.
        self._taken_by_date: list[Movement] = []

    def revalue(self, books: Books) -> None:
        """Give the last record's own books, if its `step` was given equal ones with older values."""
        self._earlier = books

    def step(self, at: UtcTime, books: Books | None, newest_trade_id: str | None) -> Step:
        """`books` is None for a record that has only an equity. Passing the last step's object again saves work."""
        if books is None:
            step = self._take(_Choice(self._count_fills_until(at), range(self._count_movements_until(at))))
            self._unchecked_fills += step.fills
            self._unchecked_movements += step.movements
            return step

        fill_count = self._count_fills_until(at - SAME_MOMENT)
        self._fills_listed = 0
        if newest_trade_id in self._place_of_fill:
            self._fills_listed = max(0, self._place_of_fill[newest_trade_id] + 1 - self._fills_taken)
            fill_count = self._fills_listed
        guess = _Choice(fill_count, range(self._count_movements_until(at - SAME_MOMENT)))
        earlier = self._earlier
        if earlier is books and not guess.fill_count and not guess.movement_places:
            return Step()
        step = self._first_step(at, books, guess) if earlier is None else self._later_step(at, earlier, books, guess)

        fills, movements = self._with_unchecked(step)
        self._earlier = books
        self._unchecked_fills = []
        self._unchecked_movements = []
        return step._replace(realized=realized_by(fills, movements, earlier, books))

    def _first_step(self, at: UtcTime, books: Books, guess: _Choice) -> Step:
        first_equity = self._first_equity
        if first_equity is None:
            step = self._take(guess)
            recent = [each for each in step.movements if each.moved_at > at - LONGEST_ENTRY_LAG]
            self._taken_by_date = recent[-MOST_SHIFTED:]
            return step

        def unexplained(fills: Sequence[Fill], movements: Sequence[Movement]) -> Decimal | None:
            cash = CashOfFills.of(fills)
            # A practice account is opened with cash for which no deposit is listed.
            left = [cash.unexplained(books.cash - opening, movements) for opening in (Decimal(0), first_equity)]
            least = min((amount or Decimal(0) for amount in left), key=abs)
            return least if abs(least) > LIFETIME_TOLERANCE * abs(first_equity) else None

        step = self._take(self._search(at, guess, lambda *entries: unexplained(*entries) is None) or guess)
        left = unexplained(*self._with_unchecked(step))
        return step._replace(unexplained_cash=left, is_exact=left is None)

    def _later_step(self, at: UtcTime, earlier: Books, books: Books, guess: _Choice) -> Step:
        change = books.cash - earlier.cash

        def causes(fills: Sequence[Fill], movements: Sequence[Movement]) -> set[Cause]:
            return causes_of_differences(earlier, books, fills, movements, at)

        def explains_exactly(fills: Sequence[Fill], movements: Sequence[Movement]) -> bool:
            cash = CashOfFills.of(fills).unexplained(change, movements, exactly=True)
            return cash is None and not causes(fills, movements)

        def explains(fills: Sequence[Fill], movements: Sequence[Movement]) -> bool:
            cash = CashOfFills.of(fills).unexplained(change, movements)
            return cash is None and Cause.UNKNOWN not in causes(fills, movements)

        # Exactly if possible, or a small withdrawal beside a trade would pass for its fee.
        found = self._search(at, guess, explains_exactly)
        if found is not None:
            return self._take(found)
        with_the_latest = guess._replace(movement_places=range(self._count_movements_until(at)))
        found = self._search(at, with_the_latest, explains)
        step = self._take(found or guess)
        fills, movements = self._with_unchecked(step)
        if found is None:
            # The first record may have taken a movement by its date, whose cash has come only now.
            for late in self._taken_by_date:
                if at - late.moved_at < LONGEST_ENTRY_LAG and explains(fills, [late, *movements]):
                    self._taken_by_date.remove(late)
                    step = step._replace(movements=[late, *step.movements])
                    movements = [late, *movements]
                    break
        left = causes(fills, movements)
        return step._replace(
            unexplained_cash=CashOfFills.of(fills).unexplained(change, movements),
            unexplained_holdings=Cause.UNKNOWN in left,
            unlisted_expiry=Cause.EXPIRY in left,
            is_exact=False,
        )

    def _search(
        self, at: UtcTime, guess: _Choice, explains: Callable[[Sequence[Fill], Sequence[Movement]], bool]
    ) -> _Choice | None:
        """The choice nearest to the guess that explains the record. The guess of fills is the surer of the two."""
        choices_of_movements = self._choices_of_movements(at, len(guess.movement_places))
        choices = itertools.product(
            _nearest(guess.fill_count, self._fills_listed, self._count_possible_fills(at, guess)), choices_of_movements
        )
        for fill_count, places in choices:
            entries = Step(self._next_fills(fill_count), [self._movements[place] for place in places])
            if explains(*self._with_unchecked(entries)):
                return _Choice(fill_count, places)
            if len(self._unchecked_fills) + fill_count > MOST_FILLS_TO_VARY and fill_count != guess.fill_count:
                break
        return None

    def _count_possible_fills(self, at: UtcTime, guess: _Choice) -> int:
        further = self._next_fills(guess.fill_count + MOST_SHIFTED)[guess.fill_count :]
        return guess.fill_count + sum(1 for fill in further if fill.trade.executed_at <= at + LONGEST_ENTRY_LAG)

    def _with_unchecked(self, step: Step) -> tuple[list[Fill], list[Movement]]:
        """All the entries since the last books."""
        return [*self._unchecked_fills, *step.fills], [*self._unchecked_movements, *step.movements]

    def _choices_of_movements(self, at: UtcTime, likely: int) -> Iterator[Sequence[int]]:
        """Places in the list. The oldest few come first, and then any one that has overtaken those before it."""
        overdue = 0 if self._is_a_ledger else self._count_movements_until(at - LONGEST_ENTRY_LAG)
        possible = self._count_movements_until(at + LONGEST_ENTRY_LAG, most=likely + MOST_SHIFTED)
        for count in _nearest(likely, overdue, possible):
            yield range(count)
        for place in range(overdue + 1, min(possible, overdue + MOST_SHIFTED)):
            yield [*range(overdue), place]

    def _take(self, choice: _Choice) -> Step:
        step = Step(self._next_fills(choice.fill_count), [self._movements[place] for place in choice.movement_places])
        self._fills_taken += choice.fill_count
        for place in reversed(choice.movement_places):
            del self._movements[place]
        return step

    def _next_fills(self, count: int) -> Sequence[Fill]:
        return self._fills[self._fills_taken : self._fills_taken + count]

    def _count_fills_until(self, moment: UtcTime) -> int:
        end = self._fills_taken
        while end < len(self._fills) and self._fills[end].trade.executed_at <= moment:
            end += 1
        return end - self._fills_taken

    def _count_movements_until(self, moment: UtcTime, most: int | None = None) -> int:
        candidates = itertools.islice(self._movements, most)
        return sum(1 for _ in itertools.takewhile(lambda movement: movement.moved_at <= moment, candidates))


def _nearest(likely: int, lowest: int, highest: int) -> Iterator[int]:
    """`likely`, then the numbers above it, then those below it."""
    yield from range(max(likely, lowest), min(highest, likely + MOST_SHIFTED) + 1)
    yield from range(min(likely - 1, highest), max(lowest, likely - MOST_SHIFTED) - 1, -1)
