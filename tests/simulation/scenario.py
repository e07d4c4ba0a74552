"""One seeded run: workers and gateways, with trades, reads and faults at random times, and then a long quiet."""

import asyncio
import logging
import math
from decimal import Decimal
from random import Random

from mcp_gateway.answers import read_status
from portfolio.options import ServiceOptions
from portfolio.service import AccountService, SharedResources
from schemas import wire
from schemas.errors import Failure
from tests.simulation import checker
from tests.simulation.loop import EPOCH, VirtualLoop, now
from tests.simulation.ports import backend_for, store_for
from tests.simulation.world import Brokerage, Host, Nats
from worker import AccountConfig, WorkerOptions
from worker.engine import Engine

BUSY, SETTLING, IDLE = 70, 130, 30
FAULTS = ("freeze", "kill", "lose", "nats_down", "limit", "fail", "step_clocks", "cut_off", "refuse_writes")


class Bugs(logging.Handler):
    """The engine logs a bug and carries on. The run must not."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


def simulate(seed):
    """Raises AssertionError with the guarantee that broke, and the command that repeats the run."""
    root, bugs, loop = logging.getLogger(), Bugs(), VirtualLoop()
    root.addHandler(bugs)
    logging.disable(logging.WARNING)
    try:
        record = loop.run_until_complete(Scenario(seed).run())
        assert not bugs.seen, bugs.seen[0]
        checker.check(record)
    except Exception as violation:
        raise AssertionError(f"{violation!r}. Repeat it: python -m tests.simulation {seed}") from violation
    finally:
        logging.disable(logging.NOTSET)
        root.removeHandler(bugs)
        loop.close()
    return record


class Scenario:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.record = checker.Record(
            ttl=random.choice([0, 3, 10, 10]),
            limit=random.choice([0, 60, 120, 120, 600]),
            skew=random.choice([0, 0, 1]),
            stale_limit=random.choice([0, 0, 30]),
        )
        self.options = WorkerOptions(ttl=self.record.ttl, keep_warm=random.choice([0, 20]))
        # No number of these fees equals a trade's amount, which is the one coincidence that G5 excepts.
        self.fee = random.choice([0, 0, Decimal("1.01")])
        self.broker = Brokerage(self.record, random.choice([0.02, 0.1, 0.3]))
        self.nats = Nats(self.record, random, random.choice([0.001, 0.02]))
        self.workers, self.hosts, self.gateways = {}, [], []
        self.strangers = {}  # workers that have only other accounts
        self.unavailable = []  # (from, until) in which some worker could not have stood in for another

    async def run(self):
        random, record, nats = self.random, self.record, self.nats
        for _ in range(random.choice([1, 2, 2, 3])):
            self.start_worker()
        self.alone = len(self.workers) == 1
        for _ in range(random.choice([0, 0, 1, 3])):
            self.start_engine("stranger", self.strangers)
        self.gateways = [self.start_gateway() for _ in range(random.choice([0, 2, 2, 2]))]
        plan = [self.burst] * random.choice([3, 10, 20])
        plan += [lambda: self.read(random.choice(self.gateways))] * random.choice([2, 15]) * len(self.gateways)
        plan += [getattr(self, fault) for fault in FAULTS if random.random() < 0.4 for _ in range(random.randint(1, 3))]
        await asyncio.gather(*(self.later(random.uniform(0, BUSY), step) for step in plan))
        record.outages += [cut for cut in record.cuts if self.nobody_could_stand_in(*cut)]
        await asyncio.sleep(SETTLING)
        record.idle_from = now()
        await asyncio.sleep(IDLE)
        record.bucket = (stored := nats.buckets["snapshot"].value) and wire.encode(stored)
        crashes = [task.exception() for task in nats.tasks if task.done() and not task.cancelled()]
        await self.end()
        assert not crashes, crashes
        assert not nats.unacknowledged, "events were never acknowledged"
        return record

    async def end(self):
        for engine in (self.workers | self.strangers).values():
            await engine.stop(0)
        for host in self.hosts:
            host.awake.set()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.sleep(0)

    async def later(self, delay, step):
        await asyncio.sleep(delay)
        await step()

    def host(self, role, seconds_ahead=0):
        skew = seconds_ahead + self.random.uniform(0, self.record.skew)
        self.hosts.append(Host(f"{role} {len(self.hosts)}", self.random, lambda: self.record.wall(now()) + skew))
        return self.hosts[-1]

    def start_engine(self, role, group, seconds_ahead=0):
        host = self.host(role, seconds_ahead)
        engine = group[host] = Engine(store_for(self.nats, host), self.options, host.clocks, self.random)
        self.nats.consumers[host] = engine.on_event
        self.nats.spawn(engine.listen_to_peers())
        return host, engine

    def start_worker(self, seconds_ahead=0):
        host, engine = self.start_engine("worker", self.workers, seconds_ahead)
        self.nats.spawn(engine.add_account(AccountConfig(backend_for(self.broker, host), self.record.limit, host.name)))

    def start_gateway(self):
        host = self.host("gateway")
        options = ServiceOptions(ttl=self.record.ttl, stale_if_error=self.record.stale_limit)
        shared = SharedResources(store_for(self.nats, host), options, *host.clocks)
        return AccountService(backend_for(self.broker, host), shared)

    async def read(self, gateway):
        began = now()
        try:
            answer = await read_status(gateway, gateway.new_deadline())
        except Failure as failure:
            answer = wire.encode(failure.reply())
        self.record.reads.append((began, now(), answer))

    async def burst(self):
        """Trades close enough together to land between the five calls. Some undo the one before."""
        random, symbol, change = self.random, "A", 0
        for _ in range(random.choice([1, 1, 2, 5])):
            if random.random() < 0.3:
                self.broker.plan(random.uniform(1, 15))
                self.nats.spawn(self.announce())
                await asyncio.sleep(random.uniform(0, 4 * self.broker.latency))
                if random.random() < 0.3:
                    continue
            if change and random.random() < 0.4:
                change = -change
            else:
                symbol, change = random.choice("AB"), random.randint(1, 9)
            self.broker.trade(symbol, change, 10, self.fee)
            self.nats.spawn(self.announce())
            await asyncio.sleep(random.uniform(0, 2 * self.broker.latency))

    async def announce(self):
        """Most events are prompt. Some are late, and so out of order; some come twice; some never come."""
        random, version = self.random, len(self.broker.trades)
        for _ in range(random.choices([0, 1, 2], [1, 8, 1])[0]):
            await asyncio.sleep(random.uniform(0, 3) if random.random() < 0.2 else 0.001)
            while now() < max(self.nats.down_until, self.nats.refusing_until):
                await asyncio.sleep(0.25)
            self.nats.publish(version)
            if self.gateways and random.random() < 0.3:
                await asyncio.sleep(0.0001)
                await self.read(random.choice(self.gateways))

    async def busy_worker(self):
        """A live worker, preferably in the middle of its calls."""
        calls = len(self.record.calls)
        self.nats.spawn(self.announce())
        for _ in range(20):
            await asyncio.sleep(self.broker.latency / 2)
            if len(self.record.calls) > calls:
                break
        live = [host for host in self.workers if not host.dead]
        last = self.record.calls[-1][1]
        return next((host for host in live if host.name == last), live[0]) if live else None

    async def freeze(self):
        if host := await self.busy_worker():
            host.awake.clear()
            began = now()
            await self.burst()
            await asyncio.sleep(self.random.choice([0.5, 3, 6, 20]))
            self.unavailable.append((began, now()))
            self.record.freezes.append((began, now()))
            if not host.dead:
                host.awake.set()

    async def kill(self):
        if host := await self.busy_worker():
            host.dead = True
            self.unavailable.append((now(), math.inf))
            host.awake.clear()
            await self.workers[host].stop(0)
            await asyncio.sleep(self.random.uniform(0, 10))
            if all(host.dead for host in self.workers) or self.random.random() < 0.5:
                self.start_worker()

    async def lose(self):
        self.nats.lose(self.random.choice(["stream", "consumer", "bucket", "everything"]))
        self.notice(after_loss=True)

    async def nats_down(self):
        self.nats.down_until = max(self.nats.down_until, now() + self.random.uniform(0, 15))
        self.notice(after_loss=False)

    def notice(self, *, after_loss):
        """Each worker looks at NATS once a second."""

        async def look(host, engine):
            await asyncio.sleep(max(0, self.nats.down_until - now()) + self.random.random())
            await host.awake.wait()
            engine.queue_all(after_loss=after_loss)

        for host, engine in (self.workers | self.strangers).items():
            self.nats.spawn(look(host, engine))

    async def limit(self):
        if now() < self.broker.limiting_until + 2:
            return  # five calls would get two different waits, and the HTTP client, not the worker, keeps the longer
        self.broker.limiting_until = now() + self.random.uniform(1, 12)
        self.record.outages.append((now(), self.broker.limiting_until))

    async def fail(self):
        self.broker.failing_until = max(self.broker.failing_until, now() + self.random.uniform(1, 12))
        self.record.outages.append((now(), self.broker.failing_until))

    async def step_clocks(self):
        """Time synchronisation sets every host's clock, and the NATS server's. The backend's stays right."""
        await self.busy_worker()
        self.record.steps.append((now(), self.random.choice([-600, -600, -3, 5, 600])))
        self.notice(after_loss=False)

    async def cut_off(self):
        """The first worker cannot reach the backend for a while. The others can."""
        host = next(iter(self.workers))
        host.cut_off_until = max(host.cut_off_until, now() + self.random.uniform(1, 40))
        self.record.cuts.append((now(), host.cut_off_until))

    def nobody_could_stand_in(self, start, end):
        others_were_away = any(began < end + 10 and start - 10 < ended for began, ended in self.unavailable)
        return self.alone or others_were_away or start < EPOCH + 2  # they may not have started yet

    async def refuse_writes(self):
        self.nats.refusing_until = max(self.nats.refusing_until, now() + self.random.uniform(1, 20))
