"""From what `plan_trade` asks for to an order's terms: its legs, its quantity and its price."""

import secrets
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource
from schemas.instruments import Instrument, Side
from schemas.orders import Order, OrderSide, plain_side
from schemas.rules.amounts import shares_for
from schemas.rules.matching import Prices, at_prices, trade_price
from schemas.rules.order_terms import LegTerms, OrderTerms


def new_trade_id(prefix: str = "trd") -> str:
    return f"{prefix}-{secrets.token_hex(6)}"


def instruments_of(order: Order, ledger: Ledger) -> list[Instrument]:
    """One for each leg. What is held already keeps its own spelling, which the source of prices is known to have."""
    named = [leg.instrument(order.symbol) for leg in order.legs] or [Instrument.of(order)]
    return [ledger.holding(instrument).instrument for instrument in named]


def terms_of(order: Order, ledger: Ledger, prices: Prices, order_id: str | None = None) -> OrderTerms:
    """A market order gets the prices that it locks, and any other the price at which it reserves."""
    order_id = order_id or new_trade_id()
    instruments = instruments_of(order, ledger)
    side = plain_side(order.side)
    quantity = order.quantity or shares_for(order, _market_price(instruments[0], side, prices))
    if order.legs:
        legs = [
            _leg(f"{order_id}-{number}", instrument, leg.side, quantity * leg.ratio, ledger)
            for number, (leg, instrument) in enumerate(zip(order.legs, instruments, strict=True), start=1)
        ]
    else:
        legs = [_leg(order_id, instruments[0], order.side, quantity, ledger)]
    terms = OrderTerms(
        order_id=order_id,
        side=side,
        quantity=quantity,
        price=Decimal(0),
        legs=tuple(legs),
        order_type=order.order_type,
        limit_price=order.limit_price,
        stop_price=order.stop_price,
        time_in_force=order.time_in_force,
        amount=order.amount,
    )
    if terms.rests:
        current = [_current_price(leg, prices) for leg in legs]
        return replace(terms, price=_reserve_price(terms, current[0]))
    for leg in legs:
        _market_price(leg.instrument, leg.side, prices)  # refuses a leg that has none
    locked = at_prices(terms, prices)
    assert locked is not None
    return locked


def check_not_expired(instruments: Iterable[Instrument], source: PriceSource, now: float) -> None:
    for instrument in instruments:
        if instrument.expiration and source.expires_at(instrument.expiration) <= now:
            raise RequestRefused(f"{instrument} has expired. Choose a later expiration.")


def works_until(terms: OrderTerms, source: PriceSource, now: float) -> float | None:
    """No order outlives an option that it trades."""
    ends = [source.expires_at(leg.instrument.expiration) for leg in terms.legs if leg.instrument.expiration]
    if terms.time_in_force == "day":
        ends.append(source.day_order_ends(now))
    return min(ends, default=None)


def _leg(trade_id: str, instrument: Instrument, side: OrderSide, quantity: Decimal, ledger: Ledger) -> LegTerms:
    is_short = ledger.holding(instrument).quantity < 0
    opens = side == "sell_short" or (side == "buy" and not is_short)
    return LegTerms(trade_id=trade_id, instrument=instrument, side=plain_side(side), quantity=quantity, opens=opens)


def _market_price(instrument: Instrument, side: Side, prices: Prices) -> Decimal:
    price = trade_price(instrument, side, prices)
    if price is None:
        raise RequestRefused(f"{instrument} has no price, so it cannot be traded. Check the symbol.")
    return price


def _current_price(leg: LegTerms, prices: Prices) -> Decimal:
    """While the market is closed there may be no bid or ask, and the last price shows that the symbol exists."""
    quote = prices.get(leg.instrument.key)
    if quote is not None and quote.mark is not None and trade_price(leg.instrument, leg.side, prices) is None:
        return quote.mark
    return _market_price(leg.instrument, leg.side, prices)


def _reserve_price(order: OrderTerms, current: Decimal) -> Decimal:
    """The price that asks the most of the account, of those at which the order can be expected to fill."""
    named = [price for price in (order.limit_price, order.stop_price) if price is not None]
    first = order.legs[0]
    if first.side == "sell" and first.opens and not first.instrument.is_option:
        return max(current, *named)  # a short stock's collateral grows with its price
    if order.limit_price is not None:
        return order.limit_price
    return max(current, *named) if order.side == "buy" else min(current, *named)
