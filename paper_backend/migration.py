"""From format 1 of the paper database to format 2.

Format 1 has one table, `trades`, with a row for each market order. Such a row becomes an order with one leg and, if it
was executed, a fill.
"""

import sqlite3
from collections.abc import Iterator
from decimal import Decimal

from paper_backend import tables
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.cash_movements import CashMovementRepository
from paper_backend.repository.columns import holdings_to_column, instrument_from_columns, time_from_column
from paper_backend.repository.day_totals import DayTotalRepository, NetTrades
from paper_backend.repository.fills import FillRepository, FillRow
from paper_backend.trading_day import day_began
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket

_ORDERS = """
INSERT INTO orders (number, account_id, order_id, side, quantity, price, status, expires_at, answer)
SELECT rowid, account_id, trade_id, side, quantity, price, replace(status, 'pending', 'planned'), expires_at, answer
FROM trades
"""
_LEGS = """
INSERT INTO legs (order_number, place, trade_id, symbol, option_type, strike, expiration, side, quantity, opens, price)
SELECT rowid, 0, trade_id, symbol, option_type, strike, expiration, side, quantity, side = 'buy', price FROM trades
"""
_EXECUTED = """
SELECT trade_id, symbol, option_type, strike, expiration, side, quantity, price, executed_at
FROM trades WHERE account_id = ? AND status = 'executed' ORDER BY execution
"""
_PLACE_MOVEMENTS = """
UPDATE cash_movements SET after_fill = (
    SELECT coalesce(max(number), 0) FROM fills WHERE account_id = cash_movements.account_id AND executed_at <= moved_at
)
"""
_PLACE_SPLITS = """
UPDATE splits SET after_fill = (
    SELECT coalesce(max(number), 0) FROM fills WHERE account_id = splits.account_id AND executed_at <= applied_at
), after_movement = (
    SELECT coalesce(max(number), 0) FROM cash_movements WHERE account_id = splits.account_id AND moved_at <= applied_at
)
"""


def from_format_1(db: sqlite3.Connection) -> None:
    """Call it inside a transaction."""
    db.execute("ALTER TABLE accounts ADD COLUMN market INTEGER NOT NULL DEFAULT 1")
    tables.create(db, tables.POSITIONS_BY_SYMBOL, tables.TOKENS, tables.TRADING, tables.SPLITS)
    db.execute(_ORDERS)
    db.execute(_LEGS)
    fills = FillRepository(db)
    day_totals = DayTotalRepository(db)
    for account_id, prices in db.execute("SELECT account_id, prices FROM accounts").fetchall():
        nets = []
        for fill in _fills(db, account_id):
            fills.add(account_id, fill)
            nets.append((day_began(prices, fill.executed_at.timestamp()), NetTrades.of(fill.ticket)))
        day_totals.add_all(account_id, nets)
    db.execute("DROP TABLE trades")


def add_past(db: sqlite3.Connection) -> None:
    """Add `tables.PAST`, inside a transaction. An account from before it was opened with nothing but cash."""
    tables.create(db, tables.PAST)
    books = BooksRepository(db)
    books.create_ledger_id()
    movements = CashMovementRepository(db)
    for account_id, starting_balance in db.execute("SELECT account_id, starting_balance FROM accounts").fetchall():
        books.open(account_id, Decimal(starting_balance) - movements.net_deposits(account_id))
    db.execute(_PLACE_MOVEMENTS)
    db.execute(_PLACE_SPLITS)
    for number, symbol, shares in db.execute("SELECT number, symbol, shares_added FROM splits").fetchall():
        if Decimal(shares):
            added = holdings_to_column([Holding(Instrument(symbol), Decimal(shares))])
            db.execute("UPDATE splits SET holdings_added = ? WHERE number = ?", (added, number))


def _fills(db: sqlite3.Connection, account_id: str) -> Iterator[FillRow]:
    """Oldest first. Format 1 kept a holding, and so an average cost, for each spelling of a symbol."""
    holdings: dict[Instrument, Holding] = {}
    for trade_id, *columns, side, quantity, price, executed_at in db.execute(_EXECUTED, (account_id,)):
        instrument = instrument_from_columns(*columns)
        ticket = Ticket(trade_id, instrument, side, Decimal(quantity), Decimal(price))
        holding = holdings.get(instrument, Holding(instrument))
        holdings[instrument] = holding.after(ticket)
        yield FillRow(ticket, trade_id, holding.realized_by(ticket), time_from_column(executed_at))
