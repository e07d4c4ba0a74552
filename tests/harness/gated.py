"""An account behind the gate, on the paper backend or at a broker's stand-in, each behind the same few methods."""

import asyncio
import time
from decimal import Decimal

from database.access import Database
from paper_backend import accounts
from paper_backend.real_prices import PRICE_TTL, RealPrices
from portfolio.orders.oversight import Oversight
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, worth
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.broker_trading import instrument_of
from tests.harness.paper import Feed
from tests.harness.platform import Platform
from tests.harness.schwab import SchwabStandIn
from tests.harness.waiting import Clock

CASH = Decimal(100_000)
BROKERS = ["alpaca", "schwab"]
KINDS = ["paper", *BROKERS]
WIDE_LIMITS = {"FOLIOCAST_MAX_ORDER": 10**9, "FOLIOCAST_MAX_DAILY": 10**9, "FOLIOCAST_APPROVE_OVER": 10**9}
"""A live account must have limits. These let everything through."""


class RunningClock:
    """It starts while the market is open and runs as time does. Add to `ahead` to skip some."""

    def __init__(self):
        self.ahead = Clock().now - time.time()

    def __call__(self):
        return time.time() + self.ahead


class GatedAccount:
    """SPY is at 100 and KO at 50, with no spread. The account has `CASH` and, after `open`, the holdings given."""

    def __init__(self, rig, database_url, clock):
        self.rig = rig
        self.clock = clock
        self.database = Database(database_url)
        self.person = Oversight(self.database, "a test", clock)
        rig.variables |= {"FOLIOCAST_DATABASE_URL": database_url, "CACHE_TTL_PORTFOLIO": 10}

    async def agent(self, options=None, **variables):
        """A gateway of its own, in this process. A keyword such as `max_order` stands for its variable."""
        started = asyncio.get_running_loop().create_future()
        ended = asyncio.Event()

        async def run():  # the client must be closed by the task that opened it, and a fixture ends in another
            async with self.rig.agent(self.clock, options, **spelled(variables)) as agent:
                started.set_result(agent)
                await ended.wait()

        task = asyncio.create_task(run())
        self.rig.stack.push_async_callback(asyncio.wait_for, task, None)
        self.rig.stack.callback(ended.set)
        await asyncio.wait([started, task], return_when=asyncio.FIRST_COMPLETED)
        return started.result() if started.done() else task.result()

    async def worker(self, **variables):
        return await self.rig.worker(self.clock, **spelled(variables))

    async def approve(self, plan):
        [found] = await self.person.named(plan["trade_id"])
        await self.person.approve(found)

    async def reject(self, plan):
        [found] = await self.person.named(plan["trade_id"])
        await self.person.reject(found)

    async def audit(self, *actions):
        return [line async for line in self.person.audit_lines() if not actions or line.action in actions]


class PaperAccount(GatedAccount):
    account_id = "gated"

    async def start(self):
        self.feed = Feed()
        (self.rig.folder / "gated").mkdir()
        self.backend = Platform(self.rig.folder / "gated", self.clock, RealPrices(self.feed, self.clock))
        self.rig.stack.callback(self.backend.db.close)
        await self.rig.stack.enter_async_context(self.backend.running())
        self.rig.variables |= {"TRADING_API_URL": self.backend.url, "TRADING_TOKEN": "gated-token"}

    def open(self, holdings=None):
        held = [(instrument_of(what), Decimal(count)) for what, count in (holdings or {}).items()]
        rows = [Holding(what, count, worth(what, count, self.feed.prices[what].mark)) for what, count in held]
        equity = CASH + sum(row.cost for row in rows)
        start = accounts.InitialState(CASH, equity, equity, rows)
        self.backend.open_account(self.account_id, "gated-token", start=start)

    async def set_price(self, what, price):
        self.clock.ahead += PRICE_TTL
        self.feed.set(instrument_of(what), price, self.clock())
        self.backend.matcher.catch_up()
        await self.backend.matcher.match_at_present_prices()

    def holding(self, what):
        return self.backend.ledger(self.account_id).holding(instrument_of(what)).quantity

    @property
    def sent(self):
        """How many orders it was asked to place."""
        return len({request.route for request in self.backend.requests if request.route.endswith("/confirm")})


class BrokerAccount(GatedAccount):
    async def start(self, stand_in):
        self.backend = await self.rig.stack.enter_async_context(stand_in(self.rig.folder, self.clock).running())
        self.account_id = self.backend.account_id
        self.rig.variables |= {
            **self.backend.variables,
            **(WIDE_LIMITS if stand_in is SchwabStandIn else {}),
            "FOLIOCAST_BACKEND": self.backend.name,
            "FOLIOCAST_ORDERS": 1,
            "TRADING_API_URL": "",
            "TRADING_TOKEN": "",
        }

    def open(self, holdings=None):
        self.backend.set_account(CASH, holdings or {})

    async def set_price(self, what, price):
        self.backend.set_price(what, price)

    def holding(self, what):
        return self.backend.holding(what)

    @property
    def sent(self):
        return len(self.backend.received)


def spelled(variables):
    return {f"FOLIOCAST_{name.upper()}" if name.islower() else name: value for name, value in variables.items()}


async def gated_account(kind, rig, database_url, clock=None):
    """Other processes need `time.time` as the clock, and so a broker: the paper account's market may be closed."""
    account = (PaperAccount if kind == "paper" else BrokerAccount)(rig, database_url, clock or RunningClock())
    rig.stack.push_async_callback(account.database.close)
    if kind == "paper":
        await account.start()
    else:
        await account.start(AlpacaStandIn if kind == "alpaca" else SchwabStandIn)
    await account.set_price(Instrument("SPY"), 100)
    await account.set_price(Instrument("KO"), 50)
    return account
