"""The HTTP connections that all of a process's accounts share."""

import ssl
from functools import cached_property
from typing import NamedTuple

import httpx
from httpx_aiohttp import AiohttpTransport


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
        self._transports: list[httpx.AsyncBaseTransport] = []
        self.dates: dict[str, DateHeader] = {}
        """The latest from each origin. `foliocast doctor` compares clocks by them."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    @cached_property
    def reading(self) -> httpx.AsyncBaseTransport:
        """The transport for GETs."""
        # There is no cap on connections, because an account that hangs would use them all up and stall the others.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=30)
        transport = AiohttpTransport(verify=self._tls, limits=limits)
        self._transports.append(transport)
        return transport

    @cached_property
    def trading(self) -> httpx.AsyncBaseTransport:
        """The transport for requests that change an account, which must be sent at most once."""
        # This is not aiohttp, which resends a DELETE whose connection dropped and reports that as a failure to connect.
        # No connection is kept, because one that the server had just closed would make an unsent trade look unknown.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        transport = httpx.AsyncHTTPTransport(verify=self._tls, limits=limits)
        self._transports.append(transport)
        return transport

    async def close(self) -> None:
        for transport in self._transports:
            await transport.aclose()
