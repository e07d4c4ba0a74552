"""An order's legs, quantities and prices, as far as the gate can know them."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from schemas.broker_orders import BrokerOrder
from schemas.gated_orders import GatedOrder
from schemas.instruments import Instrument, Side, key_of, signed
from schemas.orders import Order, OrderSide, plain_side
from schemas.rules.amounts import shares_for
from schemas.rules.collateral import Quantities
from schemas.rules.holdings import worth
from schemas.rules.matching import Prices, cost_of
from schemas.rules.order_terms import LegTerms, OrderTerms
from schemas.rules.what_if.prices import held_spellings
from schemas.snapshot import PendingTrade, Snapshot
from schemas.symbols import symbol_key
from schemas.times import UtcTime
from schemas.trading import AnsweredLeg, Plan


class Part(NamedTuple):
    """What one share, contract or spread of an order trades of one instrument."""

    instrument: Instrument
    side: OrderSide
    ratio: int = 1


def parts_of(order: Order) -> list[Part]:
    legs = [Part(leg.instrument(order.symbol), leg.side, leg.ratio) for leg in order.legs]
    return legs or [Part(Instrument.of(order), order.side)]


def have_equal_terms(one: Order, other: Order) -> bool:
    """Whatever the spelling of their symbols and the order of their legs."""

    def terms(order: Order) -> tuple[object, ...]:
        size = order.quantity or order.amount or Decimal(0)
        legs = {(part.instrument.key, plain_side(part.side), part.ratio * size) for part in parts_of(order)}
        return legs, order.order_type, order.limit_price, order.stop_price

    return terms(one) == terms(other)


def leg_ids(trade_id: str, order: Order) -> list[str]:
    return [f"{trade_id}-{number}" for number in range(1, len(order.legs) + 1)] or [trade_id]


def held_spelling(order: Order, snapshot: Snapshot) -> str:
    """The backend is sure to know the spelling under which the account holds it."""
    return held_spellings(snapshot).get(symbol_key(order.symbol), order.symbol)


def market_cost(order: Order, prices: Prices) -> Decimal | None:
    """Per share, at the ask of what it buys and the bid of what it sells. Negative if it brings money in."""
    weights = [(part.instrument.key, part.ratio if part.side == "buy" else -part.ratio) for part in parts_of(order)]
    return cost_of(tuple(weights), prices)


def locked_cost(order: GatedOrder) -> Decimal | None:
    """The same, for a market order whose price a platform has locked."""
    if order.locked_until is None or order.order.order_type != "market" or order.plan.price is None:
        return None
    return signed(order.plan.side, order.plan.price)


def needs_quote(order: Order, *, price_is_locked: bool, may_ask_a_person: bool = False) -> bool:
    """Whether it may. A plain purchase counts at its limit, but a person is told whether it would fill at once."""
    if order.order_type == "market":
        return not price_is_locked
    return may_ask_a_person or order.side != "buy" or order.limit_price is None or bool(order.legs)


def estimated_plan(trade_id: str, order: Order, prices: Prices, snapshot: Snapshot | None, lapses_at: UtcTime) -> Plan:
    """The plan of an order whose price nobody locks. Raises `rejected` for an `amount` that has no price."""
    parts = parts_of(order)
    side, price = _shown_price(order, prices, snapshot)
    quantity = order.quantity or shares_for(order, price)
    legs = [
        AnsweredLeg(
            trade_id=leg_id,
            side=plain_side(leg.side),
            quantity=quantity * leg.ratio,
            price=None,
            option_type=leg.option_type,
            strike=leg.strike,
            expiration=leg.expiration,
        )
        for leg_id, leg in zip(leg_ids(trade_id, order), order.legs, strict=False)
    ]
    rests = order.order_type != "market"
    return Plan(
        trade_id=trade_id,
        asset_type="option" if parts[0].instrument.is_option else "stock",
        side=side,
        quantity=quantity,
        price=price,
        total=None if price is None else worth(parts[0].instrument, quantity, price),
        expires_at=lapses_at,
        status="pending",
        delayed=not rests and any(quote.delayed for quote in prices.values()),
        order_type=order.order_type if rests else None,
        limit_price=order.limit_price,
        stop_price=order.stop_price,
        time_in_force=order.time_in_force if rests else None,
        amount=order.amount,
        legs=tuple(legs),
        **Instrument.of(order).fields(),
    )


def opens_of(order: Order, held: Quantities) -> tuple[bool, ...]:
    """For each leg, whether it opens or adds to a position. `buy` reduces a short one if there is one."""
    return tuple(
        part.side == "sell_short" or (part.side == "buy" and held.get(part.instrument.key, 0) >= 0)
        for part in parts_of(order)
    )


def terms_of(order: GatedOrder, opens: Sequence[bool]) -> OrderTerms:
    """Its `price` is 0, since the caller says at which price it counts."""
    ids = leg_ids(order.trade_id, order.order)
    legs = [
        LegTerms(
            trade_id=leg_id,
            instrument=part.instrument,
            side=plain_side(part.side),
            quantity=order.plan.quantity * part.ratio,
            opens=leg_opens,
        )
        for leg_id, part, leg_opens in zip(ids, parts_of(order.order), opens, strict=True)
    ]
    return OrderTerms(
        order_id=order.trade_id, side=order.plan.side, quantity=order.plan.quantity, price=Decimal(0), legs=tuple(legs)
    )


def broker_order(order: GatedOrder) -> BrokerOrder:
    """For an order that has been judged."""
    return BrokerOrder(order.trade_id, order.order, terms_of(order, order.opens).legs)


def pending_rows(order: GatedOrder, stage: Literal["planned", "awaiting_approval", "working"]) -> list[PendingTrade]:
    """The order as a snapshot lists it: a row for each leg."""
    plan = order.plan
    row = PendingTrade(
        trade_id=order.trade_id,
        side=plan.side,
        quantity=plan.quantity,
        price=plan.price,
        expires_at=order.lapses_at,
        status="pending",
        stage=stage,
        order_type=plan.order_type,
        limit_price=plan.limit_price,
        stop_price=plan.stop_price,
        time_in_force=plan.time_in_force,
        amount=plan.amount,
        **Instrument.of(plan).fields(),
    )
    if not plan.legs:
        return [row]
    net_limit = None if plan.limit_price is None else signed(plan.side, plan.limit_price)
    row = replace(row, order_id=order.trade_id, limit_price=None, net_limit_price=net_limit)
    return [replace(row, **asdict(leg)) for leg in plan.legs]


def last_price(instrument: Instrument, snapshot: Snapshot) -> Decimal | None:
    """That of the position in it, if there is one."""
    prices = (position.current_price for position in snapshot.positions if key_of(position) == instrument.key)
    return next(filter(None, prices), None)


def _shown_price(order: Order, prices: Prices, snapshot: Snapshot | None) -> tuple[Side, Decimal | None]:
    """With no bid or ask, as while the market is closed, a last price will do for showing. No limit rests on it."""
    side = plain_side(order.side)
    if order.order_type != "market":
        return side, order.limit_price or order.stop_price
    cost = market_cost(order, prices)
    if cost:
        return "buy" if cost > 0 else "sell", abs(cost)
    if cost is not None or order.legs:
        return side, cost
    instrument = Instrument.of(order)
    quote = prices.get(instrument.key)
    if quote is not None and quote.mark:
        return side, quote.mark
    return side, None if snapshot is None else last_price(instrument, snapshot)
