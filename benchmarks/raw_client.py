"""An MCP client that does only what JSON-RPC needs, so that little but the server is timed."""

import asyncio
import contextlib
import itertools
import json
import subprocess

from tests.harness.processes import ROOT

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "0"}}


class RawClient:
    def __init__(self, server):
        self.server = server
        self._ids = itertools.count(1)

    async def initialize(self):
        await self.request("initialize", HELLO)
        self._send({"method": "notifications/initialized"})

    async def request(self, method, params):
        self._send({"id": next(self._ids), "method": method, "params": params})
        return json.loads(await self.server.stdout.readline())["result"]

    async def call(self, tool, **arguments):
        """The answer's text."""
        result = await self.request("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    async def read(self):
        assert '"source":"direct"' not in await self.call("portfolio_status")

    def _send(self, message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


@contextlib.asynccontextmanager
async def raw_client(command, environ):
    """The server has been started, and not yet greeted."""
    pipe = subprocess.PIPE
    server = await asyncio.create_subprocess_exec(
        *command, env=environ, cwd=ROOT, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, limit=2**24
    )
    try:
        yield RawClient(server)
    finally:
        server.kill()
        await server.wait()
