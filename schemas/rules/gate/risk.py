"""An order's dollars at risk, and how much an account has in one underlying."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from schemas.instruments import Instrument, key_of
from schemas.orders import Order, plain_side
from schemas.rules.assembly import total
from schemas.rules.buying_power import NOTHING, BuyingPower, Need
from schemas.rules.collateral import Quantities, option_collateral, short_stock_collateral
from schemas.rules.gate.commitments import Commitment
from schemas.rules.holdings import Holding
from schemas.rules.order_terms import OrderTerms
from schemas.snapshot import OptionPosition, Position, Snapshot
from schemas.symbols import symbol_key


def positions_in(snapshot: Snapshot, symbol: str) -> list[Position]:
    """The stock and its options."""
    underlying = symbol_key(symbol)
    return [position for position in snapshot.positions if symbol_key(position.symbol) == underlying]


def quantities_of(positions: Sequence[Position]) -> Quantities | None:
    """By each instrument's key. None if any is unknown."""
    held: dict[Instrument, Decimal] = defaultdict(Decimal)
    for position in positions:
        if position.quantity is None:
            return None
        held[key_of(position)] += position.quantity
    return dict(held)


def account_with(held: Quantities, placed: Sequence[OrderTerms]) -> BuyingPower:
    """What tells an order's need of collateral, both if the placed orders fill and if they do not."""
    return BuyingPower(Decimal(0), [Holding(*item) for item in held.items()], placed, {})


def at_counted_price(terms: OrderTerms, order: Order, market_cost: Decimal | None) -> OrderTerms | None:
    """With the price at which its risk is counted. None if that needs a quote, and there is none."""
    is_bounded = order.side == "buy" or terms.legs[0].instrument.is_option
    if is_bounded and order.limit_price is not None:
        return replace(terms, side=plain_side(order.side), price=order.limit_price)
    if market_cost is None:
        return None
    if order.order_type == "market":
        return replace(terms, side="buy" if market_cost > 0 else "sell", price=abs(market_cost))
    return replace(terms, price=_highest_price(order, market_cost))


def dollars_at_risk(terms: OrderTerms, need: Need) -> Decimal:
    """For an order that does not reduce, and uncovers no call. Collateral that it frees does not pay for it."""
    first = terms.legs[0]
    if not first.instrument.is_option and first.side == "sell" and first.opens:
        return short_stock_collateral(terms.cost)
    return max(NOTHING, need.option_collateral) + max(NOTHING, terms.cost)


def largest_loss(terms: OrderTerms, need: Need) -> Decimal:
    """For the same orders, but for a short stock."""
    return max(NOTHING, max(NOTHING, need.option_collateral) + terms.cost)


def value_of(terms: OrderTerms, order: Order, market_cost: Decimal | None) -> Decimal | None:
    """Of an order that reduces. A limit bounds only a plain purchase: a spread that may cost a cent can pay much."""
    if order.side == "buy" and order.limit_price is not None and not terms.is_spread:
        return replace(terms, price=order.limit_price).cost
    if market_cost is None:
        return None
    return abs(replace(terms, price=_highest_price(order, market_cost)).cost)


def _highest_price(order: Order, market_cost: Decimal) -> Decimal:
    return max(abs(market_cost), order.limit_price or NOTHING, order.stop_price or NOTHING)


def exposure(positions: Sequence[Position], held: Quantities, others: Sequence[Commitment]) -> Decimal | None:
    """The positions, plans and working orders, summed without sign. None if any cannot be valued.

    Written options count at their collateral if that is more than their value. Otherwise each small sale of a put
    would shrink to its premium as it filled, and any number of them could pass a limit.
    """
    written = [position for position in positions if _is_written(position)]
    written_value = total(map(_unsigned_value, written))
    if written_value is None:
        return None
    return total(
        [
            max(written_value, option_collateral(held).dollars),
            *(_unsigned_value(position) for position in positions if not _is_written(position)),
            *(_risk_of(commitment, held) for commitment in others),
        ]
    )


def _is_written(position: Position) -> bool:
    return isinstance(position, OptionPosition) and (position.quantity or 0) < 0


def _unsigned_value(position: Position) -> Decimal | None:
    return None if position.market_value is None else abs(position.market_value)


def _risk_of(commitment: Commitment, held: Quantities) -> Decimal | None:
    if commitment.risk is not None:
        return commitment.risk
    if not any(leg.opens for leg in commitment.terms.legs):
        return NOTHING
    if not commitment.is_priced:
        return None
    need = account_with(held, []).need(commitment.terms)
    return None if need.uncovers_calls else dollars_at_risk(commitment.terms, need)
