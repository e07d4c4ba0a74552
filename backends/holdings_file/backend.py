"""A positions export behind the `Backend` protocol."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Sequence
from dataclasses import astuple
from decimal import Decimal
from pathlib import Path

from backends.brokerage.pulse import DerivedPulse
from backends.fingerprint import fingerprint
from backends.holdings_file.age import FileAge
from backends.holdings_file.export import Export, NamedAccount
from backends.holdings_file.quoting import BrokerPrices, broker_prices
from backends.holdings_file.shared_prices import SharedPrices
from backends.holdings_file.source import HoldingsSource
from backends.holdings_file.valuation import account_replies
from backends.holdings_file.watching import WatchedExport
from backends.protocol import PastPrices, ServerInfo, StreamUpdate
from runtime.clocks import Clocks
from schemas.errors import Code, Failure
from schemas.market import Chain, ChainRequest, Pulse, Quote
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.times import Clock, UtcTime

MOST_COVERED = 20
"""The most of a file's accounts that a snapshot's origin names. Each one makes every snapshot longer."""


class FileBackend:
    """The account that a file describes. It cannot trade. It is a `Backend`, a `StreamingBackend` and `PastPrices`."""

    cost = 1
    forwards_token = False

    def __init__(self, source: HoldingsSource, prices: SharedPrices | None, clock: Clock) -> None:
        """`prices` are those of the source's `price_login`, if it has one."""
        self._source = source
        self._prices = prices
        self._clock = clock
        self._file = WatchedExport(source.path, source.part, Clocks(clock))
        self._market = DerivedPulse(prices.feed, clock) if prices else None
        # A link is not resolved, because pointing it at a newer export must leave the account the same.
        url = Path(os.path.normpath(source.path)).as_uri()
        # Each source of prices has a history and alerts of its own, since a change of source is no move of the market.
        backend_id = ascii((url, source.part, prices.feed.name if prices else None))
        login = astuple(source.price_login) if source.price_login else None
        self.server = ServerInfo(url, backend_id=backend_id)
        self.fingerprint = fingerprint(ascii(login), backend_id, ascii(source.account_id))
        self.stream_key = f"file {fingerprint(backend_id)}"

    async def identify(self) -> str:
        return self._source.account_id

    async def holdings(self) -> AccountReplies:
        export = await self._file.read()
        quoted = await self._broker_prices(export)
        self.server = self.server._replace(covers=tuple(map(self._key_of, export.taken[:MOST_COVERED])))
        return await asyncio.to_thread(account_replies, self._source, export, quoted, self._clock())

    async def history(self) -> RecentTrades:
        return RecentTrades([])

    async def updates(self) -> AsyncGenerator[StreamUpdate]:
        is_first = True
        async with contextlib.aclosing(self._file.changes()) as changes:
            async for _ in changes:
                yield StreamUpdate(connected=is_first, may_be_early=False)
                is_first = False

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return await self._market_data().quotes(symbols)

    async def chain(self, request: ChainRequest) -> Chain:
        return await self._market_data().chain(request)

    async def pulse(self) -> Pulse:
        return await self._market_data().pulse()

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        if self._prices is None or not isinstance(self._prices.feed, PastPrices):
            raise _no_market_data()
        return await self._prices.feed.prices_at(symbol, times)

    def _key_of(self, account: NamedAccount) -> str:
        """A name alone, such as IRA, tells an account from others only within its file."""
        return ascii((account.number or self.server.url, account.name))

    def _market_data(self) -> DerivedPulse:
        if self._market is None:
            raise _no_market_data()
        return self._market

    async def _broker_prices(self, export: Export) -> BrokerPrices | None:
        """Without the broker this fails. Going back to the file's prices would fire alerts and record a false move."""
        if self._prices is None:
            return None
        try:
            return await broker_prices(self._prices, export.holdings, FileAge.of(export, self._clock()))
        except Failure as failure:
            # `unauthorized` would tell a client that its own token is bad.
            code: Code = "rate_limited" if failure.code == "rate_limited" else "backend_unavailable"
            message = (
                f"The file was read, but {self._prices.feed.name} gave no prices for it. {failure} "
                "To use the file's own prices, unset FOLIOCAST_PRICES."
            )
            raise Failure(code, message, failure.retry_after_s) from None


def _no_market_data() -> Failure:
    return Failure("unsupported", "A positions export has no market data. Set FOLIOCAST_PRICES to a broker.")
