"""A real sandbox with a gateway attached to it."""

import asyncio
import contextlib
import json

from tests.harness.agent import exact
from tests.harness.local_gateway import local_agent
from tests.harness.processes import FOLIOCAST, clean_environ, run


def event(type, time=None, **data):
    return {"type": type, "data": data, **({"time": time} if time else {})}


def priced(symbol, price, time=None):
    return event("price.changed", time, symbol=symbol, price=price)


def traded(side, quantity, symbol, price, time=None, **more):
    return event("trade.executed", time, symbol=symbol, side=side, quantity=quantity, price=price, **more)


def moved(kind, amount, time=None):
    return event("cash.moved", time, kind=kind, amount=amount)


class AttachedSandbox:
    def __init__(self, process, environ):
        self.process = process
        self.environ = environ
        self.agent = None

    async def send(self, *events):
        """The snapshot after the last of them."""
        for each in events:
            self.process.stdin.write(json.dumps(each).encode() + b"\n")
            snapshot = exact(await self.process.stdout.readline())
            assert "error" not in snapshot, snapshot
        return snapshot

    async def run(self, *arguments):
        return await run(*arguments, environ=self.environ)


@contextlib.asynccontextmanager
async def attached_sandbox(folder, played=None):
    """`played` is a file, or the events of one."""
    if played and isinstance(played, list):
        lines = [json.dumps({"subject": "paper-001", **each}) for each in played]
        played = folder / "played.jsonl"
        played.write_text("\n".join(lines))
    environ = clean_environ(folder / "home", FOLIOCAST_TIMEOUT=40)
    command = [FOLIOCAST, "sandbox", *([played] if played else [])]
    process = await asyncio.create_subprocess_exec(*command, env=environ, stdin=-1, stdout=-1, limit=2**24)
    try:
        box = AttachedSandbox(process, environ | exact(await process.stdout.readline())["env"])
        async with local_agent(box.environ) as box.agent:
            yield box
    finally:
        process.stdin.close()
        await process.wait()
