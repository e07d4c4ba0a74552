"""The splits among Alpaca's corporate actions."""

from collections.abc import Sequence
from datetime import date, timedelta
from fractions import Fraction

from backends.alpaca import symbols
from backends.api_client import Query
from backends.brokerage.rows import Row
from schemas.rules.splits import Split

PROCESSED_WITHIN = timedelta(days=14)
"""Alpaca orders its actions by the day on which it processes them, which need not be the ex-date."""


def names_of(symbol: str) -> list[str]:
    """What Alpaca may call the stock, likeliest first. A coin or an index does not split, and has none."""
    listing = symbols.listing(symbol)
    if listing is None or listing.kind != "stock":
        return []
    second_guess = symbols.with_share_class(listing)
    return [listing.symbol, second_guess.symbol] if second_guess else [listing.symbol]


def query(names: Sequence[str], since: date, today: date) -> Query:
    return {
        "symbols": ",".join(names),
        "types": "forward_split,reverse_split",
        "start": str(since - PROCESSED_WITHIN),
        "end": str(today + PROCESSED_WITHIN),
        "limit": 1000,
    }


def read(actions: Row) -> list[Split]:
    """A row that cannot be read is left out, so that split counts as unreported."""
    splits = []
    for row in (*actions.children("forward_splits"), *actions.children("reverse_splits")):
        new = row.positive("new_rate")
        old = row.positive("old_rate")
        ex_date = row.day("ex_date")
        if ex_date and new and old and new != old:
            splits.append(Split(row.text("symbol"), ex_date, Fraction(new) / Fraction(old)))
    return splits
