"""What time and prices do to accounts with nobody asking: orders fill and expire, and options are settled."""

import asyncio
import logging
import math
import sqlite3
from collections import defaultdict
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from paper_backend import order_prices, settlement
from paper_backend.account_markets import AccountMarkets
from paper_backend.database import transaction
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.prices import PriceSource, Timeline
from paper_backend.real_prices import RealPrices
from paper_backend.repository.orders import OrderRepository, OrderRow
from paper_backend.repository.positions import Expiry
from paper_backend.splits.expiry import settling_price, splits_after
from paper_backend.splits.watch import SplitWatch
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.rules.matching import Prices, match, next_trigger
from schemas.times import Clock, UtcTime

log = logging.getLogger(__name__)

MATCH_EVERY = 0.25
SETTLE_EVERY = 30.0
LOOK_AHEAD = 3600
"""How many seconds of simulated prices are searched at a time for an order's next event."""


class Matcher:
    """Serves every account that has the source's kind of prices.

    Simulated prices are known for every moment, so `catch_up` does all that was due, in the order and at the times at
    which it happened, however long nothing ran. Real prices are known only as they come, to `match_at_present_prices`.
    `changed` is called whenever the outbox may have a new event.
    """

    def __init__(self, db: sqlite3.Connection, source: PriceSource, clock: Clock, changed: Callable[[], None]) -> None:
        self._db = db
        self._source = source
        self._clock = clock
        self._changed = changed
        self._orders = OrderRepository(db)
        self.markets = AccountMarkets(db, source)
        self.watch = SplitWatch(db, source, clock, changed)

    async def run(self) -> None:
        """Each job has a loop of its own, so that a broker that is slow to answer delays no other."""

        async def catch_up() -> None:
            self.catch_up()

        async with asyncio.TaskGroup() as group:
            group.create_task(_repeat(catch_up, MATCH_EVERY))
            if self._source.timeline is None:
                group.create_task(_repeat(self.match_at_present_prices, MATCH_EVERY))
                group.create_task(_repeat(self.settle_at_closing_prices, SETTLE_EVERY))

    def catch_up(self) -> None:
        """Do all that the clock alone decides. If nothing is due, it only reads."""
        now = self._clock()
        if not self._orders.overdue_plans(now) and self._next_due(now) is None:
            return
        with transaction(self._db):
            for plan in self._orders.overdue_plans(now):
                self._book(plan.account_id).expire(plan, plan.ends_at)
            while True:
                due = self._next_due(now)
                if due is None:
                    break
                if isinstance(due, Expiry):
                    self._settle_in_the_past(due)
                else:
                    self._check(due, now)
        self._changed()

    async def match_at_present_prices(self) -> None:
        """Raises `Failure` if the source cannot be asked. While no order can fill, it is not asked."""
        if self._source.session(self._clock()) != "OPEN":
            return
        working = self._orders.working(self._source.kind)
        wanted: dict[str, list[Instrument]] = defaultdict(list)
        for order in working:
            wanted[order.account_id] += [leg.instrument for leg in order.terms.legs]
        for account_id, instruments in wanted.items():
            instruments += order_prices.short_stocks(Ledger(self._db, account_id))
        # One batch for all accounts, which each then finds in the source's cache.
        batch: list[Instrument] = []
        for instruments in wanted.values():
            batch += order_prices.with_underlyings(instruments).values()
        await order_prices.fetch(self._source, batch)
        for account_id, instruments in wanted.items():
            checked = await self.watch.prices(Ledger(self._db, account_id), self._source, instruments)
            now = self._clock()
            prices = order_prices.fillable(checked.prices, self._source, now)
            for order in working:
                if order.account_id == account_id:
                    self._match(order, prices, now)

    async def settle_at_closing_prices(self) -> None:
        """An option waits until its underlying's close is known, and while that may have split."""
        for expiry in settlement.due(self._db, self._source, self._clock()):
            try:
                await self._settle_now(expiry)
            except Failure as failure:
                log.warning("Cannot settle the %s options of %s yet: %s", expiry.symbol, expiry.expiration, failure)

    def _match(self, order: OrderRow, prices: Prices, now: float) -> None:
        triggered, filled = match(order.terms, order.triggered, prices)
        if filled is None and triggered == order.triggered:
            return
        with transaction(self._db):
            # It may have been cancelled, have expired or been ended by a split, while the prices were on their way.
            book = self._book(order.account_id)
            for current in book.open_orders(now):
                if current.terms.order_id == order.terms.order_id:
                    book.match(current, prices, now)
        self._changed()

    async def _settle_now(self, expiry: Expiry) -> None:
        assert isinstance(self._source, RealPrices)
        ledger = Ledger(self._db, expiry.account_id)
        close = await settling_price(ledger, self._source, self.watch, expiry, self._clock())
        if close is None:
            return
        checked = await self.watch.prices(ledger, self._source, settlement.prices_needed(ledger, expiry))
        prices = dict(checked.prices)
        stock = Instrument(expiry.symbol).key
        with transaction(self._db):
            # Shares go at the close, as if they had been called away then, unless they are no longer the same shares.
            if stock in prices and not splits_after(ledger, expiry):
                prices[stock] = replace(prices[stock], mark=close)
            settlement.settle(self._db, expiry, close, self._clock(), prices)
        self._changed()

    def _next_due(self, now: float) -> OrderRow | Expiry | None:
        """Of what is due, that which came first."""
        order = self._orders.first_due(self._source.kind, now)
        if self._source.timeline is None:
            return order
        until = now
        if order is not None and order.check_at is not None:
            # A check goes before a settlement of the same second, so that an order for the option expires first.
            until = order.check_at.timestamp() - 1
        expiries = settlement.due(self._db, self._source, until)
        return expiries[0] if expiries else order

    def _check(self, order: OrderRow, now: float) -> None:
        """Deal with the order as of its `check_at`, and unless it ends, set the next."""
        assert order.check_at is not None
        at = order.check_at.timestamp()
        book = self._book(order.account_id)
        if order.expires_at is not None and order.expires_at <= order.check_at:
            book.expire(order, order.ends_at)
            return
        timeline = self._timeline_of(book.ledger)
        if timeline is None:
            self._orders.update(order._replace(check_at=order.expires_at))
            return
        wanted = [*(leg.instrument for leg in order.terms.legs), *order_prices.short_stocks(book.ledger)]
        working = book.match(order, _prices_at(timeline, wanted, at), at)
        if working is not None:
            next_check = _next_check(working, timeline, int(at) + 1, int(now) + LOOK_AHEAD)
            self._orders.update(working._replace(check_at=UtcTime.at(next_check)))

    def _settle_in_the_past(self, expiry: Expiry) -> None:
        ledger = Ledger(self._db, expiry.account_id)
        timeline = self._timeline_of(ledger)
        assert timeline is not None
        expired_at = self._source.expires_at(expiry.expiration)
        close = timeline.price_at(Instrument(expiry.symbol), expired_at).mark
        assert close is not None
        prices = _prices_at(timeline, settlement.prices_needed(ledger, expiry), expired_at)
        settlement.settle(self._db, expiry, close, expired_at, prices)

    def _book(self, account_id: str) -> OrderBook:
        return OrderBook(Ledger(self._db, account_id))

    def _timeline_of(self, ledger: Ledger) -> Timeline | None:
        return self.markets.of(ledger.account()).timeline


def _prices_at(timeline: Timeline, instruments: list[Instrument], at: float) -> Prices:
    return {instrument.key: timeline.price_at(instrument, at) for instrument in instruments}


def _next_check(order: OrderRow, timeline: Timeline, start: int, horizon: int) -> int:
    """When prices next reach the order, or else the earlier of its expiry and the horizon."""
    end = horizon if order.expires_at is None else min(horizon, math.ceil(order.expires_at.timestamp()))
    trigger = next_trigger(order.terms, order.triggered)
    reached = start if trigger is None else timeline.first_reach(trigger, start, end)
    return end if reached is None else reached


async def _repeat(job: Callable[[], Awaitable[None]], every: float) -> None:
    """A failure that lasts is logged once."""
    last_failure = None
    while True:
        try:
            await job()
            last_failure = None
        except (Failure, sqlite3.Error) as error:
            if type(error) is not last_failure:
                log.warning("Orders and expired options are waiting: %s", error)
            last_failure = type(error)
        await asyncio.sleep(every)
