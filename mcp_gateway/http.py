"""MCP over Streamable HTTP at `/mcp`. It keeps no session, so any gateway can take any request."""

import asyncio
import contextlib
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_gateway.callers import Caller, Context
from mcp_gateway.failures import unexpected_as_failure
from mcp_gateway.server import MAX_REQUEST_BYTES, create_server
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from schemas import wire
from schemas.errors import Failure

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
CALLER_KEY = "foliocast.caller"
"""Where authentication leaves the `Caller` in a request's ASGI scope."""
DIGEST_LENGTH = 6
"""How much of a token's SHA-256 the audit trail shows: enough to tell an operator's tokens apart."""

Authenticate = Callable[[str, Deadline], Awaitable[AccountOrGroup]]


@contextlib.asynccontextmanager
async def http_app(
    authenticate: Authenticate, hosts: Iterable[str], *, timeout: float, version: str, stopping: asyncio.Event
) -> AsyncIterator[ASGIApp]:
    """`hosts` may appear in `Host` and `Origin`, besides loopback. One without a port allows every port.

    Set `stopping` before the listener waits for open requests: a stream of notifications never ends by itself.
    """
    host_check = _host_check([*LOOPBACK, *hosts])
    server = create_server(_caller_of, version=version, keeps_sessions=False, stopping=stopping)
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )

    async def authenticated_caller(token: str) -> Caller:
        deadline = Deadline.after(timeout)
        service = await authenticate(token, deadline)

        async def find_service(deadline: Deadline) -> AccountOrGroup:
            return service

        async def find_again() -> AccountOrGroup:
            return await authenticate(token, Deadline.after(timeout))

        return Caller(
            deadline=deadline,
            read_only=service.read_only,
            has_database=service.has_database,
            account_kind=service.account_kind,
            find_service=find_service,
            find_again=find_again,
            member_names=tuple(service.members) if service.is_group else (),
            reached_by=f"over HTTP with token {hashlib.sha256(token.encode()).hexdigest()[:DIGEST_LENGTH]}",
        )

    async def route(request: Request) -> ASGIApp:
        """What answers the request: the MCP server, or a refusal."""
        if request.scope["path"].rstrip("/") != "/mcp":
            return PlainTextResponse("MCP is served at /mcp.", 404)
        wrong_host = await host_check.validate_request(request)
        if wrong_host:
            return PlainTextResponse("This Host or Origin is not in FOLIOCAST_ALLOWED_HOSTS.", wrong_host.status_code)
        try:
            with unexpected_as_failure("Checking the token"):
                request.scope[CALLER_KEY] = await authenticated_caller(_bearer_token(request))
        except Failure as failure:
            return _refusal(failure)
        return sessions.handle_request

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        answer = await route(Request(scope))
        await answer(scope, receive, send)

    async with sessions.run():
        yield app


def _host_check(hosts: Iterable[str]) -> TransportSecurityMiddleware:
    allowed = []
    for host in hosts:
        allowed.append(host)
        if not re.search(r":\d+$", host):
            allowed.append(f"{host}:*")
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in allowed]
    return TransportSecurityMiddleware(TransportSecuritySettings(allowed_hosts=allowed, allowed_origins=origins))


def _bearer_token(request: Request) -> str:
    """Empty if the request has none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _caller_of(context: Context) -> Caller:
    assert context.request
    caller: Caller = context.request.scope[CALLER_KEY]
    return caller


def _refusal(failure: Failure) -> Response:
    reply = failure.reply()
    if failure.code == "unauthorized":
        status = 401
        headers = {"WWW-Authenticate": "Bearer"}
    else:
        status = 429 if failure.code == "rate_limited" else 503
        headers = {"Retry-After": str(reply.error.retry_after_s or 1)}
    return Response(wire.encode(reply), status, headers, "application/json")
