"""Trades that happened elsewhere, and are entered on their own terms.

They are held only to what no account can do: spend cash that it lacks, or sell what it does not hold. The account that
made them may have had a margin, so collateral is not asked for, and a buy may cross zero.
"""

from decimal import Decimal

from paper_backend import order_checks
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from schemas.rules.holdings import Ticket
from schemas.rules.order_terms import OrderTerms
from schemas.trading import PLAN_SECONDS, Plan


def plan(ledger: Ledger, ticket: Ticket, now: float, expires_at: float | None = None) -> Plan:
    book = OrderBook(ledger)
    with transaction(ledger.db):
        terms = _terms(ledger, ticket)
        others = [order.terms for order in book.open_orders(now)]
        order_checks.check_room(terms, others, ledger)
        _check(ledger, terms, others)
        return book.add_plan(terms, now, now + PLAN_SECONDS if expires_at is None else expires_at)


def fill(ledger: Ledger, ticket: Ticket, now: float) -> None:
    """Execute the trade, whether or not it was planned."""
    with transaction(ledger.db):
        terms = _terms(ledger, ticket)
        _check(ledger, terms, others=[])
        OrderBook(ledger).add_fill(terms, now)


def _terms(ledger: Ledger, ticket: Ticket) -> OrderTerms:
    return OrderTerms.of(ticket, opens=ticket.side == "buy" and ledger.holding(ticket.instrument).quantity >= 0)


def _check(ledger: Ledger, order: OrderTerms, others: list[OrderTerms]) -> None:
    if order.side == "buy":
        available = ledger.balance() - sum(max(other.cost, Decimal(0)) for other in others)
        if order.cost > available:
            raise RequestRefused(
                f"Insufficient buying power: {order} at {order.price:f} costs {order.cost:,f}, "
                f"and {available:,f} is available."
            )
        return
    key = order.instrument.key
    held = ledger.holding(order.instrument).quantity
    reserved = sum(other.quantity for other in others if other.side == "sell" and other.instrument.key == key)
    if order.quantity > held - reserved:
        note = f", of which pending sells reserve {reserved}" if reserved else ""
        raise RequestRefused(f"Cannot sell {order}: the account holds {held:f}{note}.")
