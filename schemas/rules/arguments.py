"""Arguments as models and people write them. What is unambiguous is accepted; the rest is refused by name."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import TypeVar

import msgspec

from schemas.errors import Failure, printable
from schemas.instruments import SYMBOL
from schemas.market import ChainRequest
from schemas.snapshot import MAX_ID_LENGTH

Word = TypeVar("Word", bound=str)

MAX_QUANTITY = 1_000_000_000
MAX_QUOTES = 10
MAX_STRIKE = 100_000

_NUMBER = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]{0,20})?")
_OPTION_SYMBOL = re.compile(r"[0-9]{6}[CP][0-9]+$")
_DATE = re.compile(r"([0-9]{4})([-/]?)([0-9]{2})\2([0-9]{2})")


def absent(value: object) -> bool:
    """Models fill an optional argument with null or an empty string."""
    return value is None or (isinstance(value, str) and not value.strip())


def refuse(name: str, value: object, expected: str) -> Failure:
    if value is None:
        return Failure("invalid_request", f"`{name}` is missing. Give {expected}.")
    shown = repr(value) if isinstance(value, str) else str(value).lower()
    return Failure("invalid_request", f"`{name}` must be {expected}, not {printable(shown, 60)}.")


def only(given: Mapping[str, object], known: Iterable[str]) -> None:
    """Refuse an argument that would be ignored: a `limit_price` that limits nothing costs money."""
    names = list(known)
    for name, value in given.items():
        if name not in names and value is not None:
            takes = ", ".join(names) or "none"
            raise Failure("invalid_request", f"`{printable(name, 60)}` is not an argument. The arguments are: {takes}.")


def symbol(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.isascii() or not SYMBOL.fullmatch(text := value.strip().upper()):
        raise refuse(name, value, "a ticker such as SPY or BRK.B")
    if _OPTION_SYMBOL.search(text):  # simulated prices would take it for a stock
        raise refuse(name, value, "the underlying's ticker (an option is given by option_type, strike and expiration)")
    return text


def symbols(name: str, value: object, most: int) -> list[str]:
    """From a list, a list written as JSON, or text with commas. Repeats are dropped."""
    items = value
    if isinstance(value, str):
        try:
            items = msgspec.json.decode(value, type=list[str]) if value.lstrip().startswith("[") else value.split(",")
        except (msgspec.DecodeError, UnicodeError):
            items = None
    if isinstance(items, list) and (named := list(dict.fromkeys(symbol(name, i) for i in items if not absent(i)))):
        if len(named) > most:
            raise Failure("invalid_request", f"`{name}` takes at most {most:,} tickers, not {len(named):,}.")
        return named
    raise refuse(name, value, "tickers separated by commas, such as SPY,AAPL")


def choice(name: str, value: object, words: tuple[Word, ...]) -> Word:
    for word in words:
        if isinstance(value, str) and value.strip().lower() == word:
            return word
    raise refuse(name, value, " or ".join(words))


def _number(value: object) -> Decimal | None:
    text = str(value).strip() if isinstance(value, str | int | float | Decimal) else ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def whole(name: str, value: object, low: int, high: int) -> int:
    number = _number(value)
    if number is None or number != int(number) or not low <= number <= high:
        raise refuse(name, value, f"a whole number from {low} to {high:,}")
    return int(number)


def strike(name: str, value: object) -> Decimal:
    number = _number(value)
    if number is None or not 0 < number < MAX_STRIKE or number != round(number, 3):
        raise refuse(name, value, f"a price above 0 and below {MAX_STRIKE:,}, with at most three decimals")
    return number


def day(name: str, value: object) -> date:
    if isinstance(value, str) and (parts := _DATE.fullmatch(value.strip())):
        try:
            return date(int(parts[1]), int(parts[3]), int(parts[4]))
        except ValueError:
            pass
    raise refuse(name, value, "a date written YYYY-MM-DD")


def trade_id(name: str, value: object) -> str:
    text = value.strip() if isinstance(value, str) else str(value) if type(value) is int else ""
    if not 0 < len(text) <= MAX_ID_LENGTH or not text.isprintable():
        raise refuse(name, value, "the trade_id that plan_trade returned")
    return text


def chain(given: Mapping[str, object]) -> ChainRequest:
    only(given, ChainRequest._fields)
    expiration, count = given.get("expiration"), given.get("strike_count")
    return ChainRequest(
        symbol("symbol", given.get("symbol")),
        None if absent(expiration) else day("expiration", expiration),
        50 if absent(count) else whole("strike_count", count, 5, 100),
    )
