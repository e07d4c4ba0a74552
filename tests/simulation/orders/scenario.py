"""One seeded run: agents, a person, the owner's own orders and faults, all at random times."""

import asyncio
import contextlib
import json
import logging
from decimal import Decimal
from functools import partial
from random import Random
from unittest import mock

import portfolio.orders.gate  # noqa: F401 (the service would import it in a thread, and this loop has none)
from portfolio.options import ServiceOptions
from portfolio.orders.oversight import Oversight
from portfolio.own_rules import OwnRules
from portfolio.service import AccountService, SharedResources
from portfolio.trading_access import TradingAccess
from schemas import wire
from schemas.errors import DatabaseUnavailable, Failure
from schemas.order_rules import NO_RULES, OrderRules
from schemas.orders import Order
from tests.simulation.checker import Record as NatsRecord
from tests.simulation.loop import VirtualLoop, now
from tests.simulation.orders import checker
from tests.simulation.orders.hosts import MortalHost
from tests.simulation.orders.market import Lags, Market
from tests.simulation.orders.record import Act, Call, Record, Terms
from tests.simulation.orders.sql import DatabasePort, DatabaseServer
from tests.simulation.orders.venues import (
    CURRENT_CALL,
    LATEST_ARRIVAL,
    BrokerWithIds,
    BrokerWithoutIds,
    PlatformPort,
    ReadPort,
)
from tests.simulation.ports import store_for
from tests.simulation.scenario import Bugs
from tests.simulation.world import ACCOUNT, Nats
from worker import AccountConfig, WorkerOptions
from worker.engine import Engine

VENUES = {"broker with ids": BrokerWithIds, "broker without ids": BrokerWithoutIds, "platform": PlatformPort}
BUSY = 120
UNTIL_MIDNIGHT = 14 * 3600
"""From the virtual clock's start, which is 10:00 in New York."""
LONG_PAUSE = 16 * 60
"""Longer than an approval holds, and than a lost order is in doubt."""


def simulate(seed):
    """Raises AssertionError with the guarantee that broke, and the command that repeats the run."""
    random = Random(seed)
    ids = Random(seed)
    loop = VirtualLoop(start=random.choice([0, 0, UNTIL_MIDNIGHT - random.uniform(20, BUSY)]))
    bugs = Bugs()
    logging.getLogger().addHandler(bugs)
    logging.disable(logging.WARNING)
    try:
        with (
            mock.patch("secrets.token_hex", lambda size: ids.randbytes(size).hex()),
            mock.patch("portfolio.service.import_in_thread", _already_imported),
        ):
            record = loop.run_until_complete(Scenario(list(VENUES)[seed % len(VENUES)], random).run())
        assert not bugs.seen, bugs.seen[0]
        checker.check(record)
    except Exception as violation:
        raise AssertionError(f"{violation!r}. Repeat it: python -m tests.simulation.orders {seed}") from violation
    finally:
        logging.disable(logging.NOTSET)
        logging.getLogger().removeHandler(bugs)
        loop.close()
    return record


async def _already_imported(name):
    pass


def _random_rules(random):
    choices = {
        "max_order": [None, 1600, 2500],
        "max_daily": [None, 2500, 2500, 5000],
        "max_position_pct": [None, None, 25],
        "approve_over": [None, None, None, 0, 800, 1200],
    }
    rules = {name: random.choice(values) for name, values in choices.items()}
    rules = {name: Decimal(value) for name, value in rules.items() if value is not None}
    if not rules or random.random() < 0.5:
        rules["symbols"] = ("A", "B")
    return rules


class NatsWithoutWorkers(Nats):
    async def deliver(self, event):
        """Nobody would acknowledge it."""


