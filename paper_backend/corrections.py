"""Changing a fill that is in the books already."""

from itertools import takewhile

from paper_backend import accounts
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.day_totals import DayTotalRepository, NetTrades
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.trading_day import day_began
from schemas.rules.holdings import Holding, Ticket
from schemas.times import UtcTime


def replace_fill(ledger: Ledger, number: int, ticket: Ticket, order_id: str, now: float) -> None:
    """Make the books what they would be if `ticket` had been executed in that fill's place. Call it in a transaction.

    The average cost changes from there on, so the later fills in the instrument are worked out anew.
    """
    fills = FillRepository(ledger.db)
    newest_first = fills.newest_in(ledger.account_id, ticket.instrument)
    affected = dict(takewhile(lambda numbered: numbered[0] >= number, newest_first))
    holding = ledger.holding(ticket.instrument)
    # Undo that fill and the later ones, newest first. Then they are entered again, with the new ticket.
    for fill in affected.values():
        cost = holding.cost + fill.ticket.cash_flow - (fill.realized_pl or 0)
        holding = Holding(holding.instrument, holding.quantity - fill.ticket.change, cost)

    old = affected[number]
    affected[number] = old._replace(ticket=ticket, order_id=order_id, executed_at=UtcTime.at(now))
    for its_number, fill in reversed(affected.items()):
        was_closing = fill.realized_pl is not None
        after = holding.after(fill.ticket)
        if was_closing and after.quantity * fill.ticket.change > 0:
            raise RequestRefused(f"With that quantity, the trade {fill.ticket.trade_id} closes more than is held.")
        fills.add(ledger.account_id, fill._replace(realized_pl=holding.realized_by(fill.ticket)), its_number)
        holding = after
    PositionRepository(ledger.db).save(ledger.account_id, holding)

    account = ledger.account()
    balance = account.balance - old.ticket.cash_flow + ticket.cash_flow
    AccountRepository(ledger.db).set_balance(ledger.account_id, balance)
    day_totals = DayTotalRepository(ledger.db)
    undone = NetTrades(old.ticket.instrument, -old.ticket.change, -old.ticket.cash_flow)
    day_totals.add(ledger.account_id, day_began(account.prices, old.executed_at.timestamp()), undone)
    day_totals.add(ledger.account_id, day_began(account.prices, now), NetTrades.of(ticket))
    BooksRepository(ledger.db).note_rewritten(ledger.account_id)
    # The stream would take a second `trade.executed` for a duplicate of the first.
    accounts.announce_change(ledger.db, ledger.account_id, "corrected", now)
