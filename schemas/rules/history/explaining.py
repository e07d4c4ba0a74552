"""Whether some fills and movements explain a change in cash, or in quantities."""

import enum
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from schemas.activity import Fill, Movement
from schemas.instruments import Instrument, key_of, signed
from schemas.rules.history.books import NOT_HELD, Books, Held
from schemas.rules.holdings import CENT
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime, UtcTime

FEE_FOR_THE_FIRST_TRADE = Decimal(10)
FEE_FOR_A_FURTHER_TRADE = Decimal(2)
FEE_FOR_A_CONTRACT = Decimal(1)
FEE_SHARE = Decimal("0.0005")
"""Cash that is missing beside some trades counts as their fees, up to the sum of these four."""
COIN_FEE_SHARE = Decimal("0.003")
"""The fee for a coin comes out of the coins bought."""
SMALLEST_SPLIT = Decimal("0.02")
SPLIT_COST_TOLERANCE = Decimal("0.005")


def cash_of(fill: Fill) -> Decimal:
    """What the fill added to the cash, as far as is known."""
    if fill.cash is not None:
        return fill.cash
    trade = fill.trade
    return -signed(trade.side, trade.quantity) * trade.price * key_of(trade).multiplier


class CashOfFills(NamedTuple):
    """What some fills added to the cash."""

    amount: Decimal
    rounding: Decimal
    """By how much the backend's rounding may differ, either way."""
    possible_fees: Decimal

    @classmethod
    def of(cls, fills: Sequence[Fill]) -> "CashOfFills":
        fees = Decimal(0)
        for fill in fills:
            if fill.cash is None:
                contracts = fill.trade.quantity if fill.trade.option_type else 0
                fees += FEE_FOR_A_FURTHER_TRADE if fees else FEE_FOR_THE_FIRST_TRADE
                fees += FEE_FOR_A_CONTRACT * contracts + FEE_SHARE * abs(cash_of(fill))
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


class Cause(enum.Enum):
    """Why a quantity differs from what the entries lead to."""

    COIN_FEE = enum.auto()
    EXPIRY = enum.auto()
    SPLIT = enum.auto()
    UNKNOWN = enum.auto()


def causes_of_differences(
    earlier: Books, later: Books, fills: Sequence[Fill], movements: Sequence[Movement], at: UtcTime
) -> set[Cause]:
    """Empty if the entries explain every quantity."""
    traded: dict[Instrument, Decimal] = defaultdict(Decimal)
    coins_bought: dict[Instrument, Decimal] = defaultdict(Decimal)
    for fill in fills:
        trade = fill.trade
        traded[key_of(trade)] += signed(trade.side, trade.quantity)
        if trade.side == "buy" and trade.symbol.endswith(("USD", "USDT", "USDC", "/BTC")):
            coins_bought[key_of(trade)] += trade.quantity
    adjusted = {symbol_key(symbol) for movement in movements for symbol in movement.symbols}
    today = NewYorkTime.of(at).date()

    causes = set()
    for key in {*earlier.held, *later.held, *traded}:
        before = earlier.held.get(key, NOT_HELD)
        after = later.held.get(key, NOT_HELD)
        if before.quantity is None or after.quantity is None or key.symbol in adjusted:
            continue
        missing = before.quantity + traded.get(key, 0) - after.quantity
        if missing == 0:
            continue
        if 0 < missing <= COIN_FEE_SHARE * coins_bought.get(key, 0):
            causes.add(Cause.COIN_FEE)
        elif key.expiration is not None and key.expiration <= today and after.quantity == 0:
            causes.add(Cause.EXPIRY)
        elif key not in traded and _is_split(before, after):
            causes.add(Cause.SPLIT)
        else:
            causes.add(Cause.UNKNOWN)
    return causes


def _is_split(before: Held, after: Held) -> bool:
    """A split changes neither the position's cost nor its value. Shares that arrive at no cost change its value."""
    if not (before.quantity and before.cost and before.value and after.quantity and after.cost and after.value):
        return False
    ratio = after.quantity / before.quantity
    if abs(ratio - 1) < SMALLEST_SPLIT or abs(after.cost / before.cost - 1) > SPLIT_COST_TOLERANCE:
        return False
    growth = after.value / before.value
    return abs(growth - 1) < abs(growth - ratio) / 2
