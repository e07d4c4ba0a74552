"""The arguments of `what_if`, as models write them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from schemas import wire
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.orders import Order
from schemas.rules import arguments
from schemas.rules.order_validation import validate_order
from schemas.rules.tool_arguments import account_named
from schemas.rules.what_if.scenario import ZERO, Scenario
from schemas.symbols import symbol_key

MAX_PRICE_RISE_PCT = 1000
MAX_VOL_CHANGE_POINTS = 500
MAX_DAYS = 3650
MAX_MOVES = 200
MAX_TRADES = 20
MAX_CHAINS = 10
"""Each underlying and expiration among the trades costs a request for its chain."""

_MOVE_FIELDS = ("symbol", "price_change_pct")


class TradeItem(NamedTuple):
    """One item of `trades`."""

    place: int
    order: Order
    account: str | None = None


class WhatIfRequest(NamedTuple):
    """The `trades` are made first, in their order, and then the `scenario` happens."""

    scenario: Scenario
    items: tuple[TradeItem, ...] = ()

    @property
    def trades(self) -> tuple[Order, ...]:
        return tuple(item.order for item in self.items)


def parse_request(given: Mapping[str, object]) -> WhatIfRequest:
    """Raises `invalid_request`, with the name of the argument or the item at fault."""
    vol_limits = (-MAX_VOL_CHANGE_POINTS, MAX_VOL_CHANGE_POINTS)
    scenario = Scenario(
        price_change_pct=_percentage("price_change_pct", _or_zero(given.get("price_change_pct"))),
        moves=_moves(given.get("moves")),
        vol_change_points=arguments.between(
            "vol_change_points", _or_zero(given.get("vol_change_points")), *vol_limits, "points of volatility"
        ),
        days=arguments.between("days", _or_zero(given.get("days")), 0, MAX_DAYS, "a number of days"),
    )
    return WhatIfRequest(scenario, _trades(given.get("trades")))


def instruments_of(order: Order) -> list[Instrument]:
    """One for each leg."""
    return [leg.instrument(order.symbol) for leg in order.legs] or [Instrument.of(order)]


def of_trade(index: int, failure: Failure) -> Failure:
    """The failure, with the name of the item of `trades` that caused it."""
    return Failure(failure.code, f"`trades[{index}]`: {failure}", failure.retry_after_s)


def _or_zero(value: object) -> object:
    return ZERO if arguments.unset(value) else value


def _percentage(name: str, value: object) -> Decimal:
    if isinstance(value, str):
        value = value.replace("\N{MINUS SIGN}", "-").strip().removesuffix("%")
    return arguments.between(name, value, -100, MAX_PRICE_RISE_PCT, "a percentage")


def _moves(value: object) -> dict[str, Decimal]:
    moves: dict[str, Decimal] = {}
    spellings: dict[str, str] = {}
    for index, item in _objects("moves", value, "{symbol, price_change_pct}", MAX_MOVES):
        name = f"moves[{index}]"
        arguments.only(item, _MOVE_FIELDS, f"{name}.")
        symbol = arguments.symbol(f"{name}.symbol", item.get("symbol"))
        # Here 0 can be meant: it holds one symbol still while the others move.
        change_pct = _percentage(f"{name}.price_change_pct", item.get("price_change_pct"))
        symbol = spellings.setdefault(symbol_key(symbol), symbol)
        if moves.setdefault(symbol, change_pct) != change_pct:
            raise Failure("invalid_request", f"`{name}` gives {symbol} a second, different move. Name it once.")
    return moves


def _trades(value: object) -> tuple[TradeItem, ...]:
    items = []
    for index, item in _objects("trades", value, "{symbol, side, quantity, ...} as for plan_trade", MAX_TRADES):
        try:
            terms = {name: term for name, term in item.items() if name != "account"}
            items.append(TradeItem(index, validate_order(terms), account_named("account", item.get("account"))))
        except Failure as failure:
            raise of_trade(index, failure) from None
    traded = [instrument.key for item in items for instrument in instruments_of(item.order)]
    chains = {(option.symbol, option.expiration) for option in traded if option.is_option}
    if len(chains) > MAX_CHAINS:
        message = f"`trades` takes options of at most {MAX_CHAINS} pairs of symbol and expiration, not {len(chains)}."
        raise Failure("invalid_request", message)
    return tuple(items)


def _objects(name: str, value: object, shape: str, most: int) -> list[tuple[int, dict[str, object]]]:
    """The items and their indices, from a list or one item alone. Either may be written as JSON."""
    items = _decoded(value)
    if arguments.unset(items):
        return []
    if isinstance(items, dict):
        items = [items]
    if not isinstance(items, list):
        raise arguments.refuse(name, value, f"a list of {shape}")
    if len(items) > most:
        raise Failure("invalid_request", f"`{name}` takes at most {most:,} items, not {len(items):,}.")
    objects = []
    for index, written in enumerate(items):
        item = _decoded(written)
        if _is_blank(item):
            continue
        if not isinstance(item, dict):
            raise arguments.refuse(f"{name}[{index}]", written, f"an object {shape}")
        objects.append((index, item))
    return objects


def _is_blank(item: object) -> bool:
    """Whether it is what a client sends when it must fill in every field."""
    if isinstance(item, dict):
        return all(arguments.unset(value) for value in item.values())
    return arguments.unset(item)


def _decoded(value: object) -> object:
    """What text says as JSON. Anything else is left as it is."""
    if not isinstance(value, str):
        return value
    try:
        return wire.decode(value, list[Any] | dict[str, Any])  # type: ignore[arg-type]
    except msgspec.DecodeError:
        return value
