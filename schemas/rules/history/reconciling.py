"""Which fills and movements lead from one record to the next, and what they leave unexplained.

Times alone cannot tell. A broker may date a deposit a day before its cash arrives, and in a sandbox many things happen
in one second. So the times give a first guess, and the cash and the quantities decide.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Fill, Movement
from schemas.instruments import Instrument, key_of, signed
from schemas.rules.history.books import NOT_HELD, Books, Held
from schemas.rules.history.realized import Realized, realized_by
from schemas.rules.holdings import CENT
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime, UtcTime

LONGEST_LAG = timedelta(days=4)
"""How far an entry's time may be from that of the record in which it shows."""
SAME_MOMENT = timedelta(seconds=1)
"""An entry that is this close to a record may be on either side of it."""
MOST_SHIFTED = 25
"""By how many entries the first guess may be wrong."""

FEE_FOR_A_TRADE = Decimal(10)
FEE_FOR_A_CONTRACT = Decimal(1)
FEE_SHARE = Decimal("0.0005")
"""Cash that is missing beside a trade counts as its fee, up to the sum of these three."""
COIN_FEE_SHARE = Decimal("0.003")
"""The fee for a coin comes out of the coins bought."""
SPLIT_TOLERANCE = Decimal("0.005")


class Step(NamedTuple):
    """What happened between a record and the one before it."""

    fills: Sequence[Fill] = ()
    movements: Sequence[Movement] = ()
    realized: Sequence[Realized] = ()
    """For these fills, and for those of the steps just before that had no books."""
    unexplained_cash: Decimal | None = None
    unexplained_holdings: bool = False


class Reconciler:
    """Call `step` for each record, oldest first. It takes the entries that the record shows, in their order."""

    def __init__(self, earlier: Books | None, fills: Sequence[Fill], movements: Sequence[Movement]) -> None:
        """`earlier` are the books before the first step. The entries are those that they do not show, oldest first."""
        self._earlier = earlier
        self._fills = fills
        self._movements = list(movements)
        self._fills_taken = 0
        self._place_of_fill = {fill.trade.trade_id: place for place, fill in enumerate(fills)}
        # The entries that records without books have taken since `_earlier`.
        self._unchecked_fills: list[Fill] = []
        self._unchecked_movements: list[Movement] = []

    def step(self, at: UtcTime, books: Books | None, newest_trade_id: str | None) -> Step:
        """`books` is None for a record that has only an equity."""
        if books is None:
            step = self._take(self._count_fills_until(at), range(self._count_movements_until(at)))
            self._unchecked_fills += step.fills
            self._unchecked_movements += step.movements
            return step

        fill_count = self._count_fills_until(at - SAME_MOMENT)
        if newest_trade_id in self._place_of_fill:
            fill_count = self._place_of_fill[newest_trade_id] + 1 - self._fills_taken
        fill_count = max(0, fill_count)
        movement_count = self._count_movements_until(at - SAME_MOMENT)
        if self._earlier is books and not fill_count and not movement_count:
            return Step()
        # To the cent if possible, or a small withdrawal beside a trade would pass for its fee.
        found = self._search(at, books, fill_count, movement_count, exactly=True)
        if found is None:
            found = self._search(at, books, fill_count, self._count_movements_until(at), exactly=False)
        if found is None:
            found = fill_count, range(movement_count)
        step = self._take(*found)
        return self._checked(step, at, books)

    def _search(
        self, at: UtcTime, books: Books, likely_fills: int, likely_movements: int, *, exactly: bool
    ) -> tuple[int, Sequence[int]] | None:
        """How many fills, and which movements, explain the books."""
        earlier = self._earlier
        if earlier is None:
            return None
        for fill_count in _nearest(likely_fills, 0, len(self._fills) - self._fills_taken):
            fills = [*self._unchecked_fills, *self._next_fills(fill_count)]
            if fill_count > likely_fills and fills[-1].trade.executed_at > at + LONGEST_LAG:
                continue
            cash = _CashOfFills.of(fills)
            for places in self._choices_of_movements(at, likely_movements):
                movements = [*self._unchecked_movements, *(self._movements[place] for place in places)]
                if cash.unexplained(books.cash - earlier.cash, movements, exactly=exactly) is not None:
                    continue
                if not _unexplained_instruments(earlier, books, fills, movements, at):
                    return fill_count, places
        return None

    def _choices_of_movements(self, at: UtcTime, likely: int) -> Iterator[Sequence[int]]:
        """Places in the list. The oldest few come first, and then any one that has overtaken those before it."""
        overdue = self._count_movements_until(at - LONGEST_LAG)
        possible = self._count_movements_until(at + LONGEST_LAG, most=likely + MOST_SHIFTED)
        for count in _nearest(likely, overdue, possible):
            yield range(count)
        for place in range(overdue + 1, min(possible, overdue + MOST_SHIFTED)):
            yield [*range(overdue), place]

    def _take(self, fill_count: int, places: Sequence[int]) -> Step:
        step = Step(self._next_fills(fill_count), [self._movements[place] for place in places])
        self._fills_taken += fill_count
        for place in reversed(places):
            del self._movements[place]
        return step

    def _checked(self, step: Step, at: UtcTime, books: Books) -> Step:
        earlier = self._earlier
        fills = [*self._unchecked_fills, *step.fills]
        movements = [*self._unchecked_movements, *step.movements]
        self._earlier = books
        self._unchecked_fills = []
        self._unchecked_movements = []
        step = step._replace(realized=realized_by(fills, movements, earlier, books))
        if earlier is None:
            return step
        return step._replace(
            unexplained_cash=_CashOfFills.of(fills).unexplained(books.cash - earlier.cash, movements),
            unexplained_holdings=bool(_unexplained_instruments(earlier, books, fills, movements, at)),
        )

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


