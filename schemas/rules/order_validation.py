"""Whether a caller's arguments spell out an order. Whether the account can afford it is for its backend to say."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from schemas import wire
from schemas.errors import Failure
from schemas.instruments import OPTION_TYPES
from schemas.orders import (
    ORDER_SIDES,
    ORDER_TYPES,
    TIMES_IN_FORCE,
    Leg,
    Order,
    OrderSide,
    OrderType,
    TimeInForce,
    plain_side,
)
from schemas.rules import arguments
from schemas.rules.payoff import natural_side
from schemas.symbols import symbol_key

Given = Mapping[str, object]

OPTION_FIELDS = ("option_type", "strike", "expiration")
MIN_LEGS = 2
MAX_LEGS = 4
MAX_RATIO = 100

_PRICES_OF: dict[OrderType, tuple[str, ...]] = {
    "market": (),
    "limit": ("limit_price",),
    "stop": ("stop_price",),
    "stop_limit": ("limit_price", "stop_price"),
}
_STOCK_WORDS = ("stock", "equity", "share", "shares")
_GTC_IN_FULL = {f"good{till}{end}" for till in ("til", "till") for end in ("cancel", "canceled", "cancelled")}


def validate_order(given: Given) -> Order:
    """Raises `invalid_request`, with the name of the argument at fault. An `Order`'s own JSON gives it back."""
    arguments.only(given, Order.__struct_fields__)
    symbol = arguments.symbol("symbol", given.get("symbol"))
    legs = _leg_list(given.get("legs"))
    order = _spread(symbol, legs, given) if legs else _single(symbol, given)
    order = _with_prices(order, given)
    if order.amount is not None and order.order_type != "market":
        raise _invalid(f"`amount` is only for a market order. Give a {order.order_type} order a `quantity`.")
    if order.legs and order.limit_price is not None:
        _check_side_of_limit(order)
    return order


def names_option(given: Given) -> bool:
    """Whether the option's fields are given. Some without the rest are refused: they would pass for a stock trade."""
    missing = [name for name in OPTION_FIELDS if arguments.absent(given.get(name))]
    if 0 < len(missing) < len(OPTION_FIELDS):
        names = " and ".join(f"`{name}`" for name in missing)
        raise _invalid(f"An option needs option_type, strike and expiration. Add {names}.")
    return not missing


def _invalid(message: str) -> Failure:
    return Failure("invalid_request", message)


def _has(given: Given, name: str) -> bool:
    return not arguments.unset(given.get(name))


def _single(symbol: str, given: Given) -> Order:
    """A market order for a stock or for one option."""
    is_option = names_option({name: given[name] for name in OPTION_FIELDS if _has(given, name)})
    side = arguments.choice("side", given.get("side"), ORDER_SIDES)
    if _has(given, "amount"):
        return Order(symbol=symbol, side=side, amount=_amount(given, side, is_option=is_option))
    if is_option:
        return Order(
            symbol=symbol,
            side=side,
            quantity=_whole_quantity(given),
            option_type=arguments.choice("option_type", given["option_type"], OPTION_TYPES),
            strike=arguments.strike("strike", given["strike"]),
            expiration=arguments.day("expiration", given["expiration"]),
        )
    if side == "sell_short":
        return Order(symbol=symbol, side=side, quantity=_whole_quantity(given))
    if given.get("quantity") is None:
        raise arguments.refuse("quantity", None, "the number of shares, or dollars in `amount`")
    return Order(symbol=symbol, side=side, quantity=arguments.shares("quantity", given["quantity"]))


def _whole_quantity(given: Given) -> Decimal:
    return Decimal(arguments.whole("quantity", given.get("quantity"), 1, arguments.MAX_QUANTITY))


def _amount(given: Given, side: OrderSide, *, is_option: bool) -> Decimal:
    if _has(given, "quantity"):
        raise _invalid("`amount` stands in place of `quantity`. Give only one of them.")
    if is_option:
        raise _invalid("`amount` is only for a stock. Give an option a `quantity` of whole contracts.")
    if side == "sell_short":
        raise _invalid("`amount` cannot be sold short. Give a `quantity` of whole shares.")
    return arguments.dollars("amount", given["amount"])


def _with_prices(order: Order, given: Given) -> Order:
    order_type = _order_type(given)
    prices = {}
    for name in ("limit_price", "stop_price"):
        if name in _PRICES_OF[order_type]:
            prices[name] = arguments.price(name, given.get(name))
        elif _has(given, name):
            raise _invalid(f"`{name}` is not used by a {order_type} order. Leave it out, or change `order_type`.")
    time_in_force = _time_in_force(given.get("time_in_force"))
    if order_type == "market":
        return order  # it never waits, so its time in force says nothing
    return replace(order, order_type=order_type, time_in_force=time_in_force, **prices)


def _order_type(given: Given) -> OrderType:
    if _has(given, "order_type"):
        return arguments.choice("order_type", given["order_type"], ORDER_TYPES)
    if _has(given, "stop_price"):
        return "stop_limit" if _has(given, "limit_price") else "stop"
    return "limit" if _has(given, "limit_price") else "market"


def _time_in_force(value: object) -> TimeInForce:
    if arguments.unset(value):
        return "day"
    if isinstance(value, str) and arguments.letters(value) in _GTC_IN_FULL:
        return "gtc"
    return arguments.choice("time_in_force", value, TIMES_IN_FORCE)


