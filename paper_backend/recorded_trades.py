"""Trades that happened elsewhere, and are entered on their own terms. Call these inside a transaction.

They are held only to what no account can do: spend cash that it lacks, or sell what it does not hold. The account that
made them may have had a margin, so collateral is not asked for, and a buy may cross zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from paper_backend import corrections
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_checks import MAX_OPEN_ORDERS
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.orders import OrderRow
from paper_backend.settlement import EXPIRY
from schemas.rules.holdings import Ticket
from schemas.rules.option_model import expiry_of
from schemas.rules.order_terms import OrderTerms
from schemas.trading import Plan


def plan(
    ledger: Ledger, ticket: Ticket, now: float, expires_at: float | None = None, *, sells_short: bool = False
) -> Plan:
    book = OrderBook(ledger)
    held = ledger.holding(ticket.instrument).quantity
    terms = terms_of(ticket, held, sells_short=sells_short)
    others = [order.terms for order in book.open_orders(now)]
    # Not `check_room`, whose lower limit beside written options would refuse a recording of format 1.
    if len(others) >= MAX_OPEN_ORDERS:
        raise RequestRefused(f"{MAX_OPEN_ORDERS:,} plans and orders are pending, which is the limit.")
    check_holding(terms, held, others)
    check_cash(terms, held, ledger.balance(), others)
    return book.add_plan(terms, now, expires_at)


def fill(
    ledger: Ledger,
    ticket: Ticket,
    now: float,
    *,
    sells_short: bool = False,
    order_id: str | None = None,
    may_be_settled: bool = False,
) -> bool:
    """Execute the trade, whether or not it was planned. `order_id` names the order that it is a leg or a part of.

    It takes the place of that order if it is open, and of any fill that prices have given for it. With
    `may_be_settled`, it also takes the place of an expired option's settlement.
    Returns False if the books have this very trade already.
    """
    book = OrderBook(ledger)
    order = book.find(ticket.trade_id)
    if order is not None and _is_entered(order, ticket):
        return False
    if order_id is not None and order is None:
        order = book.find(order_id)
    held = ledger.holding(ticket.instrument).quantity
    terms = terms_of(ticket, held, sells_short=sells_short)
    derived = None
    if order is not None and order.status == "executed" and order.terms.rests:
        derived = _fill_from_prices(book, ticket, order)
    elif may_be_settled and not held:
        derived = _fill_from_expiry(book, ticket, now)
    if derived is not None:
        whole = ticket.trade_id if order is None else order.terms.order_id
        corrections.replace_fill(ledger, derived, ticket, whole, now)
        book.add_executed(terms, now)
        return True
    check_holding(terms, held)
    is_leg = order_id is not None or (order is not None and order.terms.is_spread)
    if not is_leg:  # another leg's proceeds may pay for it
        check_cash(terms, held, ledger.balance())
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


def terms_of(ticket: Ticket, held: Decimal, *, sells_short: bool) -> OrderTerms:
    return OrderTerms.of(ticket, opens=sells_short or (ticket.side == "buy" and held >= 0))


def _fill_from_prices(book: OrderBook, ticket: Ticket, order: OrderRow) -> int | None:
    """The number of the fill that prices gave this resting order, unless it is replaced already."""
    leg = next((leg for leg in order.terms.legs if leg.instrument.key == ticket.instrument.key), None)
    if leg is None or leg.side != ticket.side:
        raise RequestRefused(f"The order {order.terms.order_id} does not {ticket.side} {ticket.instrument}.")
    if book.find(leg.trade_id) != order:
        return None
    fills = FillRepository(book.ledger.db).newest_in(book.ledger.account_id, ticket.instrument)
    return next((number for number, fill in fills if fill.ticket.trade_id == leg.trade_id), None)


def _fill_from_expiry(book: OrderBook, ticket: Ticket, now: float) -> int | None:
    """The number of the fill that settled this option on the ticket's side, unless it is replaced already."""
    expiration = ticket.instrument.expiration
    if expiration is None or now < expiry_of(expiration):
        return None
    fills = FillRepository(book.ledger.db).newest_in(book.ledger.account_id, ticket.instrument)
    number, latest = next(fills, (None, None))
    closing = None if latest is None else book.find(latest.order_id)
    if closing is not None and closing.reason == EXPIRY and closing.terms.side == ticket.side:
        return number
    return None


def check_cash(order: OrderTerms, held: Decimal, cash: Decimal, others: Sequence[OrderTerms] = ()) -> None:
    """Buying back a short position can leave the cash negative."""
    if order.side == "sell" or order.quantity <= -held:
        return
    available = cash - sum(max(other.cost, Decimal(0)) for other in others)
    if order.cost > available:
        raise RequestRefused(
            f"Insufficient buying power: {order} at {order.price:f} costs {order.cost:,f}, "
            f"and {available:,f} is available."
        )


def check_holding(order: OrderTerms, held: Decimal, others: Sequence[OrderTerms] = ()) -> None:
    """A sale needs shares that none of the `others` reserves, and a short sale needs no long position."""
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
