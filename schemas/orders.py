"""What `plan_trade` is asked for."""

from datetime import date
from decimal import Decimal
from typing import Literal

from schemas.instruments import Instrument, OptionType, Side
from schemas.wire import CheckedStruct

OrderSide = Literal["buy", "sell", "sell_short"]
"""`sell` never sells more than is held, and `sell_short` opens or adds to a short position."""
OrderType = Literal["market", "limit", "stop", "stop_limit"]
TimeInForce = Literal["day", "gtc"]

ORDER_SIDES: tuple[OrderSide, ...] = ("buy", "sell", "sell_short")
ORDER_TYPES: tuple[OrderType, ...] = ("market", "limit", "stop", "stop_limit")
TIMES_IN_FORCE: tuple[TimeInForce, ...] = ("day", "gtc")

SHARE_FRACTION = Decimal("0.000000001")
"""The smallest part of a share that can be traded."""


def plain_side(side: OrderSide) -> Side:
    """The side as answers, snapshots and events show it."""
    return "buy" if side == "buy" else "sell"


# One option of a spread. `ratio` is its contracts in one spread.
class Leg(CheckedStruct, frozen=True, kw_only=True):
    side: OrderSide
    option_type: OptionType
    strike: Decimal
    expiration: date
    ratio: int = 1

    def instrument(self, symbol: str) -> Instrument:
        return Instrument(symbol, self.option_type, self.strike, self.expiration)


class Order(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """An order for a stock, for one option on it, or for a spread of options on it."""

    symbol: str
    side: OrderSide
    """With `legs` it is `buy` or `sell`, and says only whether `limit_price` is paid or received."""
    quantity: Decimal | None = None
    """Shares, contracts or spreads. An order has either this or `amount`."""
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    order_type: OrderType = "market"
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: TimeInForce = "day"
    amount: Decimal | None = None
    """Dollars."""
    legs: tuple[Leg, ...] = ()

    @property
    def is_basic(self) -> bool:
        """Whether it is a market order to buy or sell whole shares or contracts, which every platform takes."""
        is_whole = self.quantity is not None and self.quantity == int(self.quantity)
        return is_whole and self.order_type == "market" and self.side != "sell_short" and not self.legs
