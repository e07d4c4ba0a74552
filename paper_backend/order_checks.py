"""Whether an account can take an order. Each check raises `RequestRefused` with the reason."""

from collections.abc import Sequence
from decimal import Decimal

from paper_backend.cover_refusal import RAISE_CASH, cover_refusal
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from schemas.errors import Failure
from schemas.rules import holding_checks
from schemas.rules.buying_power import BuyingPower, Need
from schemas.rules.order_terms import OrderTerms

MAX_OPEN_ORDERS = 1000
MAX_OPEN_WITH_WRITTEN_OPTIONS = 100
"""On one underlying. Its collateral is worked out anew for each of its open orders, at every read."""
ONLY_REDUCING = "Only orders that reduce a position are taken."


def check_room(order: OrderTerms, others: Sequence[OrderTerms], ledger: Ledger) -> None:
    if len(others) >= MAX_OPEN_ORDERS:
        raise RequestRefused(
            f"{MAX_OPEN_ORDERS:,} plans and orders are pending, which is the limit. Confirm or cancel some."
        )
    related = [other for other in others if other.underlying == order.underlying]
    if len(related) >= MAX_OPEN_WITH_WRITTEN_OPTIONS and _writes_options([order, *related], ledger):
        raise RequestRefused(
            f"{len(related)} plans and orders on {order.instrument.symbol} are pending. With written options on it "
            f"the limit is {MAX_OPEN_WITH_WRITTEN_OPTIONS}. Confirm or cancel some."
        )


def check_holdings(order: OrderTerms, others: Sequence[OrderTerms], ledger: Ledger) -> None:
    """No position crosses zero, whichever of the order and the `others` fill."""
    try:
        holding_checks.check_holdings(order, others, lambda instrument: ledger.holding(instrument).quantity)
    except Failure as failure:
        raise RequestRefused(str(failure)) from None


def check_premium(order: OrderTerms) -> None:
    """A worthless option that is held may be given away. Writing one would be all risk and no gain."""
    for leg in order.legs:
        if leg.opens and leg.side == "sell" and leg.price == 0:
            raise RequestRefused(
                f"Cannot write {leg.instrument} at its bid of 0: it would pay nothing and still need collateral or "
                "cover. Choose a strike nearer the money, or a later expiration."
            )


def check_funds(order: OrderTerms, need: Need, available: Decimal | None, power: BuyingPower) -> None:
    """`available` is the buying power that the order may use."""
    if need.uncovers_calls:
        raise RequestRefused(cover_refusal(order, power))
    if need.reduces and (available is None or available < 0):
        _check_cash(order, need, power)
        return
    if available is None:
        refusal = f"The buying power is unknown, because {power.unknown_because}. {ONLY_REDUCING}"
    elif available < 0:
        refusal = f"The buying power is {available:,f}, which is below zero. {ONLY_REDUCING}"
    elif need.dollars > available:
        asked = (
            f"costs {order.cost:,f}" if need.dollars == order.cost else f"needs {need.dollars:,f} with its collateral"
        )
        refusal = f"Insufficient buying power: {order} at {order.price:f} {asked}, and {available:,f} is available."
    else:
        return
    if not any(leg.opens for leg in order.legs):
        refusal += f" {_how_to_close(order, need, power)}"
    raise RequestRefused(refusal)


def _check_cash(order: OrderTerms, need: Need, power: BuyingPower) -> None:
    """A purchase that frees its own cost in collateral always passes. Buying back a covered call frees none."""
    if need.dollars and order.cost > power.cash:
        raise RequestRefused(
            f"Insufficient cash: {order} at {order.price:f} costs {order.cost:,f}, and the cash is {power.cash:,f}. "
            + _how_to_close(order, need, power)
        )


def _how_to_close(order: OrderTerms, need: Need, power: BuyingPower) -> str:
    """The ways out, for an order that only closes positions and that the account still cannot afford."""
    if not need.reduces:
        return f"It sells a written option's cover. Buy that option back first or in the same order, or {RAISE_CASH}."
    others_reserve = any(dollars for order_id, dollars in power.reserved.items() if order_id != order.order_id)
    cancel = "cancel an order that reserves cash, " if others_reserve else ""
    return f"The account cannot borrow, even to close a position. To get out, {cancel}{RAISE_CASH}."


def _writes_options(orders: Sequence[OrderTerms], ledger: Ledger) -> bool:
    """Whether the orders' underlying has a written option, or would have one if they filled."""
    if any(leg.instrument.is_option and leg.side == "sell" and leg.opens for order in orders for leg in order.legs):
        return True
    return any(short.is_option and short.key.symbol == orders[0].underlying for short in ledger.shorts())
