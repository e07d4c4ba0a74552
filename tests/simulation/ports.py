"""In-memory NATS and backend, as each simulated process sees them."""

import asyncio
from decimal import Decimal

from schemas import wire
from schemas.errors import Failure, NatsUnavailable
from schemas.events import EventMark
from schemas.refresh import NoReply, read_refresh_reply
from schemas.rules.assembly import Holdings, RecentTrades
from schemas.snapshot import Account, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime
from snapshot_store import Stored
from tests.simulation.loop import now
from worker.acks import Delivery

ACCOUNT = "simulated"
ACK_WAIT = 3


class Host:
    """A process. While it is frozen, nothing leaves it and nothing reaches it."""

    def __init__(self, name, random, skew):
        self.name, self.random, self.awake, self.dead = name, random, asyncio.Event(), False
        self.clock = lambda: now() + skew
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


class Broker:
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


class BackendPort:
    cost, fingerprint = 5, "token"

    def __init__(self, broker, host):
        self.broker, self.host, self.is_worker = broker, host, host.name.startswith("worker")

    async def get(self, action):
        broker, record = self.broker, self.broker.record

        def serve():
            if now() < broker.limiting_until:
                raise Failure("rate_limited", "429", broker.limiting_until - now())
            if now() < broker.failing_until and self.host.random.random() < 0.5:
                raise Failure("backend_unavailable", "500")
            return action()

        await self.host.awake.wait()
        if self.is_worker:
            record.calls.append((now(), self.host.name))
        return await self.host.call(serve, broker.latency)

    async def gathered(self, *actions):
        results = await asyncio.gather(*map(self.get, actions), return_exceptions=True)
        for result in results:
            if isinstance(result, Failure):
                raise result
        return results

    async def identify(self):
        return (await self.get(self.broker.account)).account_id

    async def holdings(self):
        broker = self.broker
        account, stocks, options, pending = await self.gathered(broker.account, broker.stocks, list, broker.pending)
        return Holdings(account=account, stocks=stocks, options=options, pending=pending)

    async def history(self):
        try:
            return RecentTrades(await self.get(lambda: self.broker.trades[:-21:-1]))
        except Failure as failure:
            if failure.retry_after_s and self.is_worker:
                self.broker.record.told_to_wait.append((now() + 1, self.broker.limiting_until, self.host.name))
            raise


class Nats:
    def __init__(self, record, random, latency):
        self.record, self.random, self.latency, self.down_until = record, random, latency, 0
        self.last_event, self.unacknowledged = None, set()
        self.buckets = {name: Stored(0, None) for name in ("snapshot", "lease", "voucher")}
        self.consumers, self.responders, self.tasks = {}, {}, set()

    def spawn(self, work):
        self.tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(lambda task: task.cancelled() or task.exception() or self.tasks.discard(task))
        return task

    def publish(self, version):
        self.last_event = EventMark(self.last_event.seq + 1 if self.last_event else 1, UtcTime.at(now()))
        self.record.events.append((now(), version))
        self.unacknowledged.add(self.last_event)
        self.spawn(self.deliver(self.last_event))

    async def deliver(self, event):
        """At least once: some deliveries are late, and some come twice."""
        while event in self.unacknowledged:
            for _ in range(1 + (self.random.random() < 0.1)):
                delay = self.random.uniform(0, 2) if self.random.random() < 0.1 else self.latency
                self.spawn(self.hand_over(self.consumers, delay, Delivery(ACCOUNT, event, event)))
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
        if revision != self.buckets[bucket].revision:
            return False
        self.buckets[bucket] = Stored(revision + 1, value)
        if bucket == "snapshot":
            self.record.writes.append((now(), wire.encode(value)))
        return True


class StorePort:
    encode = staticmethod(wire.encode)

    def __init__(self, nats, host):
        self.nats, self.host = nats, host

    async def ask(self, action):
        def serve():
            if now() < self.nats.down_until:
                raise NatsUnavailable("down")
            return action()

        return await self.host.call(serve, self.nats.latency)

    def last_event(self, account_id):
        return self.ask(lambda: self.nats.last_event)

    def read(self, account_id):
        return self.ask(lambda: self.nats.buckets["snapshot"])

    def write(self, snapshot, revision):
        return self.ask(lambda: self.nats.swap("snapshot", snapshot, revision))

    def read_lease(self, account_id):
        return self.ask(lambda: self.nats.buckets["lease"])

    def write_lease(self, account_id, lease, revision):
        return self.ask(lambda: self.nats.swap("lease", lease, revision))

    def read_checked_credentials(self, fingerprint):
        return self.ask(lambda: self.nats.buckets["voucher"].value)

    def write_checked_credentials(self, fingerprint, voucher):
        return self.ask(lambda: self.nats.buckets.update(voucher=Stored(1, voucher)))

    async def serve_refresh(self, account_id, handler):
        self.nats.responders[self.host] = handler

    async def keep_warm(self, account_id):
        self.nats.spawn(self.nats.hand_over(self.nats.responders, self.nats.latency, b"", ""))

    async def refresh(self, account_id, request, timeout):
        nats = self.nats
        if now() < nats.down_until or all(host.dead for host in nats.responders):
            raise NatsUnavailable("no responders")
        inbox = asyncio.get_running_loop().create_future()
        nats.spawn(nats.hand_over(nats.responders, nats.latency, wire.encode(request), inbox))
        await asyncio.wait([inbox], timeout=timeout)
        return read_refresh_reply(inbox.result()) if inbox.done() else NoReply.TIMED_OUT

    async def reply(self, subject, body=b""):
        await self.host.awake.wait()
        if now() < self.nats.down_until:
            return
        if isinstance(subject, EventMark):
            self.nats.unacknowledged.discard(subject)
        else:
            subject.set_result(body)
