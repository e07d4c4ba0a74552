"""The places that take orders, each behind the same few methods, so that one suite can try them all.

A venue has an open market, and a `client` that plans, confirms and cancels. The paper backend's is its adapter. A
broker has no plans of its own, so its client is the gate.
"""

import contextlib
import uuid
from decimal import Decimal

from backends.platform import PlatformBackend
from foliocast.bootstrap.connections import Connections
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from paper_backend import accounts
from paper_backend.real_prices import PRICE_TTL, RealPrices
from portfolio.deadline import Deadline
from schemas import wire
from schemas.rules.holdings import Holding, worth
from tests.harness.adapters import snapshot_of
from tests.harness.agent import exact
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.gated import WIDE_LIMITS
from tests.harness.paper import Feed
from tests.harness.platform import Platform
from tests.harness.processes import clean_environ
from tests.harness.schwab import SchwabStandIn

CASH = Decimal("100000.00")
HALF_SPREAD = Decimal("0.05")


class PaperVenue:
    """The paper backend, on prices that the test sets."""

    name = "paper"

    def __init__(self, folder, pool, clock):
        self.clock = clock
        self.feed = Feed()
        self.platform = Platform(folder, clock, RealPrices(self.feed, clock))
        self.db = self.platform.db
        self.client = PlatformBackend(pool, self.platform.url, "venue-token", clock=clock)

    @contextlib.asynccontextmanager
    async def running(self):
        with contextlib.closing(self.db):
            async with self.platform.running():
                yield self

    def open(self, positions=(), cash=CASH):
        """`positions` are (instrument, quantity, average price)."""
        holdings = [
            Holding(held, Decimal(count), worth(held, count, Decimal(price))) for held, count, price in positions
        ]
        equity = cash + sum(holding.cost for holding in holdings)
        self.platform.open_account("venue", "venue-token", start=accounts.InitialState(cash, equity, equity, holdings))

    async def move(self, prices, half_spread=HALF_SPREAD):
        """Quote each instrument around its price, and let the venue act on that."""
        self.clock.now += PRICE_TTL + 1
        for instrument, price in prices.items():
            self.feed.set(instrument, price, self.clock(), half_spread=half_spread)
        self.platform.matcher.catch_up()
        await self.platform.matcher.match_at_present_prices()

    async def snapshot(self):
        return await snapshot_of(self.client)


class GateClient:
    """An `AccountService`, called as a platform's adapter is."""

    def __init__(self, service):
        self.service = service

    async def plan(self, order, timeout):
        return (await self.service.plan(order, Deadline.after(timeout))).answer

    async def confirm(self, trade_id, timeout):
        return (await self.service.confirm(trade_id, Deadline.after(timeout))).answer

    async def cancel(self, trade_id, timeout):
        return (await self.service.cancel(trade_id, Deadline.after(timeout))).answer


class BrokerVenue:
    """A broker's stand-in behind the gate, with no worker. Many can share one nats-server."""

    def __init__(self, name, folder, nats_url, clock):
        self.name = name
        self.clock = clock
        self.broker = STAND_INS[name](folder, clock)
        self.environ = clean_environ(
            folder / "home",
            **self.broker.variables,
            **WIDE_LIMITS,
            FOLIOCAST_BACKEND=name,
            FOLIOCAST_ORDERS=1,
            FOLIOCAST_RATE_LIMIT=0,
            FOLIOCAST_KEEP_WARM=0,
            FOLIOCAST_DATABASE_URL=sqlite_url(folder / "foliocast.db"),
            FOLIOCAST_NAMESPACE=f"venue{uuid.uuid4().hex[:12]}",
            CACHE_TTL_PORTFOLIO=PRICE_TTL,
            NATS_URL=nats_url,
        )

    @contextlib.asynccontextmanager
    async def running(self):
        async with self.broker.running():
            connections = Connections(read_settings(self.environ), self.clock)
            await connections.open()
            self.client = GateClient(connections.own_service)
            try:
                yield self
            finally:
                await connections.close()

    def open(self, positions=(), cash=CASH):
        self.broker.set_account(cash, {held: (count, price) for held, count, price in positions})

    async def move(self, prices, half_spread=HALF_SPREAD):
        self.clock.now += PRICE_TTL + 1
        self.broker.fills_orders = False  # no spread may fill while only one of its legs has moved
        for instrument, price in prices.items():
            self.broker.set_price(instrument, price - half_spread, price + half_spread)
        self.broker.fills_orders = True
        self.broker.match()

    async def snapshot(self):
        read = await self.client.service.read(Deadline.after(30))
        return exact(wire.encode(read.snapshot))


STAND_INS = {"alpaca": AlpacaStandIn, "schwab": SchwabStandIn}
VENUES = ["paper", *STAND_INS]
