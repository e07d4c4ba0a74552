"""Stand-ins for Alpaca and Schwab, which speak real HTTP and WebSocket on loopback. Their data is invented."""

import asyncio
import contextlib
import json
import time
from datetime import UTC, datetime

from aiohttp import web

from tests.harness.processes import free_port


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class StandIn:
    """Holds an account as its broker would report it. A subclass adds routes and `fill`."""

    def __init__(self, folder, clock=time.time):
        self.folder, self.clock, self.port = folder, clock, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests, self.replies, self.overrides = [], [], {}
        self.sockets, self.connections, self.streaming = [], 0, True
        self.cash, self.positions, self.orders, self.fills = 10_000, [], [], []

    def calls(self, part=""):
        return [request for request in self.requests if part in request.path]

    @contextlib.contextmanager
    def answering(self, part, body, status=200, **headers):
        """Requests whose path ends in `part` get this answer."""
        text = body if isinstance(body, str) else json.dumps(body)
        self.overrides[part] = {
            "text": text,
            "status": status,
            "headers": {k.replace("_", "-"): str(v) for k, v in headers.items()},
        }
        try:
            yield
        finally:
            del self.overrides[part]

    async def drop_streams(self):
        await asyncio.gather(*(socket.close() for socket in self.sockets))

    @contextlib.asynccontextmanager
    async def running(self):
        @web.middleware
        async def front(request, handler):
            self.requests.append(request)
            for part, override in self.overrides.items():
                if request.path.endswith(part):
                    return web.Response(**override)
            if refusal := self.refusal(request):
                return refusal
            if isinstance(answer := await handler(request), web.StreamResponse):
                return answer
            self.replies.append((request.match_info.route.resource.canonical, json.loads(json.dumps(answer))))
            return web.json_response(answer)

        app = web.Application(middlewares=[front])
        app.add_routes([web.get("/stream", self._stream), *self.routes()])
        await (runner := web.AppRunner(app, access_log=None, shutdown_timeout=0.1)).setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _stream(self, request):
        if not self.streaming:
            return web.Response(status=503)
        await (socket := web.WebSocketResponse()).prepare(request)
        if await self.greet(socket):
            self.sockets.append(socket)
            self.connections += 1
            try:
                async for _ in socket:
                    pass
            finally:
                self.sockets.remove(socket)
        return socket
