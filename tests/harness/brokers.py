"""Stand-ins for Alpaca and Schwab, which speak real HTTP and WebSocket on loopback. Their data is invented."""

import asyncio
import contextlib
import json
import time
from datetime import UTC, date, datetime

from aiohttp import web

from backends.brokerage import calendar
from tests.harness.processes import free_port


def iso_time(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def close_of(day):
    """The seconds since the epoch at which the market closed on a day such as "2026-05-22"."""
    return calendar.closes_at(date.fromisoformat(day)).timestamp()


class StandIn:
    """A broker's server, which holds one account as that broker would report it.

    A subclass adds `routes`, `order_routes`, `refusal` (the response to a request that the broker would refuse, if
    any), `handshake` (the start of a stream, and whether it succeeded) and `fill`.

    Both can be given a past, with `trade`, `deposit`, `dividend`, `end_option` and `set_closes`. The first four change
    the present cash and positions, and list a row at the time `at`, which is now by default.

    Both take orders. `tests.harness.broker_trading.Trading` says how a test steers that.
    """

    def __init__(self, folder, clock=time.time):
        self.folder = folder
        self.clock = clock
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

        self.requests = []
        self.replies = []  # the route and the body of each ordinary reply
        self.overrides = {}

        self.streaming = True  # whether the stream accepts connections
        self.sockets = []  # the streams that are open now
        self.connections = 0  # how many have ever opened

        self.history = {}  # by symbol, the close of each day, for a stock that does not always close at 547.5

        self.cash = 10_000
        self.positions = []
        self.orders = []
        self.fills = []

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
        app = web.Application(middlewares=[self._middleware])
        app.add_routes([web.get("/stream", self._stream), *self.routes(), *self.order_routes()])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        try:
            yield self
        finally:
            await runner.cleanup()

    @web.middleware
    async def _middleware(self, request, handler):
        """Records each request, applies overrides and refusals, and sends what a handler returns as JSON."""
        self.requests.append(request)
        for part, override in self.overrides.items():
            if request.path.endswith(part):
                return web.Response(**override)
        refusal = self.refusal(request)
        if refusal is not None:
            return refusal
        answer = await handler(request)
        if isinstance(answer, web.StreamResponse):
            return answer
        body = json.dumps(answer)
        self.replies.append((request.match_info.route.resource.canonical, json.loads(body)))
        return web.json_response(text=body)

    async def _stream(self, request):
        if not self.streaming:
            return web.Response(status=503)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        if await self.handshake(socket):
            self.sockets.append(socket)
            self.connections += 1
            try:
                async for _ in socket:
                    pass
            finally:
                self.sockets.remove(socket)
        return socket
