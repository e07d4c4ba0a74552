"""MCP over Streamable HTTP at `/mcp`. It keeps no session, so any gateway can take any request."""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_gateway.desk import Desk
from mcp_gateway.server import MAX_REQUEST_BYTES, create_server
from mcp_gateway.visits import ByToken, Visit
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas import wire
from schemas.errors import Failure
from schemas.times import Clock

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@contextlib.asynccontextmanager
async def http_app(
    authenticate: Callable[[str, Deadline], Awaitable[Desk]],
    hosts: Iterable[str],
    policy: ServiceOptions,
    clock: Clock,
    *,
    version: str,
) -> AsyncIterator[ASGIApp]:
    """`hosts` may appear in `Host` and `Origin`, besides loopback. One without a port allows every port."""
    allowed = [
        form for host in (*LOOPBACK, *hosts) for form in ([host] if re.search(r":\d+$", host) else [host, f"{host}:*"])
    ]
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in allowed]
    guard = TransportSecurityMiddleware(TransportSecuritySettings(allowed_hosts=allowed, allowed_origins=origins))
    server = create_server(ByToken(), version=version, keeps_sessions=False)
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )

    async def admit(request: Request) -> ASGIApp:
        if request.scope["path"].rstrip("/") != "/mcp":
            return PlainTextResponse("MCP is served at /mcp.", 404)
        if refusal := await guard.validate_request(request):
            return PlainTextResponse("This Host or Origin is not in FOLIOCAST_ALLOWED_HOSTS.", refusal.status_code)
        call = Deadline.starting(clock(), policy.timeout)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        try:
            request.scope[ByToken.KEY] = Visit(
                await authenticate(token.strip() if scheme.lower() == "bearer" else "", call), call
            )
        except Failure as failure:
            return _refusal(failure)
        return manager.handle_request

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (await admit(Request(scope)))(scope, receive, send)

    async with manager.run():
        yield app


def _refusal(failure: Failure) -> Response:
    reply, status = failure.reply(), {"unauthorized": 401, "rate_limited": 429}.get(failure.code, 503)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {"Retry-After": str(reply.error.retry_after_s or 1)}
    return Response(wire.encode(reply), status, headers, "application/json")
