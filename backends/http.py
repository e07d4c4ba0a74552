"""The HTTP connections that all of a process's accounts share."""

from typing import Any, NamedTuple

import httpx
from httpx_aiohttp import AiohttpTransport

from backends.network import httpx_proxy, tls_context


class DateHeader(NamedTuple):
    """A reply's Date header, or "" if it had none, and our own time when it came."""

    text: str
    received_at: float


class HttpPool:
    """The connections of one process. They keep no cookies, follow no redirects and leave deadlines to the caller.

    Requests go straight to httpx's transports, because its client costs too much. With cookies off, `AsyncClient` added
    about 20% to the CPU time of a worker's whole rebuild of 20 positions, and about 15% when it only sent requests that
    were built without it. Use the client if that share falls to a tenth.
    """

    def __init__(self) -> None:
        # Each by the URL of its proxy, or None for the one that connects directly.
        self._reading: dict[str | None, httpx.AsyncBaseTransport] = {}
        self._trading: dict[str | None, httpx.AsyncBaseTransport] = {}
        self.dates: dict[str, DateHeader] = {}
        """The latest from each origin. `foliocast doctor` compares clocks by them."""

    def reading(self, proxy: str | None) -> httpx.AsyncBaseTransport:
        """The transport for GETs."""
        if proxy not in self._reading:
            # There is no cap on connections, because an account that hangs would use them all up and stall the others.
            limits = httpx.Limits(max_connections=None, keepalive_expiry=30)
            self._reading[proxy] = AiohttpTransport(verify=tls_context(), limits=limits, proxy=httpx_proxy(proxy))
        return self._reading[proxy]

    def trading(self, proxy: str | None) -> httpx.AsyncBaseTransport:
        """The transport for requests that change an account, which must be sent at most once."""
        # This is not aiohttp, which resends a DELETE whose connection dropped and reports that as a failure to connect.
        # No connection is kept, because one that the server had just closed would make an unsent trade look unknown.
        if proxy not in self._trading:
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
            transport = httpx.AsyncHTTPTransport(verify=tls_context(), limits=limits, proxy=httpx_proxy(proxy))
            self._trading[proxy] = transport
        return self._trading[proxy]

    async def close(self) -> None:
        for transport in [*self._reading.values(), *self._trading.values()]:
            await transport.aclose()


class SendWatch:
    """Notes whether a request on the trading transport has begun to leave. Give it `trace` as that extension."""

    def __init__(self) -> None:
        self.began = False

    async def trace(self, event: str, details: dict[str, Any]) -> None:
        # A CONNECT only asks a proxy for a tunnel, and holds nothing of the request.
        if event.endswith(".send_request_headers.started") and details["request"].method != b"CONNECT":
            self.began = True
