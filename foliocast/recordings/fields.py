"""The fields of a recording's line, as people type them."""

import unicodedata
from decimal import Decimal
from typing import Any

from schemas.rules import arguments
from schemas.rules.order_validation import names_option

MAX_AMOUNT = 10**12

_FLOAT_DIGITS = 14
_WORDS = ("type", "side", "option_type", "kind")
_IDS = ("id", "trade_id", "order_id", "subject")


class InvalidLine(Exception):
    """A line cannot be read or cannot have happened. The message gives the cause."""


def normalized(fields: object) -> dict[str, Any]:
    """Case, width and stray spaces do not count. A null is an absence, and an id may be a number."""
    if not isinstance(fields, dict):
        raise InvalidLine("`data`, and each position or leg in it, must be a JSON object.")
    result = {}
    for spelling, value in fields.items():
        if arguments.absent(value):
            continue
        name = spelling.strip().lower()
        if isinstance(value, str):
            if name in _WORDS:
                value = value.strip().lower()
            elif name == "symbol":
                value = unicodedata.normalize("NFKC", value).strip().upper()
        elif name in _IDS and type(value) is int:  # isinstance would also take a bool
            value = str(value)
        result[name] = value
    return result


def with_option_fields_parsed(data: dict[str, Any]) -> dict[str, Any]:
    if not names_option(data):
        return data
    return {
        **data,
        "strike": arguments.strike("strike", data["strike"]),
        "expiration": arguments.day("expiration", data["expiration"]),
    }


def without_float_noise(number: Decimal) -> Decimal:
    """55 for 55.00000000000001, which is what a program gets for 50 * 1.1."""
    rounded = Decimal(f"{number:.{_FLOAT_DIGITS}g}")
    return number if rounded == number else Decimal(f"{rounded.normalize():f}")


def require(data: dict[str, Any], *names: str) -> None:
    for name in names:
        if name not in data:
            raise InvalidLine(f"`data.{name}` is missing.")


def check_amount(name: str, amount: Decimal | None, *, positive: bool = False) -> None:
    if amount is None:
        return
    too_small = amount <= 0 if positive else amount < 0
    if too_small or amount >= MAX_AMOUNT:
        least = "above 0" if positive else "at least 0"
        raise InvalidLine(f"`{name}` must be {least} and below {MAX_AMOUNT:,}, not {amount:f}.")


def check_size(name: str, amount: Decimal | None) -> None:
    """For an amount that may be negative."""
    if amount is not None and abs(amount) >= MAX_AMOUNT:
        raise InvalidLine(f"`{name}` must be within {MAX_AMOUNT:,} of 0, not {amount:f}.")
