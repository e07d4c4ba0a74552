"""How an order is shown: in the answers of `plan_trade` and `execute_trade`, and among the pending trades."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec.structs import replace

from paper_backend.repository.orders import OrderRow
from schemas.instruments import signed
from schemas.rules.holdings import Holding
from schemas.rules.order_terms import OrderTerms
from schemas.snapshot import PendingTrade
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import AnsweredLeg, Execution, NewPosition, OrderProgress, Plan


def shown_price(terms: OrderTerms) -> Decimal:
    """A market order's locked price. Any other order's limit, or else its stop."""
    return terms.limit_price or terms.stop_price or terms.price


def plan_answer(terms: OrderTerms, expires_at: UtcTime, reserved: Decimal | None = None) -> Plan:
    reserves_its_total = not terms.rests and reserved == max(terms.cost, Decimal(0))
    return Plan(
        trade_id=terms.order_id,
        asset_type="option" if terms.legs[0].instrument.is_option else "stock",
        side=terms.side,
        quantity=terms.quantity,
        price=shown_price(terms),
        total=terms.total_at(shown_price(terms)),
        expires_at=expires_at,
        status="pending",
        order_type=terms.order_type if terms.rests else None,
        limit_price=terms.limit_price,
        stop_price=terms.stop_price,
        time_in_force=terms.time_in_force if terms.rests else None,
        amount=terms.amount,
        legs=_answered_legs(terms),
        reserved_buying_power=None if reserves_its_total else reserved,
        **terms.instrument.fields(),
    )


def working_answer(order: OrderRow) -> OrderProgress:
    terms = order.terms
    return OrderProgress(
        trade_id=terms.order_id,
        status="working",
        side=terms.side,
        quantity=terms.quantity,
        filled_quantity=Decimal(0),
        order_type=terms.order_type,
        limit_price=terms.limit_price,
        stop_price=terms.stop_price,
        time_in_force=terms.time_in_force,
        legs=_answered_legs(terms),
        expires_at=order.expires_at,
        **terms.instrument.fields(),
    )


def execution_answer(filled: OrderTerms, balance: Decimal, holdings: Sequence[Holding], now: float) -> Execution:
    """`holdings` are those of its legs, after the fill."""
    position = None
    if not filled.is_spread:
        [holding] = holdings
        position = NewPosition(symbol=holding.instrument.symbol, quantity=holding.quantity, avg_price=holding.avg_price)
    return Execution(
        trade_id=filled.order_id,
        status="executed",
        side=filled.side,
        quantity=filled.quantity,
        executed_price=filled.price,
        total=filled.total_at(filled.price),
        executed_at=NewYorkTime.at(now),
        new_balance=balance,
        new_position=position,
        legs=_answered_legs(filled),
        **filled.instrument.fields(),
    )


def pending_rows(order: OrderRow) -> list[PendingTrade]:
    """One for each leg."""
    terms = order.terms
    rows = []
    for leg in terms.legs:
        row = PendingTrade(
            trade_id=leg.trade_id,
            side=leg.side,
            quantity=leg.quantity,
            price=leg.price,
            expires_at=order.expires_at,
            status="pending",
            stage="working" if order.status == "working" else "planned",
            order_type=terms.order_type if terms.rests else None,
            time_in_force=terms.time_in_force if terms.rests else None,
            amount=terms.amount,
            stop_triggered=order.triggered,
            **leg.instrument.fields(),
        )
        if terms.is_spread:
            net_limit = None if terms.limit_price is None else signed(terms.side, terms.limit_price)
            row = replace(row, order_id=terms.order_id, net_limit_price=net_limit)
        else:
            row = replace(row, price=shown_price(terms), limit_price=terms.limit_price, stop_price=terms.stop_price)
        rows.append(row)
    return rows


def _answered_legs(terms: OrderTerms) -> tuple[AnsweredLeg, ...]:
    if not terms.is_spread:
        return ()
    legs = []
    for leg in terms.legs:
        _, option_type, strike, expiration = leg.instrument
        assert option_type and strike and expiration
        legs.append(
            AnsweredLeg(
                trade_id=leg.trade_id,
                side=leg.side,
                quantity=leg.quantity,
                price=leg.price,
                option_type=option_type,
                strike=strike,
                expiration=expiration,
            )
        )
    return tuple(legs)
