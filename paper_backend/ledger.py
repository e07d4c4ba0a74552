"""The rules for an account's money."""

import secrets
import sqlite3
from decimal import Decimal

from msgspec.structs import replace

from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import AccountRepository, AccountRow
from paper_backend.repository.outbox import EVENT_SOURCE, OutboxRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.repository.trades import FinalStatus, HistoryOrder, TradeRepository, TradeRow
from schemas import wire
from schemas.errors import printable
from schemas.events import EventData, Step, trade_event
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import PLAN_SECONDS, Cancellation, Execution, NewPosition, Plan

MAX_PENDING = 1000


def new_trade_id(prefix: str = "trd") -> str:
    return f"{prefix}-{secrets.token_hex(6)}"


class Ledger:
    """One account's cash, holdings and trades.

    Each change is one transaction, which also writes its event to the outbox. A change that the rules forbid raises
    `RequestRefused`.
    """

    def __init__(self, db: sqlite3.Connection, account_id: str) -> None:
        self.db = db
        self.account_id = account_id
        self._accounts = AccountRepository(db)
        self._positions = PositionRepository(db)
        self._trades = TradeRepository(db)
        self._outbox = OutboxRepository(db)

    def account(self) -> AccountRow:
        account = self._accounts.find(self.account_id)
        assert account is not None, "a ledger is only made for an open account, and accounts are never deleted"
        return account

    def balance(self) -> Decimal:
        return self.account().balance

    def buying_power(self, now: float) -> Decimal:
        """The cash that no pending buy has reserved."""
        return self.balance() - sum(trade.ticket.reserves for trade in self.pending(now))

    def holdings(self) -> list[Holding]:
        return self._positions.holdings(self.account_id)

    def holding(self, instrument: Instrument) -> Holding:
        return self._positions.holding(self.account_id, instrument)

    def trade(self, trade_id: str) -> TradeRow | None:
        return self._trades.find(self.account_id, trade_id)

    def pending(self, now: float) -> list[TradeRow]:
        return self._trades.pending(self.account_id, now)

    def executed(self, *, limit: int | None = None, order: HistoryOrder = "execution") -> list[TradeRow]:
        """Newest first."""
        return self._trades.executed(self.account_id, limit, order)

    def executed_since(self, since: float) -> list[TradeRow]:
        return self._trades.executed_since(self.account_id, since)

    def executed_after(self, trade_id: str) -> list[TradeRow]:
        return self._trades.executed_after(self.account_id, trade_id)

    def plan(self, ticket: Ticket, now: float, expires_at: float | None = None) -> Plan:
        """Lock the price. A buy reserves its total, and a sell its quantity."""
        if expires_at is None:
            expires_at = now + PLAN_SECONDS
        expiry = UtcTime.at(expires_at)
        with transaction(self.db):
            pending = [trade.ticket for trade in self.pending(now)]
            if len(pending) >= MAX_PENDING:
                raise RequestRefused(f"{MAX_PENDING:,} plans are pending, which is the limit. Confirm or cancel some.")
            self._check_covered(ticket, pending)
            self._trades.save_pending(self.account_id, ticket, expiry.timestamp())
            self._add_event("planned", replace(ticket.event_data(), expires_at=expiry), now)
        return Plan(
            trade_id=ticket.trade_id,
            asset_type="option" if ticket.instrument.is_option else "stock",
            side=ticket.side,
            quantity=ticket.quantity,
            price=ticket.price,
            total=ticket.total,
            expires_at=expiry,
            status="pending",
            **ticket.instrument.fields(),
        )

    def confirm(self, trade_id: str, now: float) -> Execution:
        """Execute a plan at its locked price. A repeat gets the first answer again."""
        with transaction(self.db):
            trade = self._trade_to_end(trade_id, "executed", now)
            if trade.answer:
                return wire.decode(trade.answer, Execution)
            # The reservation normally ensures this, but not if an option was settled or the clock was set back.
            self._check_covered(trade.ticket, pending=[])
            return self._execute(trade.ticket, now)

    def cancel(self, trade_id: str, now: float) -> Cancellation:
        """Release what a plan reserves. A repeat gets the first answer again."""
        with transaction(self.db):
            trade = self._trade_to_end(trade_id, "cancelled", now)
            if trade.answer:
                return wire.decode(trade.answer, Cancellation)
            answer = Cancellation(
                trade_id=trade_id,
                status="cancelled",
                cancelled_at=UtcTime.at(now),
                released_buying_power=trade.ticket.reserves,
            )
            self._end(trade.ticket, "cancelled", now, wire.encode(answer))
            return answer

    def lapse(self, trade_id: str, now: float) -> None:
        """Mark a plan as expired, unless it has ended already."""
        with transaction(self.db):
            trade = self.trade(trade_id)
            if trade is not None and trade.status == "pending":
                self._end(trade.ticket, "expired", now)

    def fill(self, ticket: Ticket, now: float) -> None:
        """Execute a trade on the given terms, whether or not it was planned."""
        with transaction(self.db):
            self._check_covered(ticket, pending=[])
            self._trades.save_pending(self.account_id, ticket, expires_at=now)
            self._execute(ticket, now)

    def settle(self, option: Instrument, intrinsic_value: Decimal, now: float) -> None:
        """Close an expired option in cash, if it is still held."""
        with transaction(self.db):
            quantity = self.holding(option).quantity
            if quantity:
                ticket = Ticket(new_trade_id("exp"), option, "sell", quantity, intrinsic_value)
                self._trades.save_pending(self.account_id, ticket, expires_at=now)
                self._execute(ticket, now)

    def _check_covered(self, ticket: Ticket, pending: list[Ticket]) -> None:
        """Refuse a trade that needs more cash or more of a holding than the `pending` trades leave."""
        if ticket.side == "buy":
            self._check_cash(ticket, pending)
        else:
            self._check_holding(ticket, pending)

    def _check_cash(self, buy: Ticket, pending: list[Ticket]) -> None:
        available = self.balance() - sum(other.reserves for other in pending)
        if buy.total > available:
            raise RequestRefused(
                f"Insufficient buying power: {buy.quantity:f} {buy.instrument} at {buy.price:f} "
                f"costs {buy.total:,f}, and {available:,f} is available."
            )

    def _check_holding(self, sell: Ticket, pending: list[Ticket]) -> None:
        held = self.holding(sell.instrument).quantity
        key = sell.instrument.key
        reserved = sum(other.quantity for other in pending if other.side == "sell" and other.instrument.key == key)
        if sell.quantity > held - reserved:
            note = f", of which pending sells reserve {reserved}" if reserved else ""
            raise RequestRefused(f"Cannot sell {sell.quantity:f} {sell.instrument}: the account holds {held:f}{note}.")

    def _trade_to_end(self, trade_id: str, status: FinalStatus, now: float) -> TradeRow:
        """The trade, if it is still pending or has already ended with that status. Any other is refused."""
        trade = self.trade(trade_id)
        name = printable(trade_id, 60)
        if trade is None:
            raise RequestRefused(f"This account has no trade {name}.", 404)
        is_overdue = trade.status == "pending" and trade.expires_at <= UtcTime.at(now)
        if trade.status == "expired" or is_overdue:
            raise RequestRefused(
                f"The plan {name} has expired: its price was locked for {PLAN_SECONDS} s. Plan again.", 409
            )
        if trade.status not in ("pending", status):
            raise RequestRefused(f"The trade {name} was already {trade.status}.", 409)
        return trade

    def _execute(self, ticket: Ticket, now: float) -> Execution:
        balance = self.balance() + ticket.cash_flow
        holding = self.holding(ticket.instrument).after(ticket)
        self._accounts.set_balance(self.account_id, balance)
        self._positions.save(self.account_id, holding)
        self._trades.set_executed_at(self.account_id, ticket.trade_id, now)
        position = NewPosition(symbol=holding.instrument.symbol, quantity=holding.quantity, avg_price=holding.avg_price)
        answer = Execution(
            trade_id=ticket.trade_id,
            status="executed",
            side=ticket.side,
            quantity=ticket.quantity,
            executed_price=ticket.price,
            total=ticket.total,
            executed_at=NewYorkTime.at(now),
            new_balance=balance,
            new_position=position,
            **ticket.instrument.fields(),
        )
        self._end(ticket, "executed", now, wire.encode(answer))
        return answer

    def _end(self, ticket: Ticket, status: FinalStatus, now: float, answer: bytes | None = None) -> None:
        self._trades.set_status(self.account_id, ticket.trade_id, status, answer)
        self._add_event(status, ticket.event_data(), now)

    def _add_event(self, step: Step, data: EventData, now: float) -> None:
        self._outbox.add(trade_event(step, self.account_id, data, source=EVENT_SOURCE, time=UtcTime.at(now)))


def lapse_all(db: sqlite3.Connection, now: float) -> None:
    """Mark every account's overdue plans as expired. Each event has the time at which its plan ran out."""
    for plan in TradeRepository(db).overdue(now):
        Ledger(db, plan.account_id).lapse(plan.trade_id, plan.expires_at.timestamp())
