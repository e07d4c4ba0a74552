"""Whether a caller's arguments spell out an order. Whether the account can afford it is for its backend to say."""

from collections.abc import Mapping
from decimal import Decimal

from schemas.errors import Failure
from schemas.instruments import OPTION_TYPES, SIDES
from schemas.orders import Order
from schemas.rules import arguments

OPTION_FIELDS = ("option_type", "strike", "expiration")


def validate_order(given: Mapping[str, object]) -> Order:
    """Raises `invalid_request`, with the name of the argument at fault."""
    arguments.only(given, ("symbol", "side", "quantity", *OPTION_FIELDS))
    is_option = names_option({name: value for name, value in given.items() if not arguments.unset(value)})
    symbol = arguments.symbol("symbol", given.get("symbol"))
    side = arguments.choice("side", given.get("side"), SIDES)
    quantity = Decimal(arguments.whole("quantity", given.get("quantity"), 1, arguments.MAX_QUANTITY))
    if not is_option:
        return Order(symbol=symbol, side=side, quantity=quantity)
    return Order(
        symbol=symbol,
        side=side,
        quantity=quantity,
        option_type=arguments.choice("option_type", given["option_type"], OPTION_TYPES),
        strike=arguments.strike("strike", given["strike"]),
        expiration=arguments.day("expiration", given["expiration"]),
    )


def names_option(given: Mapping[str, object]) -> bool:
    """Whether the option's fields are given. Some without the rest are refused: they would pass for a stock trade."""
    missing = [name for name in OPTION_FIELDS if arguments.absent(given.get(name))]
    if 0 < len(missing) < len(OPTION_FIELDS):
        names = " and ".join(f"`{name}`" for name in missing)
        raise Failure("invalid_request", f"An option needs option_type, strike and expiration. Add {names}.")
    return not missing
