"""`foliocast replay` on long recordings, from the command's start to its end."""

import asyncio
import contextlib
import json
import random
import time
import uuid
from collections import Counter
from typing import NamedTuple

import psutil

from benchmarks.lab import Result
from schemas.times import UtcTime
from tests.harness.processes import FOLIOCAST, clean_environ

START = UtcTime.parse("2026-01-02T09:30:00-05:00").timestamp()
SPANS = {"one day": 6 * 3600, "a year": 365 * 86_400}


class Run(NamedTuple):
    seconds: float
    megabytes: float


def write_recording(path, trades, span, steps):
    """Buys and sales of 50 stocks, with ids as random as a broker's. Returns the cash that they leave."""
    chance = random.Random(1)
    held = Counter()
    cents = 10_000_000
    with path.open("w") as file:
        for number in range(trades):
            symbol, quantity, price = f"S{chance.randrange(50)}", chance.randint(1, 5), chance.randint(9900, 10_100)
            change = -quantity if held[symbol] >= max(quantity, chance.randint(0, 10)) else quantity
            held[symbol] += change
            cents -= change * price
            trade_id = str(uuid.UUID(int=chance.getrandbits(128)))
            side = "buy" if change > 0 else "sell"
            data = {"trade_id": trade_id, "symbol": symbol, "side": side, "quantity": quantity, "price": price / 100}
            at = UtcTime.at(START + span * number // trades).isoformat()
            for step in steps:
                line = {"id": f"{trade_id}:{step}", "type": f"trade.{step}", "subject": "a", "time": at, "data": data}
                print(json.dumps(line), file=file)
    return cents / 100


async def replayed(lab, trades, span, steps=("executed",)):
    path = lab.folder / "recording.jsonl"
    cash = write_recording(path, trades, span, steps)
    began = time.perf_counter()
    environ = clean_environ(lab.folder / "home")
    process = await asyncio.create_subprocess_exec(FOLIOCAST, "replay", path, "--json", env=environ, stdout=-1)
    finishing = asyncio.create_task(process.communicate())
    peak = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        while not finishing.done():
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            await asyncio.wait([finishing], timeout=0.1)
    output, _ = await finishing
    assert json.loads(output)["account"]["balance"] == cash
    return Run(time.perf_counter() - began, peak / 1e6)


async def long_recordings(lab, quick):
    few, many = (20, 200) if quick else (10_000, 100_000)
    for name, span in SPANS.items():
        short, long = await replayed(lab, few, span), await replayed(lab, many, span)
        yield Result(
            f"Replaying {many:,} trades in {name}",
            f"3,000 a second; at most 12 times as long as {few:,}; flat memory",
            f"{many / long.seconds:,.0f}/s; {long.seconds / short.seconds:.1f} times; "
            f"{long.megabytes:.0f} MB against {short.megabytes:.0f}",
            many / long.seconds >= 3000
            and long.seconds <= 12 * short.seconds
            and long.megabytes < 1.1 * short.megabytes,
        )
    planned = await replayed(lab, many, SPANS["one day"], ("planned", "executed"))
    yield Result(
        "The same in one day, each with a line for its plan",
        "",
        f"{many / planned.seconds:,.0f}/s; {planned.megabytes:.0f} MB",
    )
