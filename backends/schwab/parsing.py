"""What Schwab's positions, orders and transactions have in common."""

from decimal import Decimal

from backends.brokerage import occ
from backends.brokerage.rows import Row
from schemas.instruments import Instrument, OptionType

_OPTION_TYPES: dict[str, OptionType] = {"CALL": "call", "PUT": "put"}


def instrument(row: Row) -> Instrument | None:
    """What an `instrument` object describes, or None if that cannot be told.

    An option's terms come from their own fields where it has them, and otherwise from its symbol.
    """
    symbol = symbol_or_cusip(row)
    if row.text("assetType") != "OPTION":
        return Instrument(symbol) if symbol else None
    parsed = occ.parse(symbol)
    from_symbol = parsed.option if parsed else Instrument("")
    underlying = row.text("underlyingSymbol") or from_symbol.symbol
    if parsed and underlying == parsed.root:  # Schwab may repeat a root, such as XOM2 or SPXW, that is no ticker
        underlying = parsed.underlying
    option = Instrument(
        symbol=underlying,
        option_type=_OPTION_TYPES.get(row.text("putCall"), from_symbol.option_type),
        strike=row.positive("strikePrice") or from_symbol.strike,
        expiration=row.day("expirationDate") or from_symbol.expiration,
    )
    if option.symbol and option.option_type and option.strike and option.expiration:
        return option
    return None


def symbol_or_cusip(instrument_row: Row) -> str:
    """A bond may have only a CUSIP."""
    return instrument_row.text("symbol") or instrument_row.text("cusip")


def divide(dividend: Decimal, divisor: Decimal | None, *, places: int) -> Decimal | None:
    """The rounded quotient, or None if the divisor is 0 or unknown."""
    if not divisor:
        return None
    return Decimal(f"{dividend / divisor:.{places}f}").normalize()


def leg_trade_id(order_id: str, leg: Row, number: int) -> str:
    """The `trade_id` of a spread's leg while it is pending. `number` is its place in the order, from 1."""
    return f"{order_id}:{leg.text('legId') or number}"


def leg_key(order_id: str, traded: Instrument) -> str:
    """What matches a leg to its fills. A transaction names its order and its instrument, but not its leg."""
    return f"{order_id} {traded.key}"
