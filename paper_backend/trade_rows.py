"""An account's open orders and its fills, as the rows of the pending trades and of the history."""

from paper_backend.ledger import Ledger
from paper_backend.order_answers import pending_rows
from paper_backend.order_book import OrderBook
from paper_backend.repository.fills import FillRow, HistoryOrder
from schemas.snapshot import PendingTrade, Trade
from schemas.times import NewYorkTime


def pending_trades(ledger: Ledger, now: float) -> list[PendingTrade]:
    """Soonest to expire first."""
    orders = OrderBook(ledger).open_orders(now)
    orders.sort(key=lambda order: order.ends_at)
    return [row for order in orders for row in pending_rows(order)]


def history(ledger: Ledger, limit: int, order: HistoryOrder = "execution") -> list[Trade]:
    """The latest fills, newest first."""
    return [executed_trade(fill) for fill in ledger.fills(limit=limit, order=order)]


def executed_trade(fill: FillRow) -> Trade:
    ticket = fill.ticket
    return Trade(
        trade_id=ticket.trade_id,
        side=ticket.side,
        quantity=ticket.quantity,
        price=ticket.price,
        executed_at=NewYorkTime.at(fill.executed_at.timestamp()),
        order_id=None if fill.order_id == ticket.trade_id else fill.order_id,
        **ticket.instrument.fields(),
    )
