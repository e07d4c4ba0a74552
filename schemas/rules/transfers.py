"""How much of the day's change in equity was moved in or out, and so is neither gain nor loss."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from schemas.rules.holdings import CENT


class Transaction(NamedTuple):
    """One transaction of any kind. None stands for an amount that is not known."""

    cash: Decimal | None
    """What it added to the cash."""
    transferred: Decimal | None
    """What it brought in from outside the account. It is 0 for a trade, a dividend or a fee."""


class DayMovements(NamedTuple):
    """The latest transactions, for a backend that does not say at what moment it took its opening balances."""

    newest_first: Sequence[Transaction] = ()
    likely: int = 0
    """How many of them are dated today, and so are likely to have come after that moment."""
    certain: int = 0
    """How many of them must have come after it."""


def net_transfers(day: DayMovements, cash_change: Decimal | None) -> Decimal | None:
    """What was transferred in, less what was transferred out, since the opening balances. None if it is not known.

    `cash_change` is the cash less the opening cash. The transactions that add up to it are those that came since.
    """
    count = _count_since_opening(day, cash_change)
    if count is None:
        return None
    amounts = [movement.transferred for movement in day.newest_first[:count]]
    if None in amounts:
        return None
    return sum((amount for amount in amounts if amount), Decimal(0))


def _count_since_opening(day: DayMovements, cash_change: Decimal | None) -> int | None:
    """None if no count explains the cash, as when a deposit is in the balance and not yet in the list."""
    if cash_change is None or any(movement.cash is None for movement in day.newest_first[: day.likely]):
        return day.likely  # there is nothing to check it against
    sums = [Decimal(0)]
    for movement in day.newest_first:
        if movement.cash is None:
            break
        sums.append(sums[-1] + movement.cash)
    fitting = [count for count in range(day.certain, len(sums)) if abs(sums[count] - cash_change) <= CENT]
    return min(fitting, key=lambda count: abs(count - day.likely), default=None)
