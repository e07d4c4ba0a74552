"""One worker with thousands of accounts, each of which gets an event at the same moment."""

import asyncio
import contextlib
import time
from statistics import median
from typing import NamedTuple

import httpx
import nats.js.errors

from benchmarks.baselines import five_calls
from benchmarks.lab import Result, cpu_seconds, interleaved, megabytes
from tests.harness.processes import FOLIOCAST
from tests.harness.release import RELEASE, unpack_release
from tests.harness.waiting import until


class PlainHttpx(NamedTuple):
    """One way to make many fan-outs with plain httpx, which keeps its default limits.

    Lifting them (`max_keepalive_connections=None`) makes its pool take quadratic time, and more than halves its rate.
    """

    lanes: int
    client_for_each_lane: bool

    def __str__(self):
        return f"{self.lanes} at once, " + ("a client for each" if self.client_for_each_lane else "on one client")

    async def fan_outs_a_second(self, lab, count):
        left = iter(range(count))

        async def keep_asking(client):
            for _ in left:
                await five_calls(client, "plain-20")

        async with contextlib.AsyncExitStack() as stack:
            clients = []
            for _ in range(self.lanes if self.client_for_each_lane else 1):
                client = httpx.AsyncClient(base_url=lab.platform.url, trust_env=False, verify=False)
                clients.append(await stack.enter_async_context(client))
                await five_calls(client, "plain-20")  # opens its connections, as the worker has by then
            began = time.perf_counter()
            await asyncio.gather(*(keep_asking(clients[lane % len(clients)]) for lane in range(self.lanes)))
            return count / (time.perf_counter() - began)


async def best_plain_httpx(lab, quick):
    lanes = (4,) if quick else (2, 4, 8, 12, 20, 40, 80)
    ways = [PlainHttpx(number, client_for_each) for number in lanes for client_for_each in (False, True)]
    rates = {way: await way.fan_outs_a_second(lab, 10 if quick else 200) for way in ways}
    return max(rates, key=rates.get)


class Round(NamedTuple):
    seconds: float
    cpu_ms_each: float
    """The worker's CPU time for one rebuild."""


class BusyWorker:
    """A worker in a namespace of its own."""

    def __init__(self, lab, namespace, size):
        self._lab = lab
        self._namespace = namespace
        self._tokens = [f"{namespace}x{number}-20" for number in range(size)]

    async def start(self, command=(FOLIOCAST,)):
        variables = self._lab.accounts_file(self._tokens, self._namespace)
        self.process = self._lab.spawn(*command, "worker", FOLIOCAST_NAMESPACE=self._namespace, **variables)
        await self._until_all_are_written(after=0)
        return self

    async def round(self):
        """A contestant."""
        writes_before = await self._writes()
        began = time.perf_counter()
        cpu_before = cpu_seconds(self.process)
        for token in self._tokens:
            await self._lab.nats.publish(f"{self._namespace}.trades.{token}")
        await self._until_all_are_written(after=writes_before)
        cpu = cpu_seconds(self.process) - cpu_before
        return [Round(time.perf_counter() - began, 1000 * cpu / len(self._tokens))]

    async def _writes(self):
        try:
            info = await self._lab.nats.jetstream().stream_info(f"KV_{self._namespace}_snapshots")
        except nats.js.errors.NotFoundError:
            return 0
        return info.state.last_seq

    async def _until_all_are_written(self, after):
        async def are_written():
            return await self._writes() >= after + len(self._tokens)

        await until(are_written, 300)


async def many_accounts(lab, quick):
    size = 50 if quick else 1000
    best = await best_plain_httpx(lab, quick)

    async def plain():
        return [await best.fan_outs_a_second(lab, size // 2)]

    ours = await BusyWorker(lab, "ours", size).start()
    contestants = {"ours": ours.round, "plain": plain}
    release = unpack_release(lab.folder / "release")
    if release:
        contestants["release"] = (await BusyWorker(lab, "release", size).start(release.command)).round
    samples = await interleaved(1 if quick else 7, contestants)

    rate = size / median(each.seconds for each in samples["ours"])
    plain_rate = median(samples["plain"])
    memory = megabytes(ours.process)
    yield Result(
        f"{size:,} accounts, an event for each",
        "4 times plain httpx's rate; worker under 150 MB",
        f"{rate:.0f}/s: {rate / plain_rate:.1f} times httpx at its best ({plain_rate:.0f}/s, {best}); {memory:.0f} MB",
        rate >= 4 * plain_rate and memory < 150,
    )
    if release:
        own, earlier = (median(each.cpu_ms_each for each in samples[name]) for name in ("ours", "release"))
        measured = f"{own:.2f} ms: {own / earlier:.2f} of {earlier:.2f} ms"
        yield Result("The worker's CPU for each of those", f"half of {RELEASE}'s", measured, own <= earlier / 2)


async def ten_thousand_accounts(lab, quick):
    sizes = (5, 50) if quick else (1000, 10_000)
    small = await BusyWorker(lab, "small", sizes[0]).start()
    large = await BusyWorker(lab, "large", sizes[1]).start()
    samples = await interleaved(1 if quick else 3, {"small": small.round, "large": large.round})
    shorter, longer = (median(each.seconds for each in taken) for taken in samples.values())
    memory = megabytes(large.process)
    yield Result(
        f"{sizes[1]:,} accounts on one worker",
        f"under 300 MB; at most 12 times as long as {sizes[0]:,}",
        f"{memory:.0f} MB; {longer:.1f} s: {longer / shorter:.1f} times",
        memory < 300 and longer <= 12 * shorter,
    )
