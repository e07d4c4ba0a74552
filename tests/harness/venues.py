"""The places that take orders, each behind the same few methods, so that one suite can try them all.

A venue has `client`, which is foliocast's adapter for it, and an open market. To join, a broker wraps its stand-in.
"""

import contextlib
from decimal import Decimal

from backends.platform import PlatformBackend
from paper_backend import accounts
from paper_backend.real_prices import PRICE_TTL, RealPrices
from schemas.rules.holdings import Holding, worth
from tests.harness.paper import Feed
from tests.harness.platform import Platform

CASH = Decimal("100000.00")
HALF_SPREAD = Decimal("0.05")


class PaperVenue:
    """The paper backend, on prices that the test sets."""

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


VENUES = {"paper": PaperVenue}
