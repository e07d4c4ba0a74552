"""Reading what a broker says of an order. Unlike a snapshot's row, a report is understood whole or not at all."""

from decimal import Decimal
from typing import Any

import msgspec

from backends.api_client import Reply
from backends.brokerage.rows import Row
from schemas import wire
from schemas.rules.holdings import tidy


class UnreadableOrder(Exception):
    """Its text says which part of the order cannot be relied on."""


def body_of(reply: Reply) -> Row:
    """An empty row, unless the body is a JSON object."""
    try:
        return Row(wire.decode(reply.body, dict[str, Any]))
    except msgspec.DecodeError:
        return Row(None)


def required_text(row: Row, field: str) -> str:
    text = row.text(field)
    if not text:
        raise UnreadableOrder(f"`{field}` is missing or mistyped")
    return text


def required_quantity(row: Row, field: str, *, may_be_zero: bool = False) -> Decimal:
    quantity = row.number(field)
    if quantity is None or quantity < 0 or (quantity == 0 and not may_be_zero):
        raise UnreadableOrder(f"`{field}` is missing or is no quantity")
    return tidy(quantity)


def check_filled(filled: Decimal, ordered: Decimal | None, *, is_filled: bool) -> None:
    """`ordered` is None for an order in dollars, and `is_filled` is what the order's status says."""
    if ordered is not None and filled > ordered:
        raise UnreadableOrder("more is filled than was ordered")
    if is_filled and (filled == 0 or (ordered is not None and filled < ordered)):
        raise UnreadableOrder("its status says that it is filled, and its quantities do not")
