"""Many events, many accounts and many positions."""

import asyncio
import contextlib
import sys
import time
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks.baselines import five_calls
from benchmarks.lab import ACCOUNT, DELAY, Result, megabytes, read
from benchmarks.latency import event_to_subscriber, interleaved, repeated
from tests.harness.waiting import until


async def backlog(lab, quick):
    events, jetstream = 500 if quick else 10_000, lab.nats.jetstream()
    workers = await asyncio.gather(lab.worker_process(), lab.worker_process())
    await lab.settled(account_id=ACCOUNT)
    await jetstream.add_stream(name="bare", subjects=["bare.events"])
    options = {"deliver_subject": "bare.deliveries", "deliver_group": "bare", "max_ack_pending": 30_000}
    await jetstream.add_consumer("bare", durable_name="bare", headers_only=True, **options)
    bare = [lab.spawn(sys.executable, "-m", "benchmarks.bare_consumer") for _ in workers]
    await until(lambda: all("ready" in process.log for process in bare))

    def draining(processes, subject, stream, consumer):
        async def drained():
            info = await jetstream.consumer_info(stream, consumer)
            return info.num_pending == info.num_ack_pending == 0

        async def contestant():
            for process in processes:
                process.freeze()
            for _ in range(events - 1):
                await lab.nats.publish(subject)
            await jetstream.publish(subject)
            before, began = await lab.calls(), time.perf_counter()
            for process in processes:
                process.thaw()
            await until(drained, 60)
            return [(events / (time.perf_counter() - began), (await lab.calls() - before) / 5)]

        return contestant

    contestants = {
        "ours": draining(workers, f"foliocast.trades.{ACCOUNT}", "foliocast_trades", "foliocast_workers"),
        "bare": draining(bare, "bare.events", "bare", "bare"),
    }
    samples = await interleaved(1 if quick else 5, contestants)
    ours, theirs = (median(rate for rate, _ in taken) for taken in samples.values())
    rebuilds = max(count for _, count in samples["ours"])
    yield Result(
        f"A backlog of {events:,} events, two workers",
        "at most 2 rebuilds",
        f"rebuilds: {rebuilds:g}; {ours:,.0f} events/s: {ours / theirs:.2f} of bare nats-py",
        rebuilds <= 2,
    )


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


async def many_accounts(lab, quick):
    jetstream = lab.nats.jetstream()
    sizes = (5, 50) if quick else (100, 1000)
    best = await best_plain_httpx(lab, quick)
    seconds, memory, plain = [], [], []

    async def writes():
        return (await jetstream.stream_info("KV_foliocast_snapshots")).state.last_seq

    async def written(count):
        return await writes() >= count

    total = 0
    for size in sizes:
        lab.name_accounts(tokens := [f"a{size}x{number}-20" for number in range(size)])
        worker, taken = await lab.worker_process(), []
        for number in range(2 if quick else 6):  # the first round is the worker's start-up
            total, began = total + size, time.perf_counter()
            for token in tokens if number else ():
                await lab.nats.publish(f"foliocast.trades.{token}")
            await until(lambda: written(total), 120)  # noqa: B023
            taken.append(time.perf_counter() - began)
            if number and size == sizes[-1]:
                plain.append(await best.fan_outs_a_second(lab, 10 if quick else 500))
        seconds.append(median(taken[1:]))
        memory.append(megabytes(worker))
        worker.kill()
    rate = sizes[-1] / seconds[-1]
    yield Result(
        f"{sizes[-1]:,} accounts, an event for each",
        "3 times plain httpx's fan-outs; worker under 150 MB",
        f"{rate:.0f}/s: {rate / median(plain):.1f} times httpx at its best ({median(plain):.0f}/s, {best}); "
        f"{memory[-1]:.0f} MB",
        rate >= 3 * median(plain) and memory[-1] < 150,
    )
    measured = f"{seconds[0]:.2f} and {seconds[1]:.2f} s; {memory[0]:.0f} and {memory[1]:.0f} MB"
    linear = seconds[1] <= 10 * seconds[0] and memory[1] <= 10 * memory[0]
    yield Result(f"{sizes[0]:,} and {sizes[1]:,} accounts", "time and memory at most linear", measured, linear)


async def many_positions(lab, quick):
    rebuilds, reads, memory = [], [], []
    for size in (sizes := (200,) if quick else (20, 200, 2000)):
        lab.variables["TRADING_TOKEN"] = account = f"large-{size}"
        worker = await lab.worker_process()
        await lab.settled(account_id=account)
        async with lab.agent_process() as agent:
            contestants = {"rebuild": await event_to_subscriber(lab, account), "read": repeated(lambda: read(agent), 9)}
            samples = await interleaved(1 if quick else 20, contestants)
        rebuilds.append(median(samples["rebuild"]) - 1000 * DELAY)
        reads.append(median(samples["read"]))
        memory.append(megabytes(worker))
        worker.kill()
    series = {"ms a rebuild, past the delay": rebuilds, "ms a read": reads, "MB": memory}
    yield Result(
        f"{', '.join(map(str, sizes))} positions",
        "time and memory at most linear",
        "; ".join(f"{', '.join(f'{value:.1f}' for value in values)} {unit}" for unit, values in series.items()),
        all(values[n] <= 10 * values[n - 1] for values in series.values() for n in range(1, len(sizes))),
    )
