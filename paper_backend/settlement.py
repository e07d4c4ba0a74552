"""Settling expired options in cash."""

import hashlib
import sqlite3
from datetime import timedelta
from decimal import Decimal

from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.prices import PriceSource
from paper_backend.repository.positions import Expiry, PositionRepository
from schemas.instruments import Instrument, Side
from schemas.rules.holdings import Ticket
from schemas.rules.order_terms import OrderTerms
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


def settle(db: sqlite3.Connection, expiry: Expiry, close: Decimal, now: float) -> None:
    """Close each option at its intrinsic value. Call it inside a transaction, so that no spread is half settled."""
    ledger = Ledger(db, expiry.account_id)
    for holding in ledger.holdings():
        option = holding.instrument
        if option.expiration == expiry.expiration and option.key.symbol == symbol_key(expiry.symbol):
            side: Side = "sell" if holding.quantity > 0 else "buy"
            ticket = Ticket(
                _trade_id(ledger, option, now), option, side, abs(holding.quantity), _intrinsic_value(option, close)
            )
            OrderBook(ledger).add_fill(OrderTerms.of(ticket, opens=False), now, reason=EXPIRY)


def _trade_id(ledger: Ledger, option: Instrument, now: float) -> str:
    """Not a random one, so that every replay of a recording gives the same."""
    previous = [fill.ticket.trade_id for fill in ledger.fills(limit=1)]
    digest = hashlib.sha256(f"{ledger.account_id} {option} {now} {previous}".encode()).hexdigest()
    return f"exp-{digest[:12]}"


def _intrinsic_value(option: Instrument, close: Decimal) -> Decimal:
    assert option.strike
    gain = close - option.strike if option.option_type == "call" else option.strike - close
    return max(gain, Decimal("0.00"))