class Scenario:
    def __init__(self, venue, random):
        self.random = random
        self.has_worker = random.random() < 0.4
        self.ttl = random.choice([3, 10]) if self.has_worker else 0
        lags = Lags()
        if venue != "platform" and random.random() < 0.6:
            lags = Lags(*(random.choice([0, 1, 5]) for _ in Lags._fields))
        held = {"A": Decimal(random.choice([20, 30])), "B": Decimal(random.choice([-20, 0])), "C": Decimal(15)}
        self.record = Record(venue, _random_rules(random), self.ttl + max(lags), Decimal(15_000), held)
        self.market = Market(self.record, random, random.choice([0.02, 0.1, 0.4]), lags, self.stream_change)
        self.database = DatabaseServer(random.choice([0.002, 0.05]))
        nats = Nats if self.has_worker else NatsWithoutWorkers
        self.nats = nats(NatsRecord(ttl=self.ttl, limit=0, skew=0, stale_limit=0), random, 0.002)
        self.person = Oversight(DatabasePort(self.database, MortalHost("person", random)), "a person", now)
        self.gateways = []
        self.dead_gateways = []  # kept, or the garbage collector would end their tasks at a time of its choosing
        self.trade_ids = []

    async def run(self):
        try:
            await self.start()
            await self.busy_time()
            await self.quiet_time()
            crashes = [task.exception() for task in self.nats.tasks if task.done() and not task.cancelled()]
            assert not crashes, crashes
        finally:
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.sleep(0)
        return self.record

    async def start(self):
        if self.has_worker:
            host = MortalHost("worker", self.random)
            options = WorkerOptions(ttl=self.ttl, keep_warm=0)
            engine = Engine(store_for(self.nats, host), options, host.clocks, self.random)
            self.nats.consumers[host] = engine.on_event
            self.nats.spawn(engine.add_account(AccountConfig(ReadPort(self.market, host), 0, host.name)))
        self.gateways = [self.new_gateway(number) for number in range(3)]
        _, with_rules = self.gateways[1]
        await (await with_rules.gate()).store_rules(with_rules.new_deadline())
        if self.random.random() < 0.5:
            self.market.place(self.market.new_id(), Terms("A", "sell", Decimal(7), stop=Decimal(97)))
        await asyncio.sleep(self.record.snapshot_age + 2)

    def new_gateway(self, number):
        """The first has no rules of its own."""
        host = MortalHost(f"gateway {number}", self.random)
        database = DatabasePort(self.database, host)
        options = ServiceOptions(ttl=self.ttl)
        shared = SharedResources(store_for(self.nats, host), options, *host.clocks, database=database)
        venue = {"platform" if self.market.is_platform else "broker": VENUES[self.record.venue](self.market, host)}
        rules = OrderRules(**self.record.rules) if number else NO_RULES
        access = TradingAccess(own_rules=OwnRules(rules), **venue)
        return host, AccountService(ReadPort(self.market, host), shared, trading=access)

    async def busy_time(self):
        random = self.random
        self.market.fault_rate = random.choice([0, 0.15, 0.4])
        self.database.fault_rate = random.choice([0, 0, 0.05])
        steps = [self.trade] * 6 + [self.race] * 3 + [self.move_prices] * 20
        for step in (self.halt, self.owners_order, self.kill, self.kill, self.freeze, self.outage):
            steps += [step] * random.choice([0, 1, 2])
        if "approve_over" in self.record.rules:
            steps += [self.decide] * 20
        await asyncio.gather(*(self.later(random.uniform(0, BUSY), step) for step in steps))

    async def quiet_time(self):
        """With the faults over, some orders are confirmed once more, perhaps much later."""
        self.market.fault_rate = 0
        self.database.fault_rate = 0
        await self.decide()
        await asyncio.sleep(self.random.choice([1, 70, LONG_PAUSE]))
        self.market.move()
        for trade_id in self.random.sample(self.trade_ids, min(8, len(self.trade_ids))):
            await self.ask("confirm", trade_id)
        await asyncio.sleep(LATEST_ARRIVAL + 10)
        self.market.move()
        lines = [line async for line in self.person.audit_lines()]
        self.record.audit = [(line.time.timestamp(), line.action, line.trade_id) for line in lines]

    async def later(self, delay, step):
        await asyncio.sleep(delay)
        await step()

    async def ask(self, verb, subject):
        """One call to any gateway. Returns its answer or its error, which is empty if the gateway died."""
        number = self.random.randrange(len(self.gateways))
        if self.gateways[number][0].dead:
            self.record.deaths += 1
            self.dead_gateways.append(self.gateways[number])
            self.gateways[number] = self.new_gateway(number)
        host, service = self.gateways[number]
        call = Call(verb, None if verb == "plan" else subject, now())
        self.record.calls.append(call)

        async def answer():
            CURRENT_CALL.set(call)
            try:
                reply = (await getattr(service, verb)(subject, service.new_deadline())).answer
            except Failure as failure:
                reply = failure.reply().error
            await host.awake.wait()
            call.ended = now()
            call.answer = json.loads(wire.encode(reply), parse_float=Decimal)

        await asyncio.wait([self.nats.spawn(answer())], timeout=60)
        assert call.answer or host.dead, f"{call} was never answered"
        return call.answer or {}

    def random_order(self):
        """There are few kinds, so that equal orders meet."""
        random = self.random
        symbol, side = random.choice(
            [("A", "buy")] * 4
            + [("A", "sell")] * 3
            + [("B", "sell_short"), ("B", "buy")] * 2
            + [("B", "sell"), ("C", "sell"), ("C", "buy")]
        )
        order = partial(Order, symbol=symbol, side=side, quantity=Decimal(random.choice([5, 10, 10, 15, 20])))
        kind = random.choice(["market", "market", "market", "limit", "limit", "stop"])
        if kind == "market":
            return order()
        return order(order_type=kind, **{f"{kind}_price": Decimal(random.choice([98, 102]))})

    async def plan(self, order):
        trade_id = (await self.ask("plan", order)).get("trade_id")
        if trade_id:
            self.trade_ids.append(trade_id)
        return trade_id

    async def trade(self):
        trade_id = await self.plan(self.random_order())
        if trade_id:
            await asyncio.sleep(self.random.choice([0, 0, 5, 20, 58]))
            await self.pursue(trade_id)

    async def race(self):
        """Several plans, which each may pass alone, are confirmed at once. One of them is confirmed twice."""
        order = self.random_order()
        orders = [order, order, self.random.choice([order, self.random_order()])]
        trade_ids = list(filter(None, [await self.plan(each) for each in orders]))
        await asyncio.gather(*map(self.pursue, trade_ids + trade_ids[:1]))

    async def pursue(self, trade_id):
        random = self.random
        for _ in range(4):
            answer = await self.ask("cancel" if random.random() < 0.12 else "confirm", trade_id)
            has_ended = answer.get("status", answer.get("code")) in ("executed", "cancelled", "rejected", "not_allowed")
            if has_ended and random.random() < 0.7:
                return
            await asyncio.sleep(random.choice([0, 1, 10, 30]))

    async def act(self, verb, doing, trade_id=None, shown=None):
        act = Act(verb, trade_id, shown, now())
        self.record.acts.append(act)
        try:
            await doing
            act.outcome = "done"
        except Failure:
            act.outcome = "refused"
        except DatabaseUnavailable:
            act.outcome = "unknown"
        act.ended = now()

    async def decide(self):
        with contextlib.suppress(DatabaseUnavailable):
            for shown in await self.person.waiting():
                verb = self.random.choice(["approve"] * 4 + ["reject", None, None])
                if verb:
                    doing = getattr(self.person, verb)(shown)
                    await self.act(verb, doing, shown.order.trade_id, shown.order.approval.text)

    async def halt(self):
        level = self.random.choice(["all", "reducing"])
        account_id = self.random.choice([None, ACCOUNT])
        await self.act(f"halt {level}", self.person.halt(level, account_id))
        await asyncio.sleep(self.random.uniform(2, 25))
        await self.act("resume", self.person.resume(account_id))

    async def move_prices(self):
        self.market.move()

    async def owners_order(self):
        """In a size that no agent asks for, since nothing could tell it from a lost order with the same terms."""
        price = self.random.choice([{}, {"limit": Decimal(102)}, {"stop": Decimal(98)}])
        terms = Terms("A", self.random.choice(["sell", "sell", "buy"]), Decimal(7), **price)
        reserved = sum(order.unfilled(now()) for order in self.record.orders if order.terms[:2] == ("A", "sell"))
        if terms.side == "buy" or self.record.held_at("A", now()) - reserved >= terms.quantity:
            self.market.place(self.market.new_id(), terms)

    def stream_change(self):
        """The venue's own notice of a change, which does not always come."""
        if self.has_worker and self.random.random() < 0.7 and now() >= self.nats.down_until:
            self.nats.publish(0)

    async def kill(self):
        host, _ = self.random.choice(self.gateways)
        host.steps_left = self.random.randrange(80)

    async def freeze(self):
        """In the middle of a trade, if the trade goes to this gateway."""
        host, _ = self.random.choice(self.gateways)
        trading = asyncio.ensure_future(self.trade())
        await asyncio.sleep(self.random.uniform(0, 8 * self.market.latency))
        began = now()
        host.awake.clear()
        await asyncio.sleep(self.random.choice([1, 5, 15]))
        self.record.freezes.append((began, now()))
        if not host.dead:
            host.awake.set()
        await trading

    async def outage(self):
        market = self.market
        server, name = self.random.choice(
            [
                (self.database, "down_until"),
                (self.nats, "down_until"),
                (market, "down_until"),
                (market, "no_quotes_until"),
            ]
        )
        setattr(server, name, now() + self.random.uniform(1, 15))
