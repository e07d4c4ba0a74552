"""Requests to a backend's HTTP API, and what each kind of reply means."""

import asyncio
import copy
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from backends import network
from backends.http import DateHeader, HttpPool
from backends.http_response import Response
from backends.throttle import Throttle
from schemas import wire
from schemas.errors import Code, Failure, printable
from schemas.times import Clock

T = TypeVar("T")
Query = Mapping[str, str | int]

COMMON_HEADERS = {"User-Agent": network.USER_AGENT, "Accept-Encoding": "gzip"}


class Reply(NamedTuple):
    """An HTTP response that has been read to its end."""

    route: str
    """The request's method and path, as errors name it."""
    status: int
    body: bytes
    challenge: str = ""
    """The WWW-Authenticate header."""
    location: str = ""
    """The Location header."""

    @property
    def blocked_on_the_way(self) -> bool:
        """Whether a proxy or a firewall refused the request, which says nothing about the credentials.

        An API refuses in JSON or in plain words, or asks for a bearer token. What stands before it sends a web page.
        """
        if self.status == 407:
            return True
        is_page = self.body.lstrip().startswith(b"<")
        return self.status in (401, 403) and is_page and not self.challenge.lower().startswith("bearer")


class ApiClient:
    """One account's calls to one host.

    Whatever goes wrong is raised as a `Failure` that repeats none of `secrets`. After a 429 nothing is sent until the
    host allows it again.

    `user_input` says that a request holds the user's own arguments, such as a symbol. A 4xx then means that those are
    wrong (`rejected`). Otherwise it means that the host is not the API that we expect (`bad_backend_reply`),
    except for a 409, with which the right host says no.
    """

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
        refuses_with_a_page: bool = False,
    ) -> None:
        """`name` is the host's name in errors, and `advice` says what to do when it refuses the credentials.

        With `limit`, a request is refused here if that many were sent in the last minute. `refuses_with_a_page` says
        that the host itself answers wrong credentials with a 401 and a web page, so that no proxy is blamed for it.
        """
        self._pool = pool
        self._origin = origin.rstrip("/")
        self._name = name
        self._advice = advice
        self._refuses_with_a_page = refuses_with_a_page
        self._clock = clock
        self._throttle = Throttle(name, clock, limit=limit)
        self.secrets = tuple(secrets)
        self.account_keys: set[str] = set()
        """What stands for an account in a path. No error shows them."""

    def with_own_throttle(self) -> Self:
        """A client of the same host, which this one's 429s do not hold back, nor the reverse. It has no `limit`."""
        other = copy.copy(self)
        other._throttle = Throttle(self._name, self._clock, limit=None)
        return other

    @property
    def _proxy(self) -> str | None:
        return self._pool.proxy_for(self._origin)

    async def get(
        self,
        path: str,
        kind: type[T],
        headers: Mapping[str, str],
        query: Query | None = None,
        *,
        user_input: bool = False,
    ) -> T:
        """Send a GET, and decode its reply as `kind`."""
        reply = await self.get_reply(path, headers, query)
        return self.decode(reply, kind, user_input=user_input)

    async def get_reply(self, path: str, headers: Mapping[str, str], query: Query | None = None) -> Reply:
        """Send a GET, and return its reply whatever the status."""
        url = self._origin + path
        if query:
            url += "?" + urlencode(query, quote_via=quote, safe=",")
        try:
            transport = await self._pool.reading(self._proxy)
            self._throttle.admit()
            response = await transport.get(url, {**COMMON_HEADERS, **headers})
        except Failure:
            raise
        except Exception as error:
            raise self._unreachable(error) from None
        return self._reply(response, "GET", path)

    def decode(self, reply: Reply, kind: type[T], *, user_input: bool = False) -> T:
        """The body of a 200, as `kind`. Any other reply raises `Failure`."""
        if reply.status != 200:
            raise self._status_failure(reply, user_input=user_input)
        try:
            return wire.decode(reply.body, kind)
        except msgspec.DecodeError as error:
            raise self.bad_reply(reply.route, str(error)) from None

    async def send_once(
        self, method: str, path: str, headers: Mapping[str, str], *, body: object, timeout: float
    ) -> Reply:
        """Send a request that changes the account, and return its reply whatever the status.

        If it fails but may have taken effect, that is `outcome_unknown`.
        """
        headers = {**COMMON_HEADERS, **headers}
        content = None
        if body:
            content = wire.encode(body)
            headers = {**headers, "Content-Type": "application/json"}
        has_left = asyncio.Event()
        try:
            async with asyncio.timeout(timeout):
                transport = await self._pool.trading(self._proxy)
                self._throttle.admit()
                # Connecting has a shorter time-out, so that a request which is sent has time left for its answer.
                response = await transport.send(
                    method, self._origin + path, headers, content, connect_timeout=timeout / 2, on_leaving=has_left.set
                )
        except Failure:
            raise
        except Exception as error:
            if not has_left.is_set():
                raise self._unreachable(error, "Nothing was sent. ") from None
            if isinstance(error, TimeoutError):
                raise Failure("outcome_unknown", f"{self._name} did not answer within {timeout:.1f} s.") from None
            raise Failure("outcome_unknown", f"{self._name} dropped the connection before it answered.") from None
        return self._reply(response, method, path)

    def decode_outcome(self, reply: Reply, read: Callable[[bytes], T]) -> T:
        """What `read` makes of a success from `send_once`. Any other reply raises, as in `check_outcome`.

        `read` raises `msgspec.DecodeError` for a body that it cannot use.
        """
        self.check_outcome(reply)
        try:
            return read(reply.body)
        except msgspec.DecodeError as error:
            raise Failure("outcome_unknown", str(self.bad_reply(reply.route, str(error)))) from None

    def check_outcome(self, reply: Reply, *, user_input: bool = True) -> None:
        """Raises `Failure` unless a reply of `send_once` is a success. Only a 4xx shows that nothing changed."""
        if 400 <= reply.status < 500:
            raise self._status_failure(reply, user_input=user_input)
        if not 200 <= reply.status < 300:
            raise Failure("outcome_unknown", f"{self._name} answered {reply.route} with status {reply.status}.")

    def bad_reply(self, route: str, cause: str) -> Failure:
        route = self._without_account_keys(route)
        return Failure("bad_backend_reply", f"{self._name}'s reply to {route} is not usable: {self.redact(cause)}.")

    def redact(self, text: str, limit: int = 300) -> str:
        """Make a backend's words safe to show: they may echo a credential or hold control characters."""
        for secret in self.secrets:
            if secret:
                text = text.replace(secret, "[secret]")
        return printable(self._without_account_keys(text), limit)

    def _without_account_keys(self, text: str) -> str:
        for key in self.account_keys:
            text = text.replace(key, "[account]")
        return text

    def _reply(self, response: Response, method: str, path: str) -> Reply:
        """Also notes what the headers say of the host's clock and its rate limit."""
        headers = response.headers
        self._pool.dates[self._origin] = DateHeader(headers.get("date", ""), self._clock())
        if response.status == 429:
            self._throttle.block(headers)
        route = self._without_account_keys(f"{method} {path}")
        if response.problem:
            code: Code = "bad_backend_reply" if method == "GET" else "outcome_unknown"
            raise Failure(code, f"{self._name}'s reply to {route} {response.problem}.")
        challenge = headers.get("www-authenticate", "")
        return Reply(route, response.status, response.body, challenge, headers.get("location", ""))

    def _status_failure(self, reply: Reply, *, user_input: bool) -> Failure:
        """What a status other than 200 means."""
        is_own_page = reply.status == 401 and self._refuses_with_a_page
        if reply.blocked_on_the_way and not is_own_page:
            return self._blocked_failure(reply)
        if reply.status in (401, 403):
            return Failure("unauthorized", f"{self._name} refused the credentials ({reply.status}). {self._advice}")
        if reply.status == 429:
            return self._throttle.blocked_failure()
        detail = self.redact(_error_detail(reply.body), limit=500)
        if user_input and 400 <= reply.status < 500:
            return Failure("rejected", detail or f"{self._name} refused {reply.route} with status {reply.status}.")
        message = f"{self._name} answered {reply.route} with status {reply.status}"
        if detail:
            message += f" ({detail})"
        if reply.status >= 500:
            return Failure("backend_unavailable", f"{message}. Try again shortly.")
        if reply.status == 409:  # the route is right, and the account is in a state that the detail explains
            return Failure("rejected", detail or f"{message}.")
        return Failure("bad_backend_reply", f"{message}. Check its address and routes.")

    def _blocked_failure(self, reply: Reply) -> Failure:
        where = self._origin + network.through(self._proxy)
        message = (
            f"A proxy or a firewall seems to have refused {reply.route} to {where} with status {reply.status}: "
            "the reply is not the API's. Check that this machine may reach that address."
        )
        if reply.status == 401:
            message += " Some hosts also answer an unknown key that way."
        return Failure("backend_unavailable", message)

    def _unreachable(self, error: Exception, note: str = "") -> Failure:
        cause = self.redact(_root_cause(error))
        where = self._origin + network.through(self._proxy)
        return Failure(
            "backend_unavailable",
            f"{self._name} cannot be reached at {where} ({cause}). {note}Check that it is up, then try again.",
        )


def path_segment(name: str, text: str) -> str:
    """`text`, escaped as one segment of a path. `name` is what the error calls it if it cannot be one."""
    # Escaping is not enough for these: servers and proxies unescape a path before they route it.
    if "/" in text or "\\" in text or not text.strip("."):
        raise Failure("invalid_request", f"`{name}` cannot hold a slash or be only dots: {printable(text, 60)!r}.")
    return quote(text, safe="")


def _error_detail(body: bytes) -> str:
    """The explanation in an error reply, or "" if it has none."""
    try:
        fields = wire.decode(body, dict[str, Any])
    except msgspec.DecodeError:
        return ""
    return str(fields.get("detail") or fields.get("message") or "")


def _root_cause(error: BaseException) -> str:
    """The first error of a chain in words, such as "Connection refused". The libraries' wrappers say less."""
    if isinstance(error, TimeoutError):  # what it wraps is only the cancel that ended the wait
        return "timed out"
    wrapped = error.__cause__ or error.__context__
    if wrapped is not None:
        return _root_cause(wrapped)
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
