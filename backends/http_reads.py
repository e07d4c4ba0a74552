"""GET requests, on connections that are kept.

They are most of a worker's CPU time, so they use aiohttp, which takes a fraction of what httpx does.
"""

from collections.abc import Mapping
from functools import lru_cache

import aiohttp
from aiohttp.http_exceptions import ContentEncodingError
from yarl import URL

from backends import network
from backends.http_response import UNDECODABLE, Response, read_response

KEEP_IDLE_SECONDS = 30


class ReadTransport:
    """A GET whose connection drops is sent once more."""

    def __init__(self, proxy: str | None) -> None:
        self._proxy = None if proxy is None else URL(proxy).with_user(None)  # aiohttp's errors repeat this URL
        self._proxy_headers = network.proxy_headers(proxy)
        # There is no cap on connections, because an account that hangs would use them all up and stall the others.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_IDLE_SECONDS)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            skip_auto_headers=["Accept"],
        )

    async def get(self, address: str, headers: Mapping[str, str]) -> Response:
        url = _parse_url(address)
        is_tunnelled = url.scheme == "https"
        if self._proxy_headers and not is_tunnelled:  # aiohttp sends `proxy_headers` only when it asks for a tunnel
            headers = {**headers, **self._proxy_headers}
        uses_tls = url.scheme == "https" or (self._proxy is not None and self._proxy.scheme == "https")
        try:
            async with self._session.get(
                url,
                headers=headers,
                allow_redirects=False,
                ssl=network.tls_context() if uses_tls else True,
                proxy=self._proxy,
                proxy_headers=self._proxy_headers,
            ) as response:
                return await read_response(response.status, response.headers, response.content.iter_any())
        except aiohttp.ClientError as error:
            if _is_about_compression(error):
                return Response(0, {}, problem=UNDECODABLE)
            raise

    async def close(self) -> None:
        await self._session.close()


@lru_cache(maxsize=256)  # every rebuild asks for the same few
def _parse_url(address: str) -> URL:
    """yarl would undo escapes such as `%3B`, which a server may then take for syntax. So they are hidden from it."""
    normalized = str(URL(address.replace("%", "%25")))
    return URL(normalized.replace("%25", "%"), encoded=True)


def _is_about_compression(error: BaseException | None) -> bool:
    if error is None:
        return False
    return isinstance(error, ContentEncodingError) or _is_about_compression(error.__cause__)
