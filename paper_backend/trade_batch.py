"""Many recorded trades of one account, entered together. Its cash, holdings and day totals are written only once."""

from typing import NamedTuple

from paper_backend import recorded_trades
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_answers import execution_answer
from paper_backend.order_book import OrderBook
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.day_totals import DayTotalRepository, NetTrades
from paper_backend.repository.fills import FillRepository, FillRow
from paper_backend.repository.positions import PositionRepository
from paper_backend.trading_day import day_began
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket
from schemas.rules.option_model import expiry_of
from schemas.rules.order_terms import OrderTerms
from schemas.times import UtcTime


class CheckedTrade(NamedTuple):
    """A trade that the account can make, and what it holds of that instrument beforehand."""

    ticket: Ticket
    at: float
    terms: OrderTerms
    before: Holding


class _Fill(NamedTuple):
    trade: CheckedTrade
    net: NetTrades
    after: Holding


class _Plan(NamedTuple):
    trade: CheckedTrade
    expires_at: float | None


class TradeBatch:
    """Takes new trades that meet no expiry, and leaves the books as `recorded_trades.plan` and `fill` would.

    The account must have no open order, and nothing else may read or write its books until `save`.
    """

    def __init__(self, ledger: Ledger, *, since: float, until: float) -> None:
        """The account's clock stands at `since`, and at `until` one of its options is settled."""
        self._ledger = ledger
        self._book = OrderBook(ledger)
        account = ledger.account()
        self._prices = account.prices
        self._balance = account.balance
        self._now = since
        self._until = until
        self._fills: dict[str, _Fill] = {}
        """By trade id, oldest first."""
        self._holdings: dict[Instrument, Holding] = {}
        """Of the instruments that it has traded, by key."""
        self._plan: _Plan | None = None
        """The last trade, if it is only planned. Its fill takes its place, so most plans are never written."""

    def check(self, ticket: Ticket, at: float, *, sells_short: bool, is_plan: bool) -> CheckedTrade | None:
        """None if the batch cannot take the trade, which must then be entered by itself. It changes nothing."""
        instrument = ticket.instrument
        if max(self._now, at) >= self._until_with(instrument):
            return None
        if self._plan is not None and (is_plan or ticket.trade_id != self._plan.trade.ticket.trade_id):
            return None
        if ticket.trade_id in self._fills or self._book.find(ticket.trade_id) is not None:
            return None
        before = self._holdings.get(instrument.key) or self._ledger.holding(instrument)
        if not before.quantity:
            before = Holding(instrument)  # a new position takes this trade's spelling
        terms = recorded_trades.terms_of(ticket, before.quantity, sells_short=sells_short)
        try:
            recorded_trades.check_holding(terms, before.quantity)
            recorded_trades.check_cash(terms, before.quantity, self._balance)
        except RequestRefused:
            return None
        return CheckedTrade(ticket, at, terms, before)

    def add_plan(self, trade: CheckedTrade, expires_at: float | None) -> None:
        """Only for a ledger that announces nothing, since a plan that is never written has no event."""
        self._plan = _Plan(trade, expires_at)
        self._now = max(self._now, trade.at)

    def add_fill(self, trade: CheckedTrade) -> None:
        ticket = trade.ticket
        fill = _Fill(trade, NetTrades.of(ticket), trade.before.after(ticket))
        self._fills[ticket.trade_id] = fill
        self._holdings[ticket.instrument.key] = fill.after
        self._balance += fill.net.cash_flow
        self._plan = None
        self._now = max(self._now, trade.at)
        self._until = self._until_with(ticket.instrument)

    def save(self) -> None:
        """Call it inside a transaction, and only once."""
        db = self._ledger.db
        account_id = self._ledger.account_id
        balance = self._ledger.balance()
        fills = FillRepository(db)
        nets = []
        for (ticket, at, terms, before), net, after in self._fills.values():
            balance += net.cash_flow
            answer = execution_answer(terms, balance, [after], at) if self._ledger.announces else None
            self._book.add_booked(terms, answer, at)
            fills.add(account_id, FillRow(ticket, ticket.trade_id, before.realized_by(ticket), UtcTime.at(at)))
            nets.append((day_began(self._prices, at), net))
        AccountRepository(db).set_balance(account_id, balance)
        for holding in self._holdings.values():
            PositionRepository(db).save(account_id, holding)
        DayTotalRepository(db).add_all(account_id, nets)
        if self._plan is not None:
            self._book.add_plan(self._plan.trade.terms, self._plan.trade.at, self._plan.expires_at)

    def _until_with(self, instrument: Instrument) -> float:
        return self._until if instrument.expiration is None else min(self._until, expiry_of(instrument.expiration))
