"""The answers of `plan_trade` and `execute_trade`.

An answer requires only the fields that its event needs. If more were required, a backend that left one out would have
a trade that is known to be made reported as unknown.
"""

from datetime import date
from decimal import Decimal
from typing import Literal

from schemas.instruments import OptionType, Side
from schemas.orders import OrderType, TimeInForce
from schemas.snapshot import Id
from schemas.times import NewYorkTime, UtcTime
from schemas.wire import CheckedStruct

PLAN_SECONDS = 60
"""How long a plan's price stays locked."""


class AnsweredLeg(CheckedStruct, frozen=True, kw_only=True):
    """One option of a spread, in an answer. It is traded under a `trade_id` of its own."""

    trade_id: Id
    side: Side
    quantity: Decimal
    """Contracts, in the whole order."""
    price: Decimal | None
    """Locked or filled. None while only the spread's net price is bounded."""
    option_type: OptionType
    strike: Decimal
    expiration: date


class Plan(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `plan_trade`: an order that awaits a confirm or a cancel until `expires_at`.

    A market order's `price` is locked. Any other order's is its limit, or else its stop. A spread's is the net price of
    one spread, which `side` says is paid or received.
    """

    trade_id: Id
    asset_type: str | None = None
    symbol: Id
    side: Side
    quantity: Decimal
    price: Decimal | None
    """None only at a broker, for a market order that has no quote."""
    total: Decimal | None = None
    expires_at: UtcTime
    status: Literal["pending"]
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    delayed: bool = False
    """Whether the backend says that the price is not real-time."""
    order_type: OrderType | None = None
    """Left out for a market order, as are the next three."""
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: TimeInForce | None = None
    amount: Decimal | None = None
    legs: tuple[AnsweredLeg, ...] = ()
    reserved_buying_power: Decimal | None = None
    """Left out where it is the `total` of a buy at the market, or the nothing that a sell reserves."""
    message: str | None = None


class PositionAfter(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """What the account would hold of an instrument once an order had filled."""

    symbol: str
    quantity: Decimal
    weight_pct: Decimal | None
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None


class PlanEffect(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """What the gate adds to the answer of `plan_trade`. What it does not know is left out."""

    effect: str
    """The order in plain words."""
    needs_approval: bool
    reduces: bool | None = None
    dollars_at_risk: Decimal | None = None
    largest_loss: Decimal | None = None
    positions_after: tuple[PositionAfter, ...] = ()
    equal_order: str | None = None
    """The `trade_id` of a working order with the same terms."""
    price_is_estimate: bool = False


class AwaitingApproval(CheckedStruct, frozen=True, kw_only=True):
    """The answer of `execute_trade` for an order that waits for a person. Nothing was sent."""

    trade_id: Id
    status: Literal["awaiting_approval"]
    symbol: Id
    side: Side
    quantity: Decimal
    effect: str
    expires_at: UtcTime
    message: str


class NewPosition(CheckedStruct, frozen=True, kw_only=True):
    """What the account holds of an instrument after a trade in it."""

    symbol: str
    quantity: Decimal
    avg_price: Decimal | None


class Execution(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `execute_trade` for an order that has been filled."""

    trade_id: Id
    status: Literal["executed"]
    symbol: Id
    side: Side
    quantity: Decimal
    executed_price: Decimal
    total: Decimal | None = None
    executed_at: NewYorkTime
    new_balance: Decimal | None = None
    new_position: NewPosition | None = None
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    legs: tuple[AnsweredLeg, ...] = ()


class OrderProgress(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `execute_trade` for an order that is still working, or has ended with only a part filled."""

    trade_id: Id
    status: Literal["working", "partially_filled"]
    symbol: Id
    side: Side
    quantity: Decimal | None
    filled_quantity: Decimal
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    order_type: OrderType | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: TimeInForce | None = None
    legs: tuple[AnsweredLeg, ...] = ()
    expires_at: UtcTime | None = None
    message: str | None = None


class Cancellation(CheckedStruct, frozen=True, kw_only=True):
    """The answer of `execute_trade` to a cancel."""

    trade_id: Id
    status: Literal["cancelled"]
    cancelled_at: UtcTime | None = None
    released_buying_power: Decimal | None = None


Outcome = Execution | OrderProgress | Cancellation
"""What has become of an order. A confirm never gets a `Cancellation`."""
