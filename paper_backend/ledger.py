"""An account's books: its cash, its holdings and its fills."""

import sqlite3
from collections.abc import Mapping
from decimal import Decimal
from typing import TypeVar

from paper_backend.errors import RequestRefused
from paper_backend.repository.accounts import AccountRepository, AccountRow
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.cash_movements import TRANSFER_KINDS, CashMovementRepository, MovementKind
from paper_backend.repository.copies import CopyRepository, OpeningPrice
from paper_backend.repository.day_totals import DayTotalRepository, NetTrades
from paper_backend.repository.fills import FillRepository, FillRow, HistoryOrder
from paper_backend.repository.positions import PositionRepository
from paper_backend.trading_day import day_began
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket
from schemas.times import UtcTime

T = TypeVar("T")


class Ledger:
    """Keeps one account's books in step with each other. Whether a change is allowed is for its caller to decide.

    Call the methods that write inside a transaction.
    """

    def __init__(self, db: sqlite3.Connection, account_id: str, *, announces: bool = True) -> None:
        """Without `announces`, its orders put no events in the outbox, and no client may confirm or cancel them."""
        self.db = db
        self.announces = announces
        self.account_id = account_id
        self._accounts = AccountRepository(db)
        self._positions = PositionRepository(db)
        self._fills = FillRepository(db)
        self._day_totals = DayTotalRepository(db)

    def account(self) -> AccountRow:
        return self._existing(self._accounts.find(self.account_id))

    def balance(self) -> Decimal:
        balance, _ = self._existing(self._accounts.find_cash(self.account_id))
        return balance

    def books_id(self) -> str:
        return self._existing(BooksRepository(self.db).books_id(self.account_id))

    def opening_prices(self) -> Mapping[Instrument, OpeningPrice]:
        """By the instrument's key. Only a copy has any."""
        return CopyRepository(self.db).opening_prices(self.account_id)

    def holdings(self) -> list[Holding]:
        return self._positions.holdings(self.account_id)

    def holding(self, instrument: Instrument) -> Holding:
        return self._positions.holding(self.account_id, instrument)

    def shorts(self) -> list[Instrument]:
        """The stocks and options that are held short."""
        return self._positions.shorts(self.account_id)

    def fills(self, *, limit: int | None = None, order: HistoryOrder = "execution") -> list[FillRow]:
        """Newest first."""
        return self._fills.newest(self.account_id, limit, order)

    def traded_since(self, day_began: float) -> dict[Instrument, NetTrades]:
        """By the instrument's key."""
        return self._day_totals.since(self.account_id, day_began)

    def book(self, ticket: Ticket, order_id: str, now: float) -> Holding:
        """Enter one fill, and return what is then held of its instrument."""
        balance, prices = self._existing(self._accounts.find_cash(self.account_id))
        net = NetTrades.of(ticket)
        before, after = self._positions.change(self.account_id, ticket.instrument, lambda held: held.after(ticket))
        self._accounts.set_balance(self.account_id, balance + net.cash_flow)
        self._fills.add(self.account_id, FillRow(ticket, order_id, before.realized_by(ticket), UtcTime.at(now)))
        self._day_totals.add(self.account_id, day_began(prices, now), net)
        return after

    def income_since(self, moment: float) -> Decimal:
        """Dividends and interest, less fees."""
        return CashMovementRepository(self.db).income_since(self.account_id, moment)

    def move_cash(self, kind: MovementKind, amount: Decimal, now: float) -> None:
        """An amount that leaves is negative. What profit counts from moves with a deposit or a withdrawal."""
        account = self.account()
        deposited = amount if kind in TRANSFER_KINDS else 0
        moved = account._replace(
            balance=account.balance + amount,
            starting_balance=account.starting_balance + deposited,
            opening_equity=account.opening_equity + deposited,
        )
        self._accounts.update(moved)
        CashMovementRepository(self.db).add(self.account_id, kind, amount, now)

    def _existing(self, found: T | None) -> T:
        if found is None:
            raise RequestRefused(f"The account {self.account_id} has been deleted.", 401)
        return found
