"""Schwab's cash, and the funds that it reports both as cash and as positions."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import combinations

from backends.brokerage.rows import Row
from schemas.rules.assembly import total

MAX_CASH_FUNDS = 8
"""Every combination of this many is tried."""
TOLERANCE = Decimal("0.01")
"""The share by which a fund's position and its balance may differ, as by a dividend that only one of them has yet."""


def cash(balances: Row) -> Decimal | None:
    """The cash, less any debt. With a margin loan `cashBalance` is 0, and the debt is in `marginBalance`."""
    if not balances.has("cashBalance"):
        return balances.number("totalCash")
    parts = ["cashBalance", "moneyMarketFund", "marginBalance", "shortBalance"]
    return total(balances.number(part) for part in parts if balances.has(part))


def change(opening: Decimal | None, current: Decimal | None) -> Decimal | None:
    if opening is None or current is None:
        return None
    return current - opening


def without_funds_in_cash(positions: Iterable[object], balances: Row) -> list[object]:
    """The positions, less the money-market and sweep funds that `cash` already counts.

    Nothing in a position says whether it is in the balance: a fund that the owner has bought often is not. Those that
    are, together make up the amount that is counted twice.
    """
    rows = [Row(fields) for fields in positions]
    funds = [row for row in rows if _is_cash_fund(row)][:MAX_CASH_FUNDS]
    if not funds:
        return [row.fields for row in rows]
    in_cash: Sequence[Row] = ()
    for amount in _amounts_counted_twice(rows, balances):
        in_cash = _funds_worth(amount, funds)
        if in_cash:
            break
    return [row.fields for row in rows if row not in in_cash]


def _is_cash_fund(position: Row) -> bool:
    held = position.child("instrument")
    return held.text("assetType") == "CASH_EQUIVALENT" or held.text("type") in ("MONEY_MARKET_FUND", "SWEEP_VEHICLE")


def _amounts_counted_twice(positions: Iterable[Row], balances: Row) -> list[Decimal]:
    """What it may be, the surest first: the excess over Schwab's own total, and then the balance of such funds."""
    in_funds = balances.number("moneyMarketFund") or Decimal(0)
    our_equity = total([cash(balances), *(row.number("marketValue") for row in positions)])
    excess = change(balances.number("liquidationValue"), our_equity)
    if excess is None:
        return [in_funds]
    if excess < in_funds / 2:
        return [excess]  # Schwab's total shows that the balance is other money than the positions
    return [excess, in_funds]


def _funds_worth(amount: Decimal, funds: Sequence[Row]) -> Sequence[Row]:
    """The funds whose values add up to `amount`, or none."""

    def difference(group: Sequence[Row]) -> Decimal:
        return abs(amount - sum(fund.number("marketValue") or 0 for fund in group))

    groups = [group for size in range(len(funds) + 1) for group in combinations(funds, size)]
    nearest = min(groups, key=difference)
    return nearest if difference(nearest) <= TOLERANCE * amount else ()
