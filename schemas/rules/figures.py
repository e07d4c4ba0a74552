"""Figures that alerts and the web page both work out from a snapshot."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from schemas.groups import AnySnapshot, GroupSnapshot
from schemas.rules.assembly import total
from schemas.rules.holdings import cents
from schemas.snapshot import Position
from schemas.times import NewYorkTime

_LARGEST_PERCENT = Decimal("1e20")
"""A larger one has too many digits to be rounded to two places, and comes only from a base of next to nothing."""


def percent(part: Decimal | None, whole: Decimal | None) -> Decimal | None:
    """A share of nothing, or of a debt, has no meaning."""
    if part is None or whole is None or whole <= 0:
        return None
    share = 100 * part / whole
    return cents(share) if abs(share) < _LARGEST_PERCENT else None


def certain_day_pl(snapshot: AnySnapshot) -> Decimal | None:
    """With this warning the figure may count a deposit as a gain."""
    if any(warning.code == "day_pl_uncertain" for warning in snapshot.summary.warnings):
        return None
    return snapshot.summary.day_pl


def day_pl_pct(snapshot: AnySnapshot) -> Decimal | None:
    """Of what the account would be worth without today's profit. A deposit is part of that, and not of the profit."""
    day_pl = certain_day_pl(snapshot)
    equity = snapshot.summary.equity
    if day_pl is None or equity is None:
        return None
    return percent(day_pl, equity - day_pl)


def unrealized_pl_pct(held: Sequence[Position]) -> Decimal | None:
    """Of the net amount that was paid or received, so a gain is positive for a short position too."""
    profit = total(row.unrealized_pl for row in held)
    market_value = total(row.market_value for row in held)
    if profit is None or market_value is None:
        return None
    return percent(profit, abs(market_value - profit))


def today_of(snapshot: AnySnapshot) -> date:
    """In New York. A file's `as_of` stands still, as may a group's, and their options expire all the same."""
    if isinstance(snapshot, GroupSnapshot) or snapshot.is_from_a_file:
        return NewYorkTime.of(snapshot.freshness.built_at).date()
    return snapshot.account.as_of.date()
