"""MCP over Streamable HTTP at `/mcp`. It keeps no session, so any gateway can take any request."""

import asyncio
import contextlib
import hashlib
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Literal

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_gateway.callers import Caller, Context
from mcp_gateway.failures import unexpected_as_failure
from mcp_gateway.grants import Grant
from mcp_gateway.oauth import METADATA_PATH, TRADE, Forbidden, OAuthTokens, missing_scope
from mcp_gateway.server import MAX_REQUEST_BYTES, create_server
from mcp_gateway.tools import TOOLS
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from schemas import wire
from schemas.errors import Failure
from schemas.times import CLOCK_SKEW

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
CALLER_KEY = "foliocast.caller"
"""Where authentication leaves the `Caller` in a request's ASGI scope."""
DIGEST_LENGTH = 6
"""How much of a token's SHA-256 the audit trail shows: enough to tell an operator's tokens apart."""

Authenticate = Callable[[str, Deadline], Awaitable[Grant]]


@contextlib.asynccontextmanager
async def http_app(
    authenticate: Authenticate,
    hosts: Iterable[str],
    *,
    timeout: float,
    version: str,
    stopping: asyncio.Event,
    reloads: Callable[[], int],
    oauth: OAuthTokens | None = None,
) -> AsyncIterator[ASGIApp]:
    """`hosts` may appear in `Host` and `Origin`, besides loopback. One without a port allows every port.

    `reloads` counts how often the settings have been replaced.
    Set `stopping` before the listener waits for open requests: a stream of notifications never ends by itself.
    """
    host_check = _host_check([*LOOPBACK, *hosts])
    server = create_server(_caller_of, version=version, keeps_sessions=False, stopping=stopping)
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )

    def caller_with(grant: Grant, token: str, deadline: Deadline) -> Caller:
        service = grant.scope

        async def find_service(deadline: Deadline) -> AccountOrGroup:
            return service

        async def find_again() -> AccountOrGroup:
            return (await authenticate(token, Deadline.after(timeout))).scope

        return Caller(
            deadline=deadline,
            read_only=service.read_only,
            files=service.files,
            token_may_write=grant.may_write,
            has_database=service.has_database,
            account_kind=service.account_kind,
            find_service=find_service,
            find_again=find_again,
            access_version=lambda: (reloads(), time.time() > grant.expires_at + CLOCK_SKEW),
            member_names=tuple(service.members) if service.is_group else (),
            reached_by=_reached_by(grant, token),
        )

    async def route(request: Request) -> ASGIApp:
        """What answers the request: the MCP server, or a refusal."""
        path = request.scope["path"].rstrip("/")
        if oauth is not None and path.startswith(METADATA_PATH):
            return await _metadata(oauth, Deadline.after(timeout))
        if path != "/mcp":
            return PlainTextResponse("MCP is served at /mcp.", 404)
        wrong_host = await host_check.validate_request(request)
        if wrong_host:
            return PlainTextResponse("This Host or Origin is not in FOLIOCAST_ALLOWED_HOSTS.", wrong_host.status_code)
        token = _bearer_token(request)
        deadline = Deadline.after(timeout)
        try:
            with unexpected_as_failure("Checking the token"):
                grant = await authenticate(token, deadline)
            request.scope[CALLER_KEY] = caller_with(grant, token, deadline)
            if grant.subject is not None and not grant.may_write and request.method == "POST":
                return await _refuse_writing_tools(request, sessions.handle_request)
        except Failure as failure:
            return _refusal(failure, oauth, had_token=bool(token))
        return sessions.handle_request

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.suppress(ClientDisconnect):
            answer = await route(Request(scope, receive))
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


async def _metadata(oauth: OAuthTokens, deadline: Deadline) -> Response:
    """It is public, and a client in a browser reads it from another origin."""
    await oauth.keys.read_once(deadline.halved())
    headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
    return JSONResponse(oauth.metadata(), headers=headers)


class _ToolName(msgspec.Struct):
    name: str


class _ToolCall(msgspec.Struct):
    method: Literal["tools/call"]
    params: _ToolName


async def _refuse_writing_tools(request: Request, server: ASGIApp) -> ASGIApp:
    """Raises `Forbidden` for a call of a tool that changes something. For any other, `server` gets the body.

    The tool would refuse too, but with status 200, and a client asks its user for a scope only after a 403.
    """
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            return PlainTextResponse("The request is too large.", 413)
    with contextlib.suppress(msgspec.DecodeError):
        tool = TOOLS.get(wire.decode(body, _ToolCall).params.name)
        if tool is not None and not tool.read_only:
            raise missing_scope(TRADE)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def with_the_body(scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        await server(scope, receive_again, send)

    return with_the_body


def _reached_by(grant: Grant, token: str) -> str:
    if grant.subject is not None:
        return f"over HTTP as {grant.subject}"
    return f"over HTTP with token {hashlib.sha256(token.encode()).hexdigest()[:DIGEST_LENGTH]}"


def _bearer_token(request: Request) -> str:
    """Empty if the request has none."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _caller_of(context: Context) -> Caller:
    assert context.request
    caller: Caller = context.request.scope[CALLER_KEY]
    return caller


def _refusal(failure: Failure, oauth: OAuthTokens | None, *, had_token: bool) -> Response:
    reply = failure.reply()
    if oauth is not None and isinstance(failure, Forbidden):
        status = 403
        headers = {"WWW-Authenticate": oauth.challenge("insufficient_scope")} if failure.lacks_scope else {}
    elif failure.code == "unauthorized":
        status = 401
        error = "invalid_token" if had_token else None
        headers = {"WWW-Authenticate": "Bearer" if oauth is None else oauth.challenge(error)}
    else:
        status = 429 if failure.code == "rate_limited" else 503
        headers = {"Retry-After": str(reply.error.retry_after_s or 1)}
    return Response(wire.encode(reply), status, headers, "application/json")
