"""The arguments of a `SandboxAccount`'s methods: their types, and how they become a line's `data`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, NotRequired, Required, TypedDict

from foliocast_client.testing._process import SandboxError

Number = Decimal | int | float | str
Time = datetime | str
Side = Literal["buy", "sell", "sell_short"]
OptionType = Literal["call", "put"]
CashKind = Literal["deposit", "withdrawal", "dividend", "interest", "fee"]

FLOAT_DIGITS = 14
"""Enough for the cents of the largest amount that the sandbox takes."""
FLOAT_DECIMALS = 12
"""A difference such as 100.1 - 100 has noise within its first 14 digits."""

_PATH = re.compile(r"`(?:\$\.)?(?:data\.)?(?P<start>\w+(?:\[\d+\])?)")
"""The start of a place in a line, as a message quotes it: `data.side` or `$.stock_positions[0].quantity`."""

__tracebackhide__ = True


class OptionFields(TypedDict, total=False):
    """All three name an option. A stock has none."""

    option_type: OptionType
    strike: Number
    expiration: date | str


class PriceFields(OptionFields, total=False):
    """An option's `iv` is a ratio, and its greeks are per share."""

    iv: Number | None
    delta: Number | None
    gamma: Number | None
    theta: Number | None
    vega: Number | None


class TradeFields(OptionFields, total=False):
    """`trade_id` is that of the order which this fills. A leg or a part has its own, and its order's in `order_id`."""

    trade_id: str | None
    order_id: str | None


class LegFields(TypedDict):
    """One option of a spread. `ratio` is its contracts in one spread."""

    side: Side
    option_type: OptionType
    strike: Number
    expiration: date | str
    ratio: NotRequired[int]


class OrderFields(OptionFields, total=False):
    """An order needs a `limit_price`, a `stop_price`, or both."""

    limit_price: Number | None
    stop_price: Number | None
    order_type: Literal["limit", "stop", "stop_limit"] | None
    time_in_force: Literal["day", "gtc"] | None
    legs: Sequence[LegFields] | None
    trade_id: str | None


class PositionFields(OptionFields, total=False):
    """What an account holds when it opens. A short position's `quantity` is negative."""

    symbol: Required[str]
    quantity: Required[Number]
    avg_price: Required[Number]
    current_price: Number | None


def cleaned(name: str, value: object) -> object:
    """The value, with each float in it as the decimal that was meant: 55 for 50 * 1.1.

    Raises `SandboxError` for NaN and infinity, which JSON would turn into an absent value.
    """
    if isinstance(value, Mapping):
        return {key: cleaned(f"{name}.{key}", item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(f"{name}[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise SandboxError(f"`{name}` must be a finite number, not {value}.")
    if not isinstance(value, float):
        return value
    rounded = Decimal(f"{round(float(value), FLOAT_DECIMALS):.{FLOAT_DIGITS}g}")
    return int(rounded) if rounded == int(rounded) else rounded


def opening_data(cash: Number, positions: Iterable[PositionFields]) -> tuple[dict[str, object], dict[str, str]]:
    """The `data` of an `account.opened` line, and the caller's name for each place in it."""
    if isinstance(positions, Mapping | str) or not isinstance(positions, Iterable):
        raise SandboxError(f"`positions` must be a list with a dict for each position, not {positions!r:.80}.")
    lists: dict[str, list[object]] = {"stock_positions": [], "option_positions": []}
    names = {"balance": "cash"}
    for index, position in enumerate(positions):
        name = f"positions[{index}]"
        if not isinstance(position, Mapping):
            raise SandboxError(f"`{name}` must be a dict with symbol, quantity and avg_price, not {position!r:.80}.")
        key = "stock_positions" if position.get("option_type") is None else "option_positions"
        names[f"{key}[{len(lists[key])}]"] = name
        lists[key].append(cleaned(name, position))
    return {"balance": cleaned("cash", cash), **lists}, names


def in_callers_names(error: SandboxError, names: Mapping[str, str]) -> SandboxError:
    """The sandbox names places in a line, which the caller has never seen."""
    message = _PATH.sub(lambda path: "`" + names.get(path["start"], path["start"]), str(error))
    return SandboxError(message, error.code)
