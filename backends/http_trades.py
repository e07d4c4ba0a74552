"""Requests that change an account, which must be sent at most once.

They use httpx, because aiohttp resends a DELETE whose connection dropped, and reports that as a failure to connect.
"""

from collections.abc import Callable, Mapping
from typing import Any

import httpx

from backends import network
from backends.http_response import UNDECODABLE, Response, read_response


class TradeTransport:
    """It keeps no connection, because one that the server had just closed would make an unsent trade look unknown."""

    def __init__(self, proxy: str | None) -> None:
        self._transport = httpx.AsyncHTTPTransport(
            verify=network.tls_context(),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            proxy=None if proxy is None else httpx.Proxy(proxy, ssl_context=network.proxy_tls_context(proxy)),
        )

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes | None,
        *,
        connect_timeout: float,
        on_leaving: Callable[[], None],
    ) -> Response:
        """`on_leaving` is called just before the request's first byte is sent."""

        async def trace(event: str, details: dict[str, Any]) -> None:
            # A CONNECT only asks a proxy for a tunnel, and holds nothing of the request.
            if event.endswith(".send_request_headers.started") and details["request"].method != b"CONNECT":
                on_leaving()

        extensions = {"timeout": {"connect": connect_timeout}, "trace": trace}
        request = httpx.Request(method, url, headers=headers, content=content, extensions=extensions)
        response = await self._transport.handle_async_request(request)
        try:
            return await read_response(response.status_code, response.headers, response.aiter_bytes())
        except httpx.DecodingError:
            return Response(response.status_code, response.headers, problem=UNDECODABLE)
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._transport.aclose()
