"""HTTP for the adapters: shared connections, and what each kind of reply means."""

import asyncio
import hmac
import math
import os
import ssl
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx
import msgspec
from httpx_aiohttp import AiohttpTransport

from schemas import wire
from schemas.errors import Code, Failure, printable
from schemas.times import Clock

T = TypeVar("T")
Query = Mapping[str, str | int]

MAX_REPLY_BYTES = 32 * 2**20
MAX_RETRY_AFTER = 3600.0
DEFAULT_RETRY_AFTER = 5.0


class HttpPool:
    """The connections of one process.

    Requests go straight to httpx's transports. Its client would add a cookie jar that all accounts share, and work
    that no request needs. Callers set the deadlines.
    """

    def __init__(self) -> None:
        self._transports: list[httpx.AsyncBaseTransport] = []
        self.dates: dict[str, tuple[str, float]] = {}
        """Each host's last Date header and when it came, by which `doctor` compares clocks."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @cached_property
    def reading(self) -> httpx.AsyncBaseTransport:
        # No cap on connections: an account that hangs would use it up for the others.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=30)
        return self._kept(AiohttpTransport(verify=self._tls, limits=limits))

    @cached_property
    def trading(self) -> httpx.AsyncBaseTransport:
        # Not aiohttp: it resends a DELETE whose connection dropped, and reports the drop as a failure to connect.
        # No keep-alive: a connection that the server had just closed would make an unsent trade look unknown.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        return self._kept(httpx.AsyncHTTPTransport(verify=self._tls, limits=limits))

    def _kept(self, transport: httpx.AsyncBaseTransport) -> httpx.AsyncBaseTransport:
        self._transports.append(transport)
        return transport

    async def close(self) -> None:
        for transport in self._transports:
            await transport.aclose()


@dataclass(frozen=True, slots=True)
class Reply:
    route: str
    status: int
    headers: httpx.Headers
    body: bytes


class ApiClient:
    """One account's calls to one host. After a 429 it sends nothing until the host allows it again."""

    def __init__(
        self,
        pool: HttpPool,
        origin: str,
        *,
        name: str,
        advice: str,
        secrets: Iterable[str] = (),
        clock: Clock = time.time,
        limit: int | None = None,
    ) -> None:
        """`name` is the host's name in errors, and `advice` says what to do when it refuses the credentials.

        With `limit`, a request is refused here if that many were sent in the last minute.
        """
        self._pool, self._origin, self._name, self._advice, self._clock = pool, origin.rstrip("/"), name, advice, clock
        self.secrets = tuple(secrets)
        self._blocked_until = 0.0
        self._sent_at: deque[float] = deque(maxlen=limit or 0)

    async def get(self, path: str, kind: type[T], headers: Mapping[str, str], query: Query | None = None) -> T:
        return self.read(await self.ask(path, headers, query), kind)

    async def look_up(self, path: str, kind: type[T], headers: Mapping[str, str], query: Query | None = None) -> T:
        """A GET that holds the caller's own arguments, so that a 4xx is `rejected`."""
        return self.read(await self.ask(path, headers, query), kind, asked=True)

    async def ask(self, path: str, headers: Mapping[str, str], query: Query | None = None) -> Reply:
        """A GET, whatever status it gets."""
        target = f"{path}?{urlencode(query, quote_via=quote, safe=',')}" if query else path
        request = httpx.Request("GET", _url(self._origin + target), headers=headers)
        try:
            return await self._exchange(self._pool.reading, request, f"GET {path}")
        except Failure:
            raise
        except Exception as error:  # the transport lets some of aiohttp's own errors through
            raise self._unreachable(error) from None

    def read(self, reply: Reply, kind: type[T], *, asked: bool = False) -> T:
        if reply.status != 200:
            raise self.failure(reply, asked=asked)
        try:
            return wire.decode(reply.body, kind)
        except msgspec.DecodeError as error:
            raise self.bad_reply(reply.route, str(error)) from None

    async def send_once(
        self, method: str, path: str, kind: type[T], headers: Mapping[str, str], *, body: object, timeout: float
    ) -> T:
        """A request that changes the account."""
        request = httpx.Request(
            method,
            self._origin + path,
            headers={**headers, "Content-Type": "application/json"} if body else headers,
            content=wire.encode(body) if body else None,
            extensions={"timeout": {"connect": timeout / 2}},
        )
        try:
            async with asyncio.timeout(timeout):
                reply = await self._exchange(self._pool.trading, request, f"{method} {path}")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._unreachable(error, "Nothing was sent. ") from None
        except TimeoutError:
            raise Failure("outcome_unknown", f"{self._name} did not answer within {timeout:.1f} s.") from None
        except Failure:
            raise
        except Exception:  # whatever went wrong, it was after the connection was made
            raise Failure("outcome_unknown", f"{self._name} dropped the connection before it answered.") from None
        if 400 <= reply.status < 500:
            raise self.failure(reply, asked=True)
        if not 200 <= reply.status < 300:
            raise Failure("outcome_unknown", f"{self._name} answered {reply.route} with status {reply.status}.")
        try:
            return wire.decode(reply.body, kind)
        except msgspec.DecodeError as error:
            raise Failure("outcome_unknown", str(self.bad_reply(reply.route, str(error)))) from None

    def failure(self, reply: Reply, *, asked: bool = False) -> Failure:
        """What a status other than 200 means. With `asked`, the request held the caller's own arguments."""
        if reply.status in (401, 403):
            return Failure("unauthorized", f"{self._name} refused the credentials ({reply.status}). {self._advice}")
        if reply.status == 429:
            return self._rate_limited()
        detail = self.quoted(_detail(reply.body))
        if reply.status == 409 or (asked and 400 <= reply.status < 500):
            return Failure("rejected", detail or f"{self._name} refused {reply.route} with status {reply.status}.")
        said = f"{self._name} answered {reply.route} with status {reply.status}" + (f" ({detail})" if detail else "")
        if reply.status >= 500:
            return Failure("backend_unavailable", f"{said}. Try again shortly.")
        return Failure("bad_backend_reply", f"{said}. Check its address and routes.")

    def bad_reply(self, route: str, cause: str) -> Failure:
        return Failure("bad_backend_reply", f"{self._name}'s reply to {route} is not usable: {self.quoted(cause)}.")

    def quoted(self, text: str) -> str:
        """A backend's words, which may echo a credential or hold control characters."""
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "[secret]")
        return printable(text)

    async def _exchange(self, transport: httpx.AsyncBaseTransport, request: httpx.Request, route: str) -> Reply:
        self._take_turn()
        response = await transport.handle_async_request(request)
        try:
            self._pool.dates[self._origin] = response.headers.get("date", ""), self._clock()
            if response.status_code == 429:
                now = self._clock()
                self._blocked_until = max(self._blocked_until, now + retry_after(response.headers, now))
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    code: Code = "bad_backend_reply" if request.method == "GET" else "outcome_unknown"
                    raise Failure(code, f"{self._name}'s reply to {route} is over {MAX_REPLY_BYTES >> 20} MiB.")
        finally:
            await response.aclose()
        return Reply(route, response.status_code, response.headers, bytes(body))

    def _take_turn(self) -> None:
        now = self._clock()
        if now < self._blocked_until:
            raise self._rate_limited()
        if self._sent_at and len(self._sent_at) == self._sent_at.maxlen and 0 <= now - self._sent_at[0] < 60:
            message = f"The requests that {self._name} allows in a minute are spent. Wait, then try again."
            raise Failure("rate_limited", message, self._sent_at[0] + 60 - now)
        self._sent_at.append(now)

    def _rate_limited(self) -> Failure:
        message = f"{self._name} is limiting this account's requests. Wait, then try again."
        return Failure("rate_limited", message, max(0, self._blocked_until - self._clock()))

    def _unreachable(self, error: Exception, note: str = "") -> Failure:
        root: BaseException = error
        while deeper := root.__cause__ or root.__context__:
            root = deeper
        from_system = isinstance(root, ConnectionError) and root.errno
        cause = self.quoted(os.strerror(from_system) if from_system else str(root) or type(root).__name__)
        return Failure(
            "backend_unavailable",
            f"{self._name} cannot be reached at {self._origin} ({cause}). {note}Check that it is up, then try again.",
        )


