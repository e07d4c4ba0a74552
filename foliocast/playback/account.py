"""The paper account that stands for one account of a recording: what each line does to it, and what its clock does."""

import math
import sqlite3
from datetime import date

from foliocast.playback import trades
from foliocast.playback.market import RecordedMarket
from foliocast.recordings.contents import CashMove, Opening, PriceChange
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import Line
from paper_backend import accounts, settlement, transfers
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.orders import OrderRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.trade_batch import TradeBatch
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, merged, worth
from schemas.symbols import symbol_key
from schemas.times import NewYorkTime, UtcTime


class PlayedAccount:
    """A paper account with prices and a clock of its own. Call the methods that write inside a transaction."""

    def __init__(
        self, db: sqlite3.Connection, account_id: str, opening: Opening, now: float, *, announces: bool
    ) -> None:
        """Opens the account."""
        self.token = accounts.new_token()
        self.market = RecordedMarket(now)
        self.ledger = Ledger(db, account_id, announces=announces)
        self._book = OrderBook(self.ledger)
        self._orders = OrderRepository(db)
        self._positions = PositionRepository(db)
        accounts.add_account(db, self.token, self.market.kind, now, account_id, self._initial_state(opening))

    def apply(self, line: Line) -> None:
        """Raises `InvalidLine` or `RequestRefused`."""
        event = line.event
        at = event.time.timestamp()
        content = line.content
        if isinstance(content, PriceChange):
            self._change_price(content, at)
            return
        self.advance(at)
        if isinstance(content, CashMove):
            self._move_cash(content, at)
        else:
            trades.apply(self._book, self.market, line)
        # A trade can move an underlying, and with it an option, or can open a position that has expired.
        self._match_orders()
        self._settle(at, only=None)

    def advance(self, to: float) -> None:
        """Move the clock. Orders end, options are settled, and those that are priced anew may reach an order."""
        self._pass_time_before(to)
        self._match_orders()
        self._settle(to, only=None)

    def expire_orders(self, now: float) -> None:
        for order in self._orders.overdue(self.ledger.account_id, now):
            assert order.expires_at is not None
            self._book.expire(order, order.expires_at.timestamp())

    def new_batch(self) -> TradeBatch | None:
        """None while an order is open, since any trade or time may change it."""
        account_id = self.ledger.account_id
        if self._orders.has_open(account_id):
            return None
        expiries = self._positions.expiries_of(account_id, date.max) if self.market.has_quotes else []
        first_expiry = self.market.expires_at(expiries[0].expiration) if expiries else math.inf
        return TradeBatch(self.ledger, since=self.market.now, until=first_expiry)

    def has_traded(self) -> bool:
        return self._orders.has_any(self.ledger.account_id)

    def restart_at(self, now: float) -> None:
        """For an account that has not traded: it was opened at that time, which may be before its clock."""
        self.market.restart_at(now)
        AccountRepository(self.ledger.db).update(self.ledger.account()._replace(opened_at=UtcTime.at(now)))

    def reopen(self, opening: Opening, now: float) -> None:
        """For an account that holds nothing and has not traded. It keeps its token."""
        self.market.restart_at(now)
        start = self._initial_state(opening)
        account = self.ledger.account()._replace(
            starting_balance=start.starting_balance,
            balance=start.balance,
            opening_equity=start.equity,
            opened_at=UtcTime.at(now),
        )
        AccountRepository(self.ledger.db).update(account)
        for holding in start.holdings:
            self._positions.save(self.ledger.account_id, holding)

    def _initial_state(self, opening: Opening) -> accounts.InitialState:
        lots = []
        marks = {}
        for position in (*opening.stock_positions, *opening.option_positions):
            instrument = Instrument.of(position)
            cost = worth(instrument, position.quantity, position.avg_price)
            lots.append(Holding(instrument, position.quantity, cost))
            marks[instrument.key] = position.avg_price if position.current_price is None else position.current_price
        holdings = merged(lots)
        equity = opening.balance
        for key, holding in holdings.items():
            self.market.open(holding.instrument, marks[key])
            equity += worth(key, holding.quantity, marks[key])
        return accounts.InitialState(
            balance=opening.balance,
            starting_balance=equity if opening.starting_balance is None else opening.starting_balance,
            equity=equity,
            holdings=list(holdings.values()),
        )

    def _change_price(self, change: PriceChange, at: float) -> None:
        """A price at the very second of an expiry is its close. Other underlyings may yet get theirs, so they wait."""
        self._pass_time_before(at)
        self.market.quote(change)
        self._match_orders()
        if change.option_type is None:
            self._settle(self.market.now, only=change.symbol)

    def _move_cash(self, move: CashMove, at: float) -> None:
        balance = self.ledger.balance()
        if move.kind == "withdrawal" and -move.amount > balance:
            raise InvalidLine(f"Cannot withdraw {-move.amount:,f}: the account has {balance:,f} in cash.")
        transfers.move_cash(self.ledger, move.kind, move.amount, at)

    def _pass_time_before(self, moment: float) -> None:
        self.expire_orders(max(moment, self.market.now))
        if moment > self.market.now:
            self._settle(moment, only=None, strictly_before=True)
            self.market.advance(moment)

    def _match_orders(self) -> None:
        if not self.market.has_quotes:
            return
        working = [order for order in self._book.open_orders(self.market.now) if order.status == "working"]
        for order in working:
            instruments = [leg.instrument for leg in order.terms.legs]
            self._book.match(order, trades.quoted_prices(self._book, self.market, instruments), self.market.now)

    def _settle(self, until: float, *, only: str | None, strictly_before: bool = False) -> None:
        """Each at its expiry, unless the clock had passed that before the option could be settled."""
        if not self.market.has_quotes:
            return
        until = max(until, self.market.now)
        for expiry in self._positions.expiries_of(self.ledger.account_id, NewYorkTime.at(until).date()):
            expired_at = self.market.expires_at(expiry.expiration)
            is_due = expired_at < until if strictly_before else expired_at <= until
            close = self.market.settlement_price(expiry.symbol)
            if is_due and close is not None and (only is None or symbol_key(only) == symbol_key(expiry.symbol)):
                at = max(expired_at, self.market.now)
                self.market.advance(at)
                settlement.settle(self.ledger.db, expiry, close, at)
