"""The routes of `foliocast web`. They are private to the page."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from portfolio.views import questions
from schemas import wire
from schemas.errors import Code, Failure
from schemas.order_rules import HaltLevel
from schemas.rules import arguments
from schemas.snapshot import Id
from schemas.times import UtcTime
from web.access import Access
from web.controls import Controls
from web.live import LiveUpdates
from web.page import page
from web.source import Source, chosen

T = TypeVar("T")

MAX_STREAMS = 50
MAX_BODY_BYTES = 4096
MOST_AUDIT_LINES = 1_000_000
_STATUS: dict[Code, int] = {"invalid_request": 400, "rejected": 409, "unsupported": 409, "rate_limited": 429}
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Decision(msgspec.Struct, forbid_unknown_fields=True):
    account: Id
    trade_id: Id
    asked_at: UtcTime


class _Halt(msgspec.Struct, forbid_unknown_fields=True):
    account: Id | None = None
    level: HaltLevel = "all"


class WebApp:
    """An ASGI app. `by` is what the audit trail calls its user."""

    def __init__(self, source: Source, access: Access, by: str) -> None:
        self._source = source
        self._access = access
        self._controls = Controls(by)
        self._streams: set[LiveUpdates] = set()
        self._routes = Starlette(
            routes=[
                Route("/", self._page),
                Route("/api/events", self._events, methods=["GET", "OPTIONS"]),
                _json_route("GET", "/api/ask/{question}", self._ask),
                _json_route("GET", "/api/audit", self._audit),
                _json_route("POST", "/api/approve", self._approve),
                _json_route("POST", "/api/reject", self._reject),
                _json_route("POST", "/api/halt", self._halt),
                _json_route("POST", "/api/resume", self._resume),
            ]
        )

    def stop(self) -> None:
        """End the streams, which never end by themselves."""
        for updates in self._streams:
            updates.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({**_HEADERS, "Content-Security-Policy": page("browser").policy})
            await send(message)

        answer = self._access.check(Request(scope)) or self._routes
        await answer(scope, receive, send_with_headers)

    async def _page(self, request: Request) -> Response:
        return HTMLResponse(page("browser").html)

    async def _events(self, request: Request) -> Response:
        if len(self._streams) >= MAX_STREAMS:
            return _refusal(Failure("rate_limited", f"{MAX_STREAMS} pages are open, which is the most. Close one."))
        if request.method == "OPTIONS":  # the page asks why it has lost its stream
            return Response(status_code=204)
        updates = LiveUpdates(self._source, self._controls, request.query_params.get("account") or None)
        return StreamingResponse(
            self._stream(updates), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
        )

    async def _stream(self, updates: LiveUpdates) -> AsyncIterator[bytes]:
        self._streams.add(updates)
        try:
            async with contextlib.aclosing(updates.events()) as events:
                async for name, body in events:
                    yield b"event: %s\ndata: %s\n\n" % (name.encode(), body)  # JSON has no line break
        finally:
            self._streams.remove(updates)

    async def _ask(self, request: Request) -> object:
        deadline = self._source.new_deadline()
        scope = await chosen(self._source, request.query_params.get("account"), deadline)
        return await questions.answer(scope, request.path_params["question"], request.query_params, deadline)

    async def _audit(self, request: Request) -> object:
        offset = arguments.whole("offset", request.query_params.get("offset", 0), 0, MOST_AUDIT_LINES)
        account = request.query_params.get("account") or None
        return await self._controls.audit(account, offset, self._source.new_deadline())

    async def _approve(self, request: Request) -> object:
        order = await _body(request, _Decision)
        await self._controls.approve(order.account, order.trade_id, order.asked_at, self._source.new_deadline())
        return {}

    async def _reject(self, request: Request) -> object:
        order = await _body(request, _Decision)
        await self._controls.reject(order.account, order.trade_id, self._source.new_deadline())
        return {}

    async def _halt(self, request: Request) -> object:
        halt = await _body(request, _Halt)
        await self._controls.halt(halt.account, halt.level, self._source.new_deadline())
        return {}

    async def _resume(self, request: Request) -> object:
        await self._controls.resume((await _body(request, _Halt)).account, self._source.new_deadline())
        return {}


def _json_route(method: str, path: str, handler: Callable[[Request], Awaitable[object]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return Response(wire.encode(await handler(request)), media_type="application/json")
        except Failure as failure:
            return _refusal(failure)

    return Route(path, endpoint, methods=[method])


def _refusal(failure: Failure) -> Response:
    """Never 401, which tells the page that its own link has ended."""
    return Response(wire.encode(failure.reply()), _STATUS.get(failure.code, 503), media_type="application/json")


async def _body(request: Request, kind: type[T]) -> T:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Failure("invalid_request", f"The request is over {MAX_BODY_BYTES:,} bytes.")
    try:
        return wire.decode(body, kind)
    except msgspec.DecodeError as error:
        raise Failure("invalid_request", f"The request cannot be read: {error}.") from None
