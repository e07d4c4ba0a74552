"""The paper account that stands for one account of a recording: what each line does to it, and what its clock does."""

import math
import sqlite3
from datetime import date

from foliocast.playback import queries, trades
from foliocast.playback.journal import Journal
from foliocast.playback.market import RecordedMarket
from foliocast.recordings.contents import CashMove, Opening, PriceChange
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import Line, ticket_from_event
from paper_backend import accounts, settlement, transfers
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.orders import OrderRepository
from paper_backend.repository.positions import Expiry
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
        """Opens the account. One that `announces` is for others to use, so it also keeps a journal of its past."""
        self._journal = Journal(db, account_id) if announces else None
        self.token = accounts.new_token()
        self.market = RecordedMarket(now)
        self.ledger = Ledger(db, account_id, announces=announces)
        self._book = OrderBook(self.ledger)
        self._orders = OrderRepository(db)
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
            self._apply_trade(line)
        if event.type == "trade.executed":
            self._after_trade(ticket_from_event(event).instrument)

    def advance(self, to: float) -> None:
        """Move the clock. Orders end, options are settled, and those that are priced anew may reach an order."""
        self._pass_time_before(to)
        self._match_orders()
        for expiry in self._expiries(self.market.today, self.market.today):
            self._settle_if_expired(expiry)

    def expire_orders(self, now: float) -> None:
        for order in self._orders.overdue(self.ledger.account_id, now):
            self._book.expire(order, order.ends_at)

    def may_batch(self, line: Line) -> bool:
        """Whether the line plans or executes a whole trade at one price, which is all that a batch takes."""
        event = line.event
        if line.content is not None or event.data.order_id is not None:
            return False
        if event.type == "trade.planned" and not self.ledger.announces:
            return not queries.is_filled_order(self.ledger.db, self.ledger.account_id, event.data.trade_id or "")
        return event.type == "trade.executed"

    def new_batch(self) -> TradeBatch | None:
        """None while an order is open, since any trade or time may change it."""
        if self._orders.has_open(self.ledger.account_id):
            return None
        expiries = self._expiries(self.market.today, date.max, limit=1)
        first_expiry = self.market.expires_at(expiries[0].expiration) if expiries else math.inf
        return TradeBatch(self.ledger, since=self.market.now, until=first_expiry)

    def save_batch(self, batch: TradeBatch) -> None:
        if self._journal is None:
            batch.save()
            return
        last_fill = self._journal.last_fill()
        batch.save()
        self._journal.note_trades_after(last_fill)

    def has_traded(self) -> bool:
        return self._orders.has_any(self.ledger.account_id)

    def restart_at(self, now: float) -> None:
        """For an account that has not traded: it was opened at that time, which may be before its clock."""
        self.market.restart_at(now)
        if self._journal is not None:
            self._journal.redate(now)
        queries.redate_cash_movements(self.ledger.db, self.ledger.account_id, now)
        AccountRepository(self.ledger.db).update(self.ledger.account()._replace(opened_at=UtcTime.at(now)))
        BooksRepository(self.ledger.db).note_rewritten(self.ledger.account_id)

    def reopen(self, opening: Opening, now: float) -> None:
        """For an account that holds nothing and has not traded. It keeps its token."""
        self.market.restart_at(now)
        accounts.reopen(self.ledger.db, self.ledger.account(), self._initial_state(opening), now)

    def _initial_state(self, opening: Opening) -> accounts.InitialState:
        lots = []
        marks = {}
        for position in (*opening.stock_positions, *opening.option_positions):
            instrument = Instrument.of(position)
            cost = position.quantity * position.avg_price * instrument.multiplier
            lots.append(Holding.at_exact_cost(instrument, position.quantity, cost))
            marks[instrument.key] = position.avg_price if position.current_price is None else position.current_price
        holdings = merged(lots)
        equity = opening.balance
        for key, holding in holdings.items():
            self.market.open(holding.instrument, marks[key])
            if self._journal is not None:
                self._journal.note_price("opening", holding.instrument, marks[key], self.market.now)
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
        is_first_price = self.market.settlement_price(change.symbol) is None
        self.market.quote(change)
        if self._journal is not None:
            self._journal.note_price("quote", Instrument.of(change), change.price, self.market.now, change.iv)
        underlying = symbol_key(change.symbol)
        self._match_orders(underlying)
        if change.option_type is not None:
            return
        # Options that expired on earlier days are still held only if their underlying has had no price.
        earliest = date.min if is_first_price else self.market.today
        for expiry in self._expiries(earliest, self.market.today):
            if symbol_key(expiry.symbol) == underlying:
                self._settle_if_expired(expiry)

    def _apply_trade(self, line: Line) -> None:
        entered = trades.apply(self._book, self.market, line)
        if entered is None:
            return
        self.market.note_trade(entered.instrument, entered.price)
        if self._journal is not None:
            self._journal.note_price("trade", entered.instrument, entered.price, self.market.now)

    def _after_trade(self, traded: Instrument) -> None:
        """A trade can move an underlying, and with it an option, or can leave a position that has expired."""
        self._match_orders()
        if traded.expiration is not None:
            self._settle_if_expired(Expiry(self.ledger.account_id, traded.symbol, traded.expiration))

    def _move_cash(self, move: CashMove, at: float) -> None:
        balance = self.ledger.balance()
        if move.kind == "withdrawal" and -move.amount > balance:
            raise InvalidLine(f"Cannot withdraw {-move.amount:,f}: the account has {balance:,f} in cash.")
        transfers.move_cash(self.ledger, move.kind, move.amount, at)

    def _pass_time_before(self, moment: float) -> None:
        """Move the clock to that moment, stopping at each expiry that comes before it."""
        self.expire_orders(max(moment, self.market.now))
        if moment <= self.market.now:
            return
        for expiry in self._expiries(self.market.today, NewYorkTime.at(moment).date()):
            expires_at = self.market.expires_at(expiry.expiration)
            if expires_at < moment and self.market.settlement_price(expiry.symbol) is not None:
                self._move_clock(expires_at)
                self._settle_if_expired(expiry)
        self._move_clock(moment)

    def _move_clock(self, to: float) -> None:
        self.market.advance(to)
        if self._journal is not None:
            self._journal.note_clock(self.market.now)

    def _match_orders(self, underlying: str | None = None) -> None:
        """Only those whose prices may have moved: on that underlying, and for any option that has an `iv`."""
        if not self.market.has_quotes:
            return
        order_ids = []
        for order_id, instrument in queries.working_legs(self.ledger.db, self.ledger.account_id):
            has_iv = instrument.is_option and self.market.has_iv(instrument)
            if has_iv or symbol_key(instrument.symbol) == underlying:
                order_ids.append(order_id)
        for order_id in dict.fromkeys(order_ids):
            order = self._book.find(order_id)
            assert order is not None
            instruments = [leg.instrument for leg in order.terms.legs]
            self._book.match(order, trades.quoted_prices(self._book, self.market, instruments), self.market.now)

    def _expiries(self, first: date, last: date, limit: int = -1) -> list[Expiry]:
        """Of the options that are held. An account with no prices has none to settle."""
        if not self.market.has_quotes:
            return []
        return queries.held_expiries(self.ledger.db, self.ledger.account_id, first, last, limit)

    def _settle_if_expired(self, expiry: Expiry) -> None:
        """Unlike a paper account, it sells no cover to pay for the settlement.

        If the recorded account sold or delivered its cover, a later line says so, and would find the shares gone.
        """
        close = self.market.settlement_price(expiry.symbol)
        if close is not None and self.market.expires_at(expiry.expiration) <= self.market.now:
            settlement.settle(self.ledger.db, expiry, close, self.market.now)
