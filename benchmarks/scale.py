"""Many events, and many positions."""

import asyncio
import sys
import time
from statistics import median

from benchmarks.lab import ACCOUNT, DELAY, Result, interleaved, megabytes, read, repeated
from benchmarks.latency import event_to_subscriber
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
