"""Settling expired options in cash."""

import hashlib
import sqlite3
from datetime import timedelta
from decimal import Decimal

from paper_backend.covers import covers_of, sell_covers
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_prices import short_stocks
from paper_backend.prices import PriceSource
from paper_backend.repository.positions import Expiry, PositionRepository
from schemas.instruments import Instrument, Side
from schemas.rules.buying_power import NOTHING
from schemas.rules.holdings import Ticket
from schemas.rules.matching import Prices
from schemas.rules.order_terms import OrderTerms
from schemas.rules.payoff import intrinsic_value
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime

EXPIRY = "expiry"
"""The `reason` of the order that settles an option."""


def due(db: sqlite3.Connection, source: PriceSource, now: float) -> list[Expiry]:
    """What has expired and is still held, earliest first."""
    day = NewYorkTime.at(now).date()
    if now < source.expires_at(day):
        day -= timedelta(days=1)
    return PositionRepository(db).expiries_by(day, source.kind)


def prices_needed(ledger: Ledger, expiry: Expiry) -> list[Instrument]:
    """What `settle` needs the price of, beside the close, to sell covers. It is nothing if there are none."""
    covers = covers_of(ledger, expiry)
    return [*covers, *short_stocks(ledger)] if covers else []


def settle(db: sqlite3.Connection, expiry: Expiry, close: Decimal, now: float, prices: Prices | None = None) -> None:
    """Close each option at its intrinsic value. Call it inside a transaction, so that no spread is half settled.

    With `prices`, covers are sold if it would otherwise take the buying power below zero, or further below.
    """
    book = OrderBook(Ledger(db, expiry.account_id))
    if not prices:
        _close_options(book, expiry, close, now)
        return
    covers = covers_of(book.ledger, expiry)
    free_cash = book.buying_power(prices, now).free_cash
    _close_options(book, expiry, close, now)
    if free_cash is not None:
        sell_covers(book, covers, min(free_cash, NOTHING), prices, now)


def _close_options(book: OrderBook, expiry: Expiry, close: Decimal, now: float) -> None:
    for holding in book.ledger.holdings():
        option = holding.instrument
        if option.expiration == expiry.expiration and option.key.symbol == symbol_key(expiry.symbol):
            side: Side = "sell" if holding.quantity > 0 else "buy"
            trade_id = _trade_id(book.ledger, option, now)
            ticket = Ticket(trade_id, option, side, abs(holding.quantity), intrinsic_value(option, close))
            book.add_fill(OrderTerms.of(ticket, opens=False), now, reason=EXPIRY)


def _trade_id(ledger: Ledger, option: Instrument, now: float) -> str:
    """Not a random one, so that every replay of a recording gives the same."""
    previous = [fill.ticket.trade_id for fill in ledger.fills(limit=1)]
    digest = hashlib.sha256(f"{ledger.account_id} {option} {now} {previous}".encode()).hexdigest()
    return f"exp-{digest[:12]}"
