"""In-memory hosts, backend and NATS. `ports` is how the product reaches them."""

import asyncio
from decimal import Decimal

from runtime.clocks import Clocks
from schemas import wire
from schemas.errors import NatsUnavailable
from schemas.events import EventMark
from schemas.snapshot import Account, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime
from snapshot_store import Stored
from tests.simulation.loop import monotonic, now
from worker.acks import Delivery

ACCOUNT = "simulated"
ACK_WAIT = 3


class Host:
    """A process. While it is frozen, nothing leaves it and nothing reaches it."""

    def __init__(self, name, random, wall_clock):
        self.name, self.random, self.awake, self.dead = name, random, asyncio.Event(), False
        self.clocks = Clocks(wall_clock, monotonic)
        self.cut_off_until = 0  # until then it cannot reach the backend
        self.awake.set()

    async def call(self, action, latency):
        """`action` happens at the other end, somewhere between the request and the reply."""
        await self.awake.wait()
        await asyncio.sleep(self.random.uniform(0.05, 1) * latency)
        try:
            return action()
        finally:
            await asyncio.sleep(self.random.uniform(0.05, 1) * latency)
            await self.awake.wait()


class Brokerage:
    """The account at its backend."""

    def __init__(self, record, latency):
        self.record, self.latency, self.trades, self.plans = record, latency, [], {}
        self.failing_until = self.limiting_until = 0
        record.versions.append((0, Decimal(100_000), {}))

    def plan(self, seconds):
        trade_id = str(len(self.trades) + 1)
        terms = {"symbol": "A", "side": "buy", "quantity": Decimal(1), "price": Decimal(1), "status": "pending"}
        self.plans[trade_id] = PendingTrade(trade_id=trade_id, expires_at=UtcTime.at(now() + seconds), **terms)

    def trade(self, symbol, change, price, fee):
        _, cash, quantities = self.record.versions[-1]
        quantities = {**quantities, symbol: quantities.get(symbol, 0) + change}
        self.record.versions.append((now(), cash - change * price - fee, {s: n for s, n in quantities.items() if n}))
        terms = {"side": "buy" if change > 0 else "sell", "quantity": Decimal(abs(change)), "price": Decimal(price)}
        trade_id = str(len(self.trades) + 1)
        self.trades.append(Trade(trade_id=trade_id, symbol=symbol, executed_at=NewYorkTime.at(now()), **terms))
        self.plans.pop(trade_id, None)

    def account(self):
        cash = self.record.versions[-1][1]
        as_of = NewYorkTime.at(now())
        return Account(account_id=ACCOUNT, balance=cash, starting_balance=None, buying_power=cash, as_of=as_of)

    def stocks(self):
        prices = dict.fromkeys(["avg_price", "current_price", "market_value", "unrealized_pl"], Decimal(1))
        return [StockPosition(symbol=s, quantity=Decimal(n), **prices) for s, n in self.record.versions[-1][2].items()]

    def pending(self):
        return [plan for plan in self.plans.values() if plan.expires_at.timestamp() > now()]


class Nats:
    """The stream, the buckets and the subscriptions of one account."""

    def __init__(self, record, random, latency):
        self.record, self.random, self.latency, self.down_until = record, random, latency, 0
        self.last_event, self.unacknowledged = None, set()
        self.buckets = {name: Stored(0, None) for name in ("snapshot", "lease", "credentials", "handovers", "plans")}
        self.refusing_until = 0  # until then it stores nothing
        self.handovers_changed = asyncio.Event()
        self.consumers, self.responders, self.tasks = {}, {}, set()
        self.reply_handlers = {}

    def spawn(self, work):
        self.tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(lambda task: task.cancelled() or task.exception() or self.tasks.discard(task))
        return task

    def reply_subject(self, on_reply):
        subject = f"reply.{len(self.reply_handlers)}"
        self.reply_handlers[subject] = on_reply
        return subject

    def publish(self, version):
        self.last_event = EventMark(
            self.last_event.seq + 1 if self.last_event else 1, UtcTime.at(self.record.wall(now()))
        )
        self.record.events.append((now(), version))
        self.unacknowledged.add(self.last_event)
        self.spawn(self.deliver(self.last_event))

    async def deliver(self, event):
        """At least once: some deliveries are late, and some come twice."""
        delivery = Delivery(ACCOUNT, event, self.reply_subject(lambda body: self.unacknowledged.discard(event)))
        while event in self.unacknowledged:
            for _ in range(1 + (self.random.random() < 0.1)):
                delay = self.random.uniform(0, 2) if self.random.random() < 0.1 else self.latency
                self.spawn(self.hand_over(self.consumers, delay, delivery))
            await asyncio.sleep(ACK_WAIT)

    async def hand_over(self, group, delay, *message):
        await asyncio.sleep(delay)
        if now() >= self.down_until and (hosts := [host for host in group if not host.dead]):
            host = self.random.choice(hosts)
            await host.awake.wait()
            await group[host](*message)

    def lose(self, what):
        self.record.losses.append(now())
        if what in ("stream", "everything"):
            self.last_event = None
        if what != "bucket":
            self.unacknowledged.clear()
        for name in {"bucket": ["snapshot"], "everything": self.buckets}.get(what, ()):
            self.buckets[name] = Stored(0, None)

    def swap(self, bucket, value, revision):
        if now() < self.refusing_until:
            raise NatsUnavailable("insufficient storage")
        if revision != self.buckets[bucket].revision:
            return False
        self.buckets[bucket] = Stored(revision + 1, value)
        if bucket == "snapshot":
            self.record.writes.append((now(), wire.encode(value)))
        if bucket == "handovers":
            self.handovers_changed.set()
            self.handovers_changed = asyncio.Event()
        return True