_url = lru_cache(maxsize=256)(httpx.URL)


def retry_after(headers: httpx.Headers, now: float) -> float:
    """Seconds to wait after a 429: from `Retry-After` (seconds or a date), else `X-RateLimit-Reset` (epoch)."""
    try:
        if (text := headers.get("retry-after")) is None:
            wait = float(headers["x-ratelimit-reset"]) - now
        else:
            wait = parsedate_to_datetime(text).timestamp() - now if ":" in text else float(text)
    except (KeyError, ValueError):
        return DEFAULT_RETRY_AFTER
    return min(max(wait, 0), MAX_RETRY_AFTER) if math.isfinite(wait) else DEFAULT_RETRY_AFTER


def segment(name: str, text: str) -> str:
    """`text` as one segment of a path."""
    # Escaping is not enough for these: servers and proxies unescape a path before they route it.
    if "/" in text or "\\" in text or not text.strip("."):
        raise Failure("invalid_request", f"`{name}` cannot hold a slash or be only dots: {printable(text, 60)!r}.")
    return quote(text, safe="")


def fingerprint(secret: str, *context: str) -> str:
    return hmac.new(secret.encode(), "\n".join(["foliocast", *context]).encode(), "sha256").hexdigest()[:32]


def _detail(body: bytes) -> str:
    try:
        fields = wire.decode(body, dict[str, Any])
    except msgspec.DecodeError:
        return ""
    return str(fields.get("detail") or fields.get("message") or "")
