"""An account that a test moves by hand, and whose snapshots go to the history as a worker would send them."""

import itertools
from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from database.calls import Call
from database.engines import OpenDatabase
from database.history import backfill
from database.history.recording import NewSnapshot, add_snapshot
from database.history.timeline import Timeline, load_progress
from portfolio.history.changes import changes
from portfolio.history.past import snapshot_at
from portfolio.history.performance import performance
from portfolio.history.requests import PerformanceRequest, TradesRequest
from portfolio.history.trades import trades_page
from schemas.account_ref import AccountRef
from schemas.activity import ActivityPage, Fill, Movement
from schemas.instruments import Instrument
from schemas.rules.assembly import AccountReplies, RecentTrades, as_verified, assemble
from schemas.rules.holdings import Holding, Ticket, worth
from schemas.snapshot import Account, OptionPosition, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

MONDAY = UtcTime.parse("2026-03-02T10:00:00-05:00")


def codes(answer):
    return [warning.code for warning in answer.warnings]


class BlockingDatabase:
    """A database whose transactions run in the caller's thread."""

    def __init__(self, url):
        self._open = OpenDatabase(url, Call())
        self.close = self._open.close

    def read(self, work):
        return self._open.read(work, Call())

    def write(self, work):
        return self._open.write(work, Call())


class HandMovedAccount:
    """`database` is a `BlockingDatabase`. Like a broker's, its fills say nothing of what they realized."""

    def __init__(self, database, cash=10_000, *, ref=AccountRef("backend", "a"), now=MONDAY):  # noqa: B008
        self.database = database
        self.ref = ref
        self.now = now
        self.cash = Decimal(cash)
        self.books = ""
        self.holdings = {}
        self.prices = {}
        self.pending = []
        self.fills = []
        self.movements = []
        self._told = 0, 0
        self._ids = itertools.count(1)

    def wait(self, **span):
        self.now += timedelta(**span)

    def price(self, symbol, price):
        self.prices[Instrument(symbol)] = Decimal(str(price))

    def trade(self, side, quantity, symbol="SPY", price=None, *, fee=0, **option):
        instrument = Instrument(symbol, **option)
        price = self.prices[instrument] if price is None else Decimal(str(price))
        ticket = Ticket(f"t{next(self._ids)}", instrument, side, Decimal(quantity), price)
        self.holdings[instrument] = self.holdings.get(instrument, Holding(instrument)).after(ticket)
        self.cash += ticket.cash_flow - Decimal(fee)
        self.prices[instrument] = price
        terms = {"trade_id": ticket.trade_id, "side": side, "quantity": ticket.quantity, "price": price}
        self.fills.append(Fill(trade=Trade(**terms, executed_at=NewYorkTime.of(self.now), **instrument.fields())))

    def move(self, kind, amount, *, dated=timedelta(0), **fields):
        amount = Decimal(amount)
        self.cash += amount
        fields = {"transferred": amount if kind in ("deposit", "withdrawal") else Decimal(0), **fields}
        name = f"m{next(self._ids)}"
        self.movements.append(Movement(movement_id=name, kind=kind, moved_at=self.now + dated, cash=amount, **fields))

    def snapshot(self):
        rows = []
        for instrument, holding in self.holdings.items():
            price = self.prices[instrument]
            value = None if price is None else worth(instrument, holding.quantity, price)
            fields = {"quantity": holding.quantity, "avg_price": holding.avg_price, "current_price": price}
            fields |= {"market_value": value, "unrealized_pl": None if value is None else value - holding.cost}
            if value and holding.cost:  # these two only give a snapshot its usual size
                fields["day_pl"] = round((value - holding.cost) / 7, 2)
                percentage = round(100 * (value - holding.cost) / holding.cost, 2)
                fields |= {} if instrument.is_option else {"unrealized_pl_pct": percentage}
            if holding.quantity and instrument.is_option:
                rows.append(OptionPosition(**instrument.fields(), **fields))
            elif holding.quantity:
                rows.append(StockPosition(symbol=instrument.symbol, **fields))
        account = Account(
            account_id=self.ref.account_id,
            balance=self.cash,
            starting_balance=None,
            buying_power=self.cash,
            as_of=NewYorkTime.of(self.now),
        )
        replies = AccountReplies(
            account=account,
            stocks=[row for row in rows if isinstance(row, StockPosition)],
            options=[row for row in rows if isinstance(row, OptionPosition)],
            pending=self.pending,
        )
        trades = RecentTrades([fill.trade for fill in reversed(self.fills[-20:])], newest_first=True)
        return as_verified(assemble(replies, trades, began=self.now, ttl=10, event=None))

    def built(self, *, verified=True):
        """A snapshot that is a little later than what has happened, for `deliver`."""
        self.wait(milliseconds=100)
        snapshot = self.snapshot()
        snapshot = replace(snapshot, freshness=replace(snapshot.freshness, verified=verified))
        written = NewSnapshot(self.ref, self.books, self.now + timedelta(milliseconds=20), snapshot)
        self.wait(milliseconds=100)
        return written

    def deliver(self, *written):
        def wants_fetch(connection):
            states = [add_snapshot(connection, new, own_clock=False) for new in written]
            return any(state.fetches_wanted for state in states)

        return self.database.write(wants_fetch)

    def record(self):
        """Record a snapshot, and fetch the activity if the history then wants it."""
        written = self.built()
        if self.deliver(written):
            self.fetch()
        return written.snapshot

    def fetch(self, valuations=(), **page):
        fills_told, movements_told = self._told
        self._told = len(self.fills), len(self.movements)
        page = {"fills": self.fills[fills_told:], "movements": self.movements[movements_told:], **page}

        def fetch(connection):
            claim = backfill.claim(connection, self.ref, self.now, self.now + timedelta(seconds=5))
            backfill.add_activity(connection, claim, ActivityPage(cursor="next", **page))
            gaps, through = backfill.gaps(connection, claim, shortest=3600) if valuations else ([], None)
            for gap in gaps:
                backfill.add_valuations(connection, claim, gap, valuations)
            backfill.finish(connection, claim, through)

        self.database.write(fetch)

    def progress(self):
        return self.database.read(lambda connection: load_progress(connection, self.ref))

    def ask(self, question, snapshot=None):
        """With a snapshot that has not been recorded, unless one is given."""
        snapshot = snapshot or self.built().snapshot

        def ask(connection):
            return question(Timeline(connection, load_progress(connection, self.ref), self.books, snapshot))

        return self.database.read(ask)

    def history(self, period="all", snapshot=None, **request):
        request = PerformanceRequest(None if request else period, **request)
        return self.ask(lambda timeline: performance(timeline, request), snapshot)

    def trades(self, **request):
        return self.ask(lambda timeline: trades_page(timeline, TradesRequest(**request)))

    def changes(self, since=None, snapshot=None):
        return self.ask(lambda timeline: changes(timeline, self.ref, since), snapshot)

    def at(self, when):
        return self.ask(lambda timeline: snapshot_at(timeline, when))