def cash_of(fill: Fill) -> Decimal:
    """What the fill added to the cash, as far as is known."""
    if fill.cash is not None:
        return fill.cash
    trade = fill.trade
    return -signed(trade.side, trade.quantity) * trade.price * key_of(trade).multiplier


class _CashOfFills(NamedTuple):
    amount: Decimal
    rounding: Decimal
    """By how much the backend's rounding may differ, either way."""
    possible_fees: Decimal

    @classmethod
    def of(cls, fills: Sequence[Fill]) -> "_CashOfFills":
        fees = Decimal(0)
        for fill in fills:
            if fill.cash is None:
                contracts = fill.trade.quantity if fill.trade.option_type else 0
                fees += FEE_FOR_A_TRADE + FEE_FOR_A_CONTRACT * contracts + FEE_SHARE * abs(cash_of(fill))
        amounts = [cash_of(fill) for fill in fills]
        rounded = sum(1 for amount in amounts if amount * 100 != int(amount * 100))
        return cls(sum(amounts, Decimal(0)), CENT * rounded, fees)

    def unexplained(self, change: Decimal, movements: Sequence[Movement], *, exactly: bool = False) -> Decimal | None:
        """How much of a change in cash neither the fills nor the movements explain. None if they do."""
        left = change - self.amount - sum(movement.cash for movement in movements)
        rounding = self.rounding + CENT / 2
        if exactly:
            return None if abs(left) < rounding else left
        # A broker may list a fee a day after it took it, when it has already counted as a trade's.
        listed_fees = -sum(movement.cash for movement in movements if movement.kind == "fee" and movement.cash < 0)
        if -rounding - self.possible_fees < left < rounding + listed_fees:
            return None
        return left


def _nearest(likely: int, lowest: int, highest: int) -> Iterator[int]:
    """`likely`, then the numbers above it, then those below it."""
    yield from range(max(likely, lowest), min(highest, likely + MOST_SHIFTED) + 1)
    yield from range(min(likely - 1, highest), max(lowest, likely - MOST_SHIFTED) - 1, -1)


def _unexplained_instruments(
    earlier: Books, later: Books, fills: Sequence[Fill], movements: Sequence[Movement], at: UtcTime
) -> list[Instrument]:
    traded: dict[Instrument, Decimal] = defaultdict(Decimal)
    coins_bought: dict[Instrument, Decimal] = defaultdict(Decimal)
    for fill in fills:
        trade = fill.trade
        traded[key_of(trade)] += signed(trade.side, trade.quantity)
        if trade.side == "buy" and trade.symbol.endswith(("USD", "USDT", "USDC", "/BTC")):
            coins_bought[key_of(trade)] += trade.quantity
    adjusted = {symbol_key(symbol) for movement in movements for symbol in movement.symbols}
    today = NewYorkTime.of(at).date()

    def is_explained(key: Instrument) -> bool:
        before = earlier.held.get(key, NOT_HELD)
        after = later.held.get(key, NOT_HELD)
        if before.quantity is None or after.quantity is None or key.symbol in adjusted:
            return True
        missing = before.quantity + traded.get(key, 0) - after.quantity
        if 0 <= missing <= COIN_FEE_SHARE * coins_bought.get(key, 0):
            return True
        has_expired = key.expiration is not None and key.expiration <= today and after.quantity == 0
        return has_expired or (key not in traded and _is_split(before, after))

    return [key for key in {*earlier.held, *later.held, *traded} if not is_explained(key)]


def _is_split(before: Held, after: Held) -> bool:
    """A split changes the quantity by at least a fiftieth, and leaves what the whole position cost."""
    if not (before.cost and after.cost and before.quantity and after.quantity):
        return False
    if abs(after.quantity / before.quantity - 1) < 4 * SPLIT_TOLERANCE:
        return False
    return abs(after.cost / before.cost - 1) < SPLIT_TOLERANCE
