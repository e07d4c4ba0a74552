"""Orders as the gate hands them to a broker's adapter."""

import uuid
from datetime import date
from decimal import Decimal

from backends.registry import BROKERS
from schemas.broker_orders import BrokerOrder
from schemas.instruments import Instrument
from schemas.orders import plain_side
from schemas.rules.order_terms import LegTerms
from schemas.rules.order_validation import validate_order
from tests.harness.adapters import adapter_of

EXPIRATION = date(2036, 6, 20)
TIMEOUT = 20


def option(strike, option_type="call", symbol="SPY", expiration=EXPIRATION):
    return Instrument(symbol, option_type, Decimal(strike), expiration)


def orders_of(stand_in, pool, **variables):
    return BROKERS[stand_in.name].orders(adapter_of(stand_in, pool, **variables))


def _fields(traded):
    return {"option_type": traded.option_type, "strike": traded.strike, "expiration": str(traded.expiration)}


def single(side="buy", quantity=10, what="KO", *, opens=None, **terms):
    """`what` is a stock's symbol or an option. By default a `sell` closes, and the other sides open."""
    named = {"symbol": what} if isinstance(what, str) else {"symbol": what.symbol, **_fields(what)}
    size = {} if "amount" in terms else {"quantity": quantity}
    order = validate_order({"side": side, **size, **named, **terms})
    trade_id = uuid.uuid4().hex
    leg = LegTerms(
        trade_id=trade_id,
        instrument=Instrument.of(order),
        side=plain_side(side),
        quantity=order.quantity or Decimal(1),
        opens=side != "sell" if opens is None else opens,
    )
    return BrokerOrder(trade_id, order, (leg,))


def spread(ratios, side="buy", quantity=1, *, opens=True, **terms):
    """`ratios` are by option, and negative for one that is sold."""
    sides = {traded: "buy" if ratio > 0 else "sell" for traded, ratio in ratios.items()}
    legs = [{"side": sides[traded], "ratio": abs(ratio), **_fields(traded)} for traded, ratio in ratios.items()]
    symbol = next(iter(ratios)).symbol
    order = validate_order({"symbol": symbol, "side": side, "quantity": quantity, "legs": legs, **terms})
    trade_id = uuid.uuid4().hex
    leg_terms = [
        LegTerms(
            trade_id=f"{trade_id}-{index}",
            instrument=traded,
            side=sides[traded],
            quantity=order.quantity * abs(ratio),
            opens=opens,
        )
        for index, (traded, ratio) in enumerate(ratios.items(), 1)
    ]
    return BrokerOrder(trade_id, order, tuple(leg_terms))


async def place(orders, order):
    """Submit it, and return its report as it is afterwards."""
    answer = await orders.submit(order, TIMEOUT)
    return await orders.look_up(answer if isinstance(answer, str) else answer.order_id, TIMEOUT)


def fault(answer, kind="submit"):
    """A stand-in's hook that gives this answer to each request of that kind."""

    async def hook(request):
        return answer if request.kind == kind else None

    return hook
