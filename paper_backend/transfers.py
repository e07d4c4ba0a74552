"""Deposits and withdrawals. They come from a command, so no backend need be running."""

import sqlite3
from decimal import Decimal

from paper_backend import accounts
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.matcher import Matcher
from paper_backend.order_book import OrderBook
from paper_backend.repository.cash_movements import MovementKind
from paper_backend.simulated import SimulatedPrices
from schemas.rules.buying_power import NOTHING
from schemas.rules.matching import Prices


def catch_up(db: sqlite3.Connection, now: float) -> None:
    """Enter the fills and settlements that came due while no backend ran. Only simulated prices have any."""
    Matcher(db, SimulatedPrices(lambda: now), lambda: now, changed=lambda: None).catch_up()


def deposit(ledger: Ledger, amount: Decimal, now: float) -> Decimal:
    """Call `catch_up` first, or a fill of the past could spend this cash. Returns the new balance."""
    with transaction(ledger.db):
        move_cash(ledger, "deposit", amount, now)
        return ledger.balance()


def withdraw(ledger: Ledger, amount: Decimal, prices: Prices, now: float) -> Decimal:
    """Call `catch_up` first. `prices` are of the stocks that are held short. Returns the new balance."""
    with transaction(ledger.db):
        power = OrderBook(ledger).buying_power(prices, now)
        available = power.available
        if available is None:
            raise RequestRefused(f"The buying power of {ledger.account_id} is unknown: {power.unknown_because}.")
        if amount > available:
            raise RequestRefused(_shortfall(ledger, available))
        move_cash(ledger, "withdrawal", -amount, now)
        return ledger.balance()


def move_cash(ledger: Ledger, kind: MovementKind, amount: Decimal, now: float) -> None:
    """Enter and announce it, without any check. Call it inside a transaction."""
    ledger.move_cash(kind, amount, now)
    accounts.announce_change(ledger.db, ledger.account_id, kind, now, amount)


def _shortfall(ledger: Ledger, available: Decimal) -> str:
    message = f"At most {max(available, NOTHING):,.2f} can be withdrawn from {ledger.account_id}."
    cash = ledger.balance()
    if available == cash:
        return f"{message} Its cash is {cash:,.2f}."
    return f"{message} Its cash is {cash:,.2f}, and collateral and open orders need {cash - available:,.2f}."
