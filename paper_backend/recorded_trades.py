"""Trades that happened elsewhere, and are entered on their own terms. Call these inside a transaction.

They are held only to what no account can do: spend cash that it lacks, or sell what it does not hold. The account that
made them may have had a margin, so collateral is not asked for, and a buy may cross zero.
"""

from dataclasses import replace
from decimal import Decimal

from paper_backend import corrections, order_checks
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.orders import OrderRow
from paper_backend.settlement import EXPIRY
from paper_backend.simulated.listing import expiry_of
from schemas.rules.holdings import Ticket
from schemas.rules.order_terms import OrderTerms
from schemas.trading import PLAN_SECONDS, Plan


def plan(
    ledger: Ledger, ticket: Ticket, now: float, expires_at: float | None = None, *, sells_short: bool = False
) -> Plan:
    book = OrderBook(ledger)
    held = ledger.holding(ticket.instrument).quantity
    terms = _terms(ticket, held, sells_short)
    others = [order.terms for order in book.open_orders(now)]
    order_checks.check_room(terms, others, ledger)
    _check_holding(terms, held, others)
    _check_cash(ledger, terms, held, others)
    return book.add_plan(terms, now, now + PLAN_SECONDS if expires_at is None else expires_at)


def fill(ledger: Ledger, ticket: Ticket, now: float, *, sells_short: bool = False, order_id: str | None = None) -> bool:
    """Execute the trade, whether or not it was planned. `order_id` names the order that it is a leg or a part of.

    It takes the place of that order if it is open, and of any fill that prices or an expiry have given for it.
    Returns False if the books have this very trade already.
    """
    book = OrderBook(ledger)
    order = book.find(ticket.trade_id)
    if order is not None and _is_entered(order, ticket):
        return False
    if order_id is not None and order is None:
        order = book.find(order_id)
    held = ledger.holding(ticket.instrument).quantity
    derived = _derived_fill(book, ticket, order, held, now)
    if derived is not None:
        whole = ticket.trade_id if order is None else order.terms.order_id
        corrections.replace_fill(ledger, derived, ticket, whole, now)
        book.add_executed(_terms(ticket, held, sells_short), now)
        return True
    terms = _terms(ticket, held, sells_short)
    _check_holding(terms, held, others=[])
    is_leg = order_id is not None or (order is not None and order.terms.is_spread)
    if not is_leg:  # another leg's proceeds may pay for it
        _check_cash(ledger, terms, held, others=[])
    if order is not None and order.status != "executed":
        book.forget(order)
    book.add_fill(terms, now, part_of=order_id)
    return True


def _is_entered(order: OrderRow, ticket: Ticket) -> bool:
    """Raises `RequestRefused` if the order has ended in another way. One that rested got its fill from the prices."""
    if order.status == "executed" and not order.terms.rests:
        if any(_by_key(leg.ticket()) == _by_key(ticket) for leg in order.terms.legs):
            return True
    elif order.status != "cancelled":
        return False
    raise RequestRefused(f"The trade {ticket.trade_id} was already {order.status}. Give each trade its own trade_id.")


def _by_key(ticket: Ticket) -> Ticket:
    return replace(ticket, instrument=ticket.instrument.key)


def _terms(ticket: Ticket, held: Decimal, sells_short: bool) -> OrderTerms:
    return OrderTerms.of(ticket, opens=sells_short or (ticket.side == "buy" and held >= 0))


def _derived_fill(book: OrderBook, ticket: Ticket, order: OrderRow | None, held: Decimal, now: float) -> int | None:
    """The number of the fill that prices or an expiry have given for this trade, unless it is replaced already."""
    fills = FillRepository(book.ledger.db).newest_in(book.ledger.account_id, ticket.instrument)
    if order is not None and order.status == "executed" and order.terms.rests:
        leg = next((leg for leg in order.terms.legs if leg.instrument.key == ticket.instrument.key), None)
        if leg is None or leg.side != ticket.side:
            raise RequestRefused(f"The order {order.terms.order_id} does not {ticket.side} {ticket.instrument}.")
        if book.find(leg.trade_id) != order:
            return None
        return next((number for number, fill in fills if fill.ticket.trade_id == leg.trade_id), None)
    expiration = ticket.instrument.expiration
    if expiration is not None and expiry_of(expiration) <= now and not held:
        number, latest = next(fills, (None, None))
        closing = None if latest is None else book.find(latest.order_id)
        if closing is not None and closing.reason == EXPIRY and closing.terms.side == ticket.side:
            return number
    return None


def _check_cash(ledger: Ledger, order: OrderTerms, held: Decimal, others: list[OrderTerms]) -> None:
    """Buying back a short position can leave the cash negative."""
    if order.side == "sell" or order.quantity <= -held:
        return
    available = ledger.balance() - sum(max(other.cost, Decimal(0)) for other in others)
    if order.cost > available:
        raise RequestRefused(
            f"Insufficient buying power: {order} at {order.price:f} costs {order.cost:,f}, "
            f"and {available:,f} is available."
        )


def _check_holding(order: OrderTerms, held: Decimal, others: list[OrderTerms]) -> None:
    if order.side == "buy":
        return
    [leg] = order.legs
    if leg.opens:
        if held > 0:
            raise RequestRefused(f"Cannot sell {order} short while the account holds {held:f}. Use the side `sell`.")
        return
    sells = [other for terms in others for other in terms.legs if other.side == "sell" and not other.opens]
    reserved = sum(other.quantity for other in sells if other.instrument.key == leg.instrument.key)
    if order.quantity > held - reserved:
        note = f", of which pending sells reserve {reserved}" if reserved else ""
        advice = " A short sale has the side `sell_short`." if held <= 0 else ""
        raise RequestRefused(f"Cannot sell {order}: the account holds {held:f}{note}.{advice}")
