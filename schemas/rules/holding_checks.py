"""No order takes a position across zero, and none closes what another is closing."""

from collections.abc import Callable, Container, Sequence
from decimal import Decimal

from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules.order_terms import LegTerms, OrderTerms

_NOT_OURS = "Those have just filled, or are the owner's own orders, which cannot be cancelled here."


def check_holdings(
    order: OrderTerms,
    others: Sequence[OrderTerms],
    held_of: Callable[[Instrument], Decimal],
    cancellable: Container[str] | None = None,
) -> None:
    """Raises `rejected` unless the order is possible whichever of the `others` fill.

    `cancellable` are the ids of the legs that the caller can cancel. By default it can cancel all.
    """
    for leg in order.legs:
        key = leg.instrument.key
        held = held_of(leg.instrument)
        pending = [other_leg for other in others for other_leg in other.legs if other_leg.instrument.key == key]
        if leg.opens:
            _check_opening(leg, held, pending)
        else:
            _check_closing(leg, held, pending, cancellable)
        _check_fraction(leg, held)


def _rejected(message: str) -> Failure:
    return Failure("rejected", message)


def _check_opening(leg: LegTerms, held: Decimal, pending: list[LegTerms]) -> None:
    if held * leg.change < 0:
        if leg.side == "sell":
            raise _rejected(
                f"Cannot sell {leg.instrument} short while the account holds {held:f}. Use the side `sell` first."
            )
        raise _rejected(f"Cannot open a long position in {leg.instrument}: the account is now short of it.")
    for other in pending:
        if other.opens and other.side != leg.side:
            raise _rejected(
                f"The pending {other.trade_id} would open the opposite position in {leg.instrument}. "
                f"To close that position, {_wait_for_fill(leg)} To open this one, cancel that order first."
            )


def _check_closing(leg: LegTerms, held: Decimal, pending: list[LegTerms], cancellable: Container[str] | None) -> None:
    closable = held if leg.side == "sell" else -held
    same_way = [other for other in pending if not other.opens and other.side == leg.side]
    reserved = sum(other.quantity for other in same_way)
    if leg.quantity <= closable - reserved:
        return
    if leg.side == "sell":
        refusal = f"Cannot sell {leg.quantity:f} {leg.instrument}: the account holds {held:f}"
        advice = "To open or add to a short position, or to write an option, use the side `sell_short`."
    else:
        refusal = f"Cannot buy {leg.quantity:f} {leg.instrument}: the account is short {max(closable, Decimal(0)):f}"
        advice = "No order crosses zero, so close the short position first."
    if reserved:
        refusal += f", of which pending {leg.side}s reserve {reserved:f}"
        own = [other.trade_id for other in same_way if cancellable is None or other.trade_id in cancellable]
        advice = f"To free them, cancel one, such as {own[0]}." if own else _NOT_OURS
    elif leg.side == "sell" and held > 0:
        advice = "No order crosses zero."
    opening = [other for other in pending if other.opens and other.side != leg.side]
    if opening:
        waiting = f"The pending {opening[0].trade_id} has not filled: {_wait_for_fill(leg)}"
        advice = f"{advice} {waiting}" if reserved else waiting
    raise _rejected(f"{refusal}. {advice}")


def _wait_for_fill(leg: LegTerms) -> str:
    return f"wait for the fill, and then place the `{leg.side}`."


def _check_fraction(leg: LegTerms, held: Decimal) -> None:
    """What is left of a position can always be closed, whatever its size."""
    if leg.quantity == int(leg.quantity) or leg.change == -held:
        return
    if leg.side == "buy" and not leg.opens:
        raise _rejected(f"A short position in {leg.instrument} is bought back in whole shares, by `quantity`.")
    if leg.price is not None and leg.ticket().total == 0:
        raise _rejected(f"{leg.quantity:f} {leg.instrument} at {leg.price:f} comes to less than a cent.")
