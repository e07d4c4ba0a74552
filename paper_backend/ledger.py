"""Every change to an account's money. Each is one transaction, which also writes its event to the outbox."""

import secrets
import sqlite3
from decimal import Decimal

from msgspec.structs import replace

from paper_backend import outbox
from paper_backend.accounts import store_holding
from paper_backend.books import Books, Refused, columns, ticket_of
from paper_backend.database import micros, transaction
from schemas import wire
from schemas.errors import printable
from schemas.events import EventData, Step, trade_event
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import PLAN_SECONDS, Cancellation, Execution, NewPosition, Plan

MAX_PENDING = 1000


def new_trade_id(prefix: str = "trd") -> str:
    return f"{prefix}-{secrets.token_hex(6)}"


class Ledger(Books):
    def plan(self, ticket: Ticket, now: float, expires_at: float | None = None) -> Plan:
        """Lock the price. A buy reserves its total, and a sell its quantity."""
        expires = UtcTime.at(now + PLAN_SECONDS if expires_at is None else expires_at)
        with transaction(self.db):
            pending = [ticket_of(row) for row in self.pending(now)]
            if len(pending) >= MAX_PENDING:
                raise Refused(f"{MAX_PENDING:,} plans are pending, which is the limit. Confirm or cancel some.")
            self._check_covered(ticket, pending)
            self._insert(ticket, expires.timestamp())
            self._announce("planned", replace(ticket.event_data(), expires_at=expires), now)
        return Plan(
            trade_id=ticket.trade_id,
            asset_type="option" if ticket.instrument.is_option else "stock",
            side=ticket.side,
            quantity=ticket.quantity,
            price=ticket.price,
            total=ticket.total,
            expires_at=expires,
            status="pending",
            **ticket.instrument.fields(),
        )

    def confirm(self, trade_id: str, now: float) -> Execution:
        with transaction(self.db):
            row = self._undecided(trade_id, now, repeat="executed")
            if row["answer"]:
                return wire.decode(row["answer"], Execution)
            ticket = ticket_of(row)
            # The reservation normally ensures this, but not if an option was settled or the clock was set back.
            self._check_covered(ticket, [])
            return self._execute(ticket, now)

    def cancel(self, trade_id: str, now: float) -> Cancellation:
        with transaction(self.db):
            row = self._undecided(trade_id, now, repeat="cancelled")
            if row["answer"]:
                return wire.decode(row["answer"], Cancellation)
            ticket = ticket_of(row)
            answer = Cancellation(
                trade_id=trade_id,
                status="cancelled",
                cancelled_at=UtcTime.at(now),
                released_buying_power=ticket.reserves,
            )
            self._close(ticket, "cancelled", now, wire.encode(answer))
            return answer

    def lapse(self, trade_id: str, now: float) -> None:
        with transaction(self.db):
            if (row := self.trade(trade_id)) and row["status"] == "pending":
                self._close(ticket_of(row), "expired", now)

    def fill(self, ticket: Ticket, now: float) -> None:
        """Execute a trade on the given terms, whether or not it was planned."""
        with transaction(self.db):
            self._check_covered(ticket, [])
            self._insert(ticket, now)
            self._execute(ticket, now)

    def settle(self, option: Instrument, intrinsic: Decimal, now: float) -> None:
        """Close an expired option in cash."""
        with transaction(self.db):
            if quantity := self.holding(option).quantity:
                ticket = Ticket(new_trade_id("exp"), option, "sell", quantity, intrinsic)
                self._insert(ticket, now)
                self._execute(ticket, now)

    def _check_covered(self, ticket: Ticket, pending: list[Ticket]) -> None:
        if ticket.side == "buy":
            power = self.balance() - sum(other.reserves for other in pending)
            if ticket.total > power:
                raise Refused(
                    f"Insufficient buying power: {ticket.quantity:f} {ticket.instrument} at {ticket.price:f} "
                    f"costs {ticket.total:,f}, and {power:,f} is available."
                )
            return
        held = self.holding(ticket.instrument).quantity
        reserved = sum(t.quantity for t in pending if t.side == "sell" and t.instrument == ticket.instrument)
        if ticket.quantity > held - reserved:
            note = f", of which pending sells reserve {reserved}" if reserved else ""
            raise Refused(f"Cannot sell {ticket.quantity:f} {ticket.instrument}: the account holds {held:f}{note}.")

    def _undecided(self, trade_id: str, now: float, *, repeat: str) -> sqlite3.Row:
        """The trade, if it is still pending or has already ended as `repeat`."""
        row, name = self.trade(trade_id), printable(trade_id, 60)
        if row is None:
            raise Refused(f"This account has no trade {name}.", 404)
        if row["status"] == "expired" or (row["status"] == "pending" and row["expires_at"] <= micros(now)):
            raise Refused(f"The plan {name} has expired: its price was locked for {PLAN_SECONDS} s. Plan again.", 409)
        if row["status"] not in ("pending", repeat):
            raise Refused(f"The trade {name} was already {row['status']}.", 409)
        return row

    def _insert(self, ticket: Ticket, expires_at: float) -> None:
        terms = *columns(ticket.instrument), ticket.side, str(ticket.quantity), str(ticket.price)
        self.db.execute(
            "INSERT OR REPLACE INTO trades VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, NULL, NULL, NULL)",
            (self.account_id, ticket.trade_id, *terms, micros(expires_at)),
        )

    def _execute(self, ticket: Ticket, now: float) -> Execution:
        balance, holding = self.balance() + ticket.cash_flow, self.holding(ticket.instrument).after(ticket)
        self.db.execute("UPDATE accounts SET balance = ? WHERE account_id = ?", (str(balance), self.account_id))
        store_holding(self.db, self.account_id, holding)
        self.db.execute(
            "UPDATE trades SET executed_at = ?, execution = (SELECT coalesce(max(execution), 0) + 1 FROM trades)"
            " WHERE account_id = ? AND trade_id = ?",
            (micros(now), self.account_id, ticket.trade_id),
        )
        position = NewPosition(symbol=ticket.instrument.symbol, quantity=holding.quantity, avg_price=holding.avg_price)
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
        self._close(ticket, "executed", now, wire.encode(answer))
        return answer

    def _close(self, ticket: Ticket, status: Step, now: float, answer: bytes | None = None) -> None:
        self.db.execute(
            "UPDATE trades SET status = ?, answer = ? WHERE account_id = ? AND trade_id = ?",
            (status, answer, self.account_id, ticket.trade_id),
        )
        self._announce(status, ticket.event_data(), now)

    def _announce(self, step: Step, data: EventData, now: float) -> None:
        outbox.add(self.db, trade_event(step, self.account_id, data, source=outbox.SOURCE, time=UtcTime.at(now)))


def lapse_all(db: sqlite3.Connection, now: float) -> None:
    """Mark and announce the plans whose time is up."""
    due = "SELECT account_id, trade_id, expires_at FROM trades WHERE status = 'pending' AND expires_at <= ?"
    for account_id, trade_id, expires_at in db.execute(due, (micros(now),)).fetchall():
        Ledger(db, account_id).lapse(trade_id, expires_at / 1e6)
