"""The `data` of the lines that are not a trade's: an account's opening, a price, and a movement of cash."""

from datetime import date
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from foliocast.recordings.fields import (
    MAX_AMOUNT,
    InvalidLine,
    check_amount,
    check_size,
    normalized,
    require,
    with_option_fields_parsed,
    without_float_noise,
)
from paper_backend.repository.cash_movements import MOVEMENT_KINDS, MovementKind
from schemas import wire
from schemas.instruments import Instrument, OptionType
from schemas.rules import arguments
from schemas.rules.holdings import cents
from schemas.snapshot import Id

POSITION_LISTS = ("stock_positions", "option_positions")
GREEKS = ("delta", "gamma", "theta", "vega")
MAX_IV = 10


class OpeningPosition(wire.CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """A stock or an option that an account holds when its recording begins."""

    symbol: Id
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    quantity: Decimal
    avg_price: Decimal
    current_price: Decimal | None = None


class Opening(wire.CheckedStruct, frozen=True, kw_only=True):
    """The `data` of an `account.opened` line: the account when its recording begins."""

    balance: Decimal
    starting_balance: Decimal | None = None
    stock_positions: list[OpeningPosition] = []  # noqa: RUF012 (msgspec copies it)
    option_positions: list[OpeningPosition] = []  # noqa: RUF012


class PriceChange(wire.CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """The `data` of a `price.changed` line. The price and the greeks are per share, and `iv` is a ratio."""

    symbol: Id
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    price: Decimal
    iv: Decimal | None = None
    delta: Decimal | None = None
    gamma: Decimal | None = None
    theta: Decimal | None = None
    vega: Decimal | None = None


class CashMove(wire.CheckedStruct, frozen=True, kw_only=True):
    """The `data` of a `cash.moved` line. An amount that leaves the account is negative."""

    kind: MovementKind
    amount: Decimal


def opening_of(data: dict[str, Any]) -> Opening:
    for name in POSITION_LISTS:
        rows = data.get(name)
        if isinstance(rows, list):
            data[name] = [with_option_fields_parsed(normalized(row)) for row in rows]
    opening = wire.convert(data, Opening)
    check_size("balance", opening.balance)
    check_size("starting_balance", opening.starting_balance)
    seen: set[Instrument] = set()
    for positions, are_options in (opening.stock_positions, False), (opening.option_positions, True):
        for position in positions:
            instrument = Instrument.of(position)
            if instrument in seen:
                raise InvalidLine(f"{instrument} is listed twice.")
            if instrument.is_option != are_options:
                raise InvalidLine(f"{instrument}: only `option_positions` have option_type, strike and expiration.")
            seen.add(instrument)
            check_size("quantity", position.quantity)
            check_amount("avg_price", position.avg_price)
            check_amount("current_price", position.current_price)
    return opening


def price_change_of(data: dict[str, Any]) -> PriceChange:
    require(data, "symbol", "price")
    change = wire.convert(with_option_fields_parsed(data), PriceChange)
    check_amount("price", change.price)
    for name in ("iv", *GREEKS):
        if name in data and change.option_type is None:
            raise InvalidLine(f"`data.{name}` is only for an option. Add option_type, strike and expiration.")
        check_size(name, getattr(change, name))
    if change.iv is not None and not 0 < change.iv <= MAX_IV:
        raise InvalidLine(f"`data.iv` is a ratio above 0 and up to {MAX_IV}, such as 0.25 for 25%, not {change.iv:f}.")
    if change.delta is not None and abs(change.delta) > 1:
        raise InvalidLine(f"`data.delta` is that of one share, from -1 to 1, not {change.delta:f}.")
    return replace(change, price=without_float_noise(change.price))


def cash_move_of(data: dict[str, Any]) -> CashMove:
    require(data, "amount", "kind")
    move = wire.convert({**data, "kind": arguments.choice("data.kind", data["kind"], MOVEMENT_KINDS)}, CashMove)
    if not 0 < abs(move.amount) < MAX_AMOUNT:
        raise InvalidLine(f"`data.amount` must be within {MAX_AMOUNT:,} of 0, and not 0. It is {move.amount:f}.")
    if without_float_noise(move.amount) != cents(move.amount):
        raise InvalidLine(f"`data.amount` must be in whole cents, not {move.amount:f}.")
    # A dividend and interest can go either way, because a short position pays them.
    if move.kind == "deposit" and move.amount < 0:
        raise InvalidLine("`data.amount` of a deposit must be positive. Cash that leaves is a withdrawal.")
    if move.kind in ("withdrawal", "fee") and move.amount > 0:
        raise InvalidLine(f"`data.amount` of a {move.kind} must be negative, because it leaves the account.")
    return replace(move, amount=cents(move.amount))
