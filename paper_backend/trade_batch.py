"""Many recorded trades of one account, entered together. Its cash, holdings and day totals are written only once."""

from decimal import Decimal
from typing import NamedTuple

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


class Entry(NamedTuple):
    """A trade, and what it makes of its holding."""

    ticket: Ticket
    at: float
    net: NetTrades
    opens: bool
    before: Holding
    after: Holding


class TradeBatch:
    """Takes the trades about which there is nothing to decide, and leaves the books as `recorded_trades.fill` would.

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
        self._entries: dict[str, Entry] = {}
        """By trade id, oldest first."""
        self._holdings: dict[Instrument, Holding] = {}
        """Of the instruments that it has traded, by key."""

    def entry_for(self, ticket: Ticket, at: float, *, sells_short: bool) -> Entry | None:
        """None if the trade is known, would be refused, crosses zero or meets an expiry. It changes nothing."""
        instrument = ticket.instrument
        if max(self._now, at) >= self._until_with(instrument):
            return None
        if ticket.trade_id in self._entries or self._book.find(ticket.trade_id) is not None:
            return None
        before = self._holdings.get(instrument.key) or self._ledger.holding(instrument)
        if not before.quantity:
            before = Holding(instrument)  # a new position takes this trade's spelling
        net = NetTrades.of(ticket)
        after = before.after(ticket)
        if ticket.side == "buy":
            opens = before.quantity >= 0
            is_plain = self._balance + net.cash_flow >= 0 and (opens or after.quantity <= 0)
        else:
            opens = sells_short
            is_plain = before.quantity <= 0 if sells_short else after.quantity >= 0
        return Entry(ticket, at, net, opens, before, after) if is_plain else None

    def add(self, entry: Entry) -> None:
        self._entries[entry.ticket.trade_id] = entry
        self._holdings[entry.after.instrument.key] = entry.after
        self._balance += entry.net.cash_flow
        self._now = max(self._now, entry.at)
        self._until = self._until_with(entry.ticket.instrument)

    def save(self) -> None:
        """Call it inside a transaction, and only once."""
        db, account_id = self._ledger.db, self._ledger.account_id
        balance = self._ledger.balance()
        fills = FillRepository(db)
        totals: dict[tuple[float, Instrument], NetTrades] = {}
        for ticket, at, net, opens, before, after in self._entries.values():
            balance += net.cash_flow
            terms = OrderTerms.of(ticket, opens=opens)
            answer = execution_answer(terms, balance, [after], at) if self._ledger.announces else None
            self._book.add_booked(terms, answer, at)
            realized: Decimal | None = None if opens else net.cash_flow + after.cost - before.cost
            fills.add(account_id, FillRow(ticket, ticket.trade_id, realized, UtcTime.at(at)))
            place = (day_began(self._prices, at), ticket.instrument)
            totals[place] = totals[place].plus(net) if place in totals else net
        AccountRepository(db).set_balance(account_id, balance)
        for holding in self._holdings.values():
            PositionRepository(db).save(account_id, holding)
        for (day, _), net in totals.items():
            DayTotalRepository(db).add(account_id, day, net)

    def _until_with(self, instrument: Instrument) -> float:
        return self._until if instrument.expiration is None else min(self._until, expiry_of(instrument.expiration))
