"""The HTTP connections that all of a process's accounts share."""

from typing import TYPE_CHECKING, NamedTuple

from backends import network
from runtime.imports import import_in_thread

if TYPE_CHECKING:
    from backends.http_reads import ReadTransport
    from backends.http_trades import TradeTransport


class DateHeader(NamedTuple):
    """A reply's Date header, or "" if it had none, and our own time when it came."""

    text: str
    received_at: float


class HttpPool:
    """The connections of one process. They keep no cookies, follow no redirects and leave deadlines to the caller.

    Each transport's library is loaded at its first request, because most processes never need one of the two.
    """

    def __init__(self) -> None:
        # Each by the URL of its proxy, or None for the one that connects directly.
        self._reading: dict[str | None, ReadTransport] = {}
        self._trading: dict[str | None, TradeTransport] = {}
        self._proxies: dict[str, str | None] = {}
        self.dates: dict[str, DateHeader] = {}
        """The latest from each origin. `foliocast doctor` compares clocks by them."""

    def proxy_for(self, origin: str) -> str | None:
        """Looked up once, since that reads the whole environment, which can hold a token for each account."""
        if origin not in self._proxies:
            self._proxies[origin] = network.proxy_for(origin)
        return self._proxies[origin]

    async def reading(self, proxy: str | None) -> "ReadTransport":
        if proxy not in self._reading:
            await import_in_thread("backends.http_reads")
            from backends.http_reads import ReadTransport

            if proxy not in self._reading:  # another request may have been waiting for the import too
                self._reading[proxy] = ReadTransport(proxy)
        return self._reading[proxy]

    async def trading(self, proxy: str | None) -> "TradeTransport":
        if proxy not in self._trading:
            await import_in_thread("backends.http_trades")
            from backends.http_trades import TradeTransport

            if proxy not in self._trading:
                self._trading[proxy] = TradeTransport(proxy)
        return self._trading[proxy]

    async def close(self) -> None:
        for reading in self._reading.values():
            await reading.close()
        for trading in self._trading.values():
            await trading.close()
