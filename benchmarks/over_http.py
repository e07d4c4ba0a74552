"""How many reads a second one HTTP gateway answers."""

import asyncio
import time
from statistics import median

import aiohttp

from benchmarks.lab import ACCOUNT, Result, baseline_command, interleaved
from tests.harness.processes import free_port, listening
from tests.harness.waiting import until

LANES = 16
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "portfolio_status", "arguments": {}}}
HEADERS = {
    "Authorization": f"Bearer {ACCOUNT}",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}


def reads_a_second(session, url, count):
    """A contestant."""

    async def keep_reading(left):
        for _ in left:
            async with session.post(url, json=CALL, headers=HEADERS) as response:
                body = await response.read()
            assert b'"isError":false' in body and b"direct" not in body, body

    async def contestant():
        left = iter(range(count))
        began = time.perf_counter()
        await asyncio.gather(*(keep_reading(left) for _ in range(LANES)))
        return [count / (time.perf_counter() - began)]

    return contestant


async def http_reads(lab, quick):
    lab.with_database()
    await lab.worker_process()
    port = free_port()
    lab.spawn(*baseline_command("no-op-http"), port)
    gateway = await lab.http_gateway()
    await until(lambda: listening(port), 60)
    count = 20 if quick else 1000
    async with aiohttp.ClientSession() as session:
        contestants = {
            "ours": reads_a_second(session, gateway, count),
            "no-op": reads_a_second(session, f"http://127.0.0.1:{port}/mcp", count),
        }
        ours, no_op = map(median, (await interleaved(1 if quick else 7, contestants)).values())
    measured = f"{ours:,.0f}: {ours / no_op:.2f} of no-op ({no_op:,.0f})"
    yield Result(f"Reads a second through one HTTP gateway, {LANES} at once", "", measured)