def _leg_list(value: object) -> list[object]:
    """From a list, or a list written as JSON. It is empty if the order is no spread."""
    if arguments.unset(value):
        return []
    items = value
    if isinstance(value, str):
        try:
            items = wire.decode(value, list[Any])
        except msgspec.DecodeError:
            items = None
    if not isinstance(items, list):
        raise arguments.refuse("legs", value, "a list of {side, option_type, strike, expiration, ratio}")
    if items and not MIN_LEGS <= len(items) <= MAX_LEGS:
        raise _invalid(
            f"`legs` takes {MIN_LEGS} to {MAX_LEGS} options, not {len(items):,}. "
            "One option alone is given by option_type, strike and expiration."
        )
    return items


def _spread(symbol: str, items: list[object], given: Given) -> Order:
    """A market order for those legs."""
    _refuse_what_no_spread_has(given)
    quantity = _whole_quantity(given)
    legs: list[Leg] = []
    for index, item in enumerate(items):
        name = f"legs[{index}]"
        leg = _leg(name, item, symbol)
        if any(earlier.instrument(symbol) == leg.instrument(symbol) for earlier in legs):
            raise _invalid(f"`{name}` repeats {leg.instrument(symbol)}. Name each option once, with a `ratio`.")
        if quantity * leg.ratio > arguments.MAX_QUANTITY:
            raise _invalid(f"`{name}.ratio` times `quantity` must be at most {arguments.MAX_QUANTITY:,} contracts.")
        legs.append(leg)
    return Order(symbol=symbol, side=_spread_side(given), quantity=quantity, legs=tuple(legs))


def _refuse_what_no_spread_has(given: Given) -> None:
    for name in OPTION_FIELDS:
        if _has(given, name):
            raise _invalid(f"`{name}` cannot stand beside `legs`. Give it in each leg.")
    if _has(given, "amount"):
        raise _invalid("`amount` is only for a stock. With `legs`, give a `quantity` of spreads.")
    if _has(given, "stop_price"):
        raise _invalid("`stop_price` cannot be used with `legs`. A spread is a market or a limit order.")
    order_type = _order_type(given)
    if order_type not in ("market", "limit"):
        raise arguments.refuse("order_type", given["order_type"], "market or limit with `legs`")
    says_market = _has(given, "order_type") and order_type == "market"
    if arguments.is_zero(given.get("limit_price")) and not says_market:
        raise _invalid(
            "`limit_price` of 0 with `legs` could mean even money or no limit. "
            "Give a net price above 0, or set `order_type` to market."
        )


def _spread_side(given: Given) -> OrderSide:
    if _has(given, "side"):
        return plain_side(arguments.choice("side", given["side"], ORDER_SIDES))
    if _has(given, "limit_price"):
        expected = "buy if `limit_price` is the most to pay, or sell if it is the least to receive"
        raise arguments.refuse("side", None, expected)
    return "buy"


def _check_side_of_limit(order: Order) -> None:
    """With the wrong side, a credit spread would fill at any price, and a debit spread never."""
    weights = [(leg.instrument(order.symbol), leg.ratio if leg.side == "buy" else -leg.ratio) for leg in order.legs]
    side = natural_side(weights)
    if side is None or side == order.side:
        return
    if side == "sell":
        raise _invalid(
            "`side` is buy, which makes `limit_price` the most to pay, but these legs are a credit spread: they pay "
            f"you. To receive at least {order.limit_price:f}, use the side sell. Otherwise check each leg's side."
        )
    raise _invalid(
        "`side` is sell, which makes `limit_price` the least to receive, but these legs are a debit spread: they cost "
        f"money. To pay at most {order.limit_price:f}, use the side buy. Otherwise check each leg's side."
    )


def _names_no_option(leg: Given) -> bool:
    is_stock = str(leg.get("option_type")).strip().lower() in _STOCK_WORDS
    return is_stock or not any(_has(leg, field) for field in OPTION_FIELDS)


def _leg(name: str, item: object, symbol: str) -> Leg:
    if not isinstance(item, dict):
        raise arguments.refuse(name, item, "an object with side, option_type, strike and expiration")
    if _names_no_option(item):
        raise _invalid(
            f"`{name}` names no option. Legs are options only, each with option_type, strike and expiration. "
            "Trade shares in an order of their own."
        )
    arguments.only({key: value for key, value in item.items() if key != "symbol"}, Leg.__struct_fields__, f"{name}.")
    if _has(item, "symbol") and symbol_key(arguments.symbol(f"{name}.symbol", item["symbol"])) != symbol_key(symbol):
        raise arguments.refuse(f"{name}.symbol", item["symbol"], f"the order's own symbol, {symbol}")
    return Leg(
        side=arguments.choice(f"{name}.side", item.get("side"), ORDER_SIDES),
        option_type=arguments.choice(f"{name}.option_type", item.get("option_type"), OPTION_TYPES),
        strike=arguments.strike(f"{name}.strike", item.get("strike")),
        expiration=arguments.day(f"{name}.expiration", item.get("expiration")),
        ratio=arguments.whole(f"{name}.ratio", item["ratio"], 1, MAX_RATIO) if _has(item, "ratio") else 1,
    )
