"""Arguments as models and people write them. What is unambiguous is accepted; the rest is refused by name.

Each parser takes an argument's name and its value. It returns the clean value, or raises an `invalid_request` failure.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import TypeVar

import msgspec

from schemas.errors import Failure, printable
from schemas.instruments import SYMBOL
from schemas.market import ChainRequest
from schemas.rules.holdings import tidy
from schemas.snapshot import MAX_ID_LENGTH
from schemas.wire import is_amount

Word = TypeVar("Word", bound=str)

MAX_AMOUNT = 1_000_000_000
MAX_PRICE = 10_000_000
MAX_QUANTITY = 1_000_000_000
MAX_QUOTES = 10
MAX_STRIKE = 100_000
DEFAULT_STRIKE_COUNT = 50

_NUMBER = re.compile(r"[+-]?([0-9]{1,20}|[1-9][0-9]{0,2}(,[0-9]{3}){1,5})(\.[0-9]{0,30})?")
"""A comma may separate thousands. Any other, as in 1,5 or 0,500, is probably a decimal comma."""
_FLOAT_PRECISION = Decimal("1e-15")
_FLOAT_NOISE = Decimal("1e-9")
"""What sums of floats can be off by, even where the result is small, as in 100000 - 99999.9."""
_WORD_BREAK = re.compile(r"[ _-]")
_OPTION_SYMBOL = re.compile(r"[0-9]{6}[CP][0-9]+$")
_CLASS_AFTER_SPACE = re.compile(r"(?<=[A-Z]{2}) (?=[AB]$)")
"""The space in `BRK B`. Any other space may stand between two tickers, as in `F T`."""
_DATE = re.compile(r"(?P<year>[0-9]{4})(?P<separator>[-/]?)(?P<month>[0-9]{2})(?P=separator)(?P<day>[0-9]{2})")


def absent(value: object) -> bool:
    """Whether the value is null or blank."""
    return value is None or (isinstance(value, str) and not value.strip())


def says_nothing(value: object) -> bool:
    """Whether the value is null or blank, or the word null or none in quotes."""
    return absent(value) or (isinstance(value, str) and value.strip().lower() in ("null", "none"))


def unset(value: object) -> bool:
    """Whether the value is what clients fill an optional argument with. Only for one where 0 cannot be meant."""
    return says_nothing(value) or is_zero(value)


def is_zero(value: object) -> bool:
    return _number(value) == 0


def refuse(name: str, value: object, expected: str) -> Failure:
    """The failure to raise for an argument that is missing, or is not what was `expected`."""
    if value is None:
        return Failure("invalid_request", f"`{name}` is missing. Give {expected}.")
    # Lower case spells True and False as the caller's JSON did.
    shown = repr(value) if isinstance(value, str) else str(value).lower()
    return Failure("invalid_request", f"`{name}` must be {expected}, not {printable(shown, 60)}.")


def only(given: Mapping[str, object], known: Iterable[str], prefix: str = "") -> None:
    """Refuse an argument that would be ignored: a `max_price` that limits nothing costs money.

    `prefix` is where `given` stands among the call's arguments, such as `legs[1].`.
    """
    names = list(known)
    for name, value in given.items():
        if name not in names and not says_nothing(value):
            takes = ", ".join(names) or "none"
            message = f"`{prefix}{printable(name, 60)}` is not an argument. The arguments are: {takes}."
            raise Failure("invalid_request", message)


def symbol(name: str, value: object, expected: str = "a ticker such as SPY or BRK.B") -> str:
    # Only ASCII, because `upper` turns some other letters into ASCII ones.
    ticker = value.strip().upper() if isinstance(value, str) and value.isascii() else ""
    ticker = _CLASS_AFTER_SPACE.sub(".", ticker)
    if not SYMBOL.fullmatch(ticker):
        raise refuse(name, value, expected)
    if _OPTION_SYMBOL.search(ticker):  # simulated prices would take an option's own symbol for a stock's
        raise refuse(name, value, "the underlying's ticker (an option is given by option_type, strike and expiration)")
    return ticker


def symbols(name: str, value: object, most: int) -> list[str]:
    """From a list, a list written as JSON, or text with commas. Repeats are dropped."""
    expected = "tickers separated by commas, such as SPY,BRK.B"
    given = [symbol(name, item, expected) for item in _items(value) or [] if not absent(item)]
    tickers = list(dict.fromkeys(given))
    if not tickers:
        raise refuse(name, value, expected)
    if len(tickers) > most:
        raise Failure("invalid_request", f"`{name}` takes at most {most:,} tickers, not {len(tickers):,}.")
    return tickers


def optional_symbols(name: str, value: object, most: int) -> list[str]:
    """As `symbols`, but there may be none."""
    items = _items(value)
    if unset(value) or (items is not None and all(unset(item) for item in items)):
        return []
    return symbols(name, value, most)


def _items(value: object) -> Sequence[object] | None:
    """The items of a list in any of its three forms, or None if the value is no list."""
    if isinstance(value, list):
        return value
    if not isinstance(value, str):
        return None
    if not value.lstrip().startswith("["):
        return value.split(",")
    try:
        return msgspec.json.decode(value, type=list[str])
    except (msgspec.DecodeError, UnicodeError):
        return None


def choice(name: str, value: object, words: tuple[Word, ...]) -> Word:
    """One of `words`, in any letter case. `stop_limit` may also be `stop-limit`, `stop limit` or `stopLimit`."""
    for word in words:
        if isinstance(value, str) and letters(value) == letters(word):
            return word
    raise refuse(name, value, " or ".join(words))


def letters(text: str) -> str:
    """The text in lower case, without the breaks between its words."""
    return _WORD_BREAK.sub("", text.strip().lower())


def flag(name: str, value: object) -> bool:
    """An optional true or false, which may be in quotes."""
    word = str(value).strip().lower()
    if unset(value) or word == "false":
        return False
    if word == "true":
        return True
    raise refuse(name, value, "true or false")


def _number(value: object) -> Decimal | None:
    text = str(value).strip() if isinstance(value, str | int | float | Decimal) else ""
    if isinstance(value, float | Decimal) and is_amount(Decimal(text)):
        text = format(Decimal(text), "f")  # Python writes a small fraction of a share as 1e-07
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None


def whole(name: str, value: object, low: int, high: int) -> int:
    number = _rounded(value, decimals=0)
    if number is None or not low <= number <= high:
        raise _refuse_count(name, value, f"a whole number from {low} to {high:,}")
    return int(number)


def between(name: str, value: object, low: int, high: int, expected: str) -> Decimal:
    """Any number in that range, to nine decimals. `expected` says what it counts, as in "days"."""
    number = _number(value)
    if number is None or not low <= number <= high:
        raise _refuse_number(name, value, f"{expected} from {low:,} to {high:,}")
    return tidy(round(number, 9))


def shares(name: str, value: object) -> Decimal:
    """A quantity that may have a fraction. It has no zeros after its last decimal, so that 2.0 is sent as 2."""
    number = _rounded(value, decimals=9)
    if number is None or not 0 < number <= MAX_QUANTITY:
        expected = f"a number above 0 and up to {MAX_QUANTITY:,}, with at most nine decimals"
        raise _refuse_count(name, value, expected, advice="Dollars go in `amount`.")
    return tidy(number)


def price(name: str, value: object) -> Decimal:
    number = _rounded(_without_dollar_sign(value), decimals=4)
    if number is None or not 0 < number <= MAX_PRICE:
        expected = f"a price per share above 0 and up to {MAX_PRICE:,}, with at most four decimals"
        raise _refuse_number(name, value, expected)
    return number


def dollars(name: str, value: object) -> Decimal:
    number = _rounded(_without_dollar_sign(value), decimals=2)
    if number is None or not 0 < number <= MAX_AMOUNT:
        raise _refuse_number(name, value, f"dollars from 0.01 to {MAX_AMOUNT:,}, with at most two decimals")
    return number


def strike(name: str, value: object) -> Decimal:
    number = _rounded(_without_dollar_sign(value), decimals=3)
    if number is None or not 0 < number < MAX_STRIKE:
        raise _refuse_number(name, value, f"a price above 0 and below {MAX_STRIKE:,}, with at most three decimals")
    return number


def level(name: str, value: object, expected: str) -> Decimal:
    """A number of either sign that a figure is compared with. Digits past the ninth decimal are rounded away."""
    number = _number(value)
    if number is None or abs(number) > 1000 * MAX_AMOUNT:
        raise _refuse_number(name, value, expected)
    return tidy(round(number, 9))


def _rounded(value: object, decimals: int) -> Decimal | None:
    """The number, if it has at most that many decimals once the noise of floats is gone: 0.1 + 0.2 is 0.3."""
    number = _number(value)
    if number is None or abs(number) > 2 * MAX_QUANTITY:  # no argument is that large, and it may be too long to round
        return None
    rounded = round(number, decimals)
    if rounded == number:
        return number
    step = Decimal(10) ** -decimals
    noise = min(_FLOAT_NOISE, step / 1000) + abs(number) * _FLOAT_PRECISION
    return tidy(rounded) if abs(number - rounded) <= noise else None


def _without_dollar_sign(value: object) -> object:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _refuse_count(name: str, value: object, expected: str, advice: str = "") -> Failure:
    """`advice` is for a caller who gave dollars."""
    if isinstance(value, str) and "$" in value:
        message = f"{refuse(name, value, expected)} It is a count, and takes no $. {advice}"
        return Failure("invalid_request", message.rstrip())
    return _refuse_number(name, value, expected)


def _refuse_number(name: str, value: object, expected: str) -> Failure:
    """Text that is no number may still seem to be what was `expected`, so the message says how to write one."""
    refusal = refuse(name, value, expected)
    if not isinstance(value, str) or _number(_without_dollar_sign(value)) is not None:
        return refusal
    if "," in value:
        advice = "A comma may only separate thousands, and a point comes before decimals, as in 1,200.50."
    else:
        advice = "Write it in plain digits, such as 1200 or 0.5."
    return Failure("invalid_request", f"{refusal} {advice}")


def day(name: str, value: object) -> date:
    parts = _DATE.fullmatch(value.strip()) if isinstance(value, str) else None
    if parts:
        with contextlib.suppress(ValueError):
            return date(int(parts["year"]), int(parts["month"]), int(parts["day"]))
    raise refuse(name, value, "a date written YYYY-MM-DD")


def trade_id(name: str, value: object) -> str:
    text = ""
    if isinstance(value, str):
        text = value.strip()
    elif type(value) is int:  # `isinstance` would also accept a bool
        text = str(value)
    if not 0 < len(text) <= MAX_ID_LENGTH or not text.isprintable():
        raise refuse(name, value, "the trade_id that plan_trade returned")
    return text


def chain(given: Mapping[str, object]) -> ChainRequest:
    """All the arguments of `option_chain`."""
    only(given, ChainRequest._fields)
    expiration = given.get("expiration")
    count = given.get("strike_count")
    return ChainRequest(
        symbol=symbol("symbol", given.get("symbol")),
        expiration=None if unset(expiration) else day("expiration", expiration),
        strike_count=DEFAULT_STRIKE_COUNT if unset(count) else whole("strike_count", count, 5, 100),
    )
