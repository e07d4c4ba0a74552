"""Alpaca's quotes of stocks, coins and indices, asked for in any spelling."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from backends.alpaca import prices, symbols
from backends.alpaca.client import AlpacaClient
from backends.alpaca.symbols import Kind, Listing
from backends.api_client import Reply
from backends.brokerage.batches import batches
from backends.brokerage.rows import Row
from backends.cache import Cache
from runtime.tasks import together
from schemas.errors import Failure
from schemas.market import Quote
from schemas.times import Clock

SYMBOLS_PER_REQUEST = 500
TIMEOUT = 30.0
"""Only ends a request that every caller has given up on. Each caller has a shorter deadline of its own."""

_ROUTES: dict[Kind, tuple[str, str | None]] = {
    "stock": ("/v2/stocks/snapshots", None),
    "coin": ("/v1beta3/crypto/us/snapshots", "snapshots"),
    "index": ("/v1beta1/indices/latest/values", "values"),
}
"""Each kind's path, and the field of the reply that holds the symbols."""


class Quoted(NamedTuple):
    """A quote under the name that was asked for, and the name under which Alpaca has it."""

    quote: Quote
    listing: Listing


class AlpacaQuotes:
    """Finds the latest prices of anything but an option."""

    def __init__(self, client: AlpacaClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._in_flight = Cache[Listing, Row](ttl=0, size=20_000, timeout=TIMEOUT, clock=clock)
        """It keeps nothing. A stock that is asked for at once as itself and as an underlying costs one request."""

    async def find(self, names: Sequence[str]) -> dict[str, Quoted]:
        """A symbol that has no quote is left out."""
        listings = {name: symbols.listing(name) for name in names}
        found = await self._find(listings)
        second_guesses = {
            name: symbols.with_share_class(listing)
            for name, listing in listings.items()
            if listing and name not in found
        }
        found |= await self._find(second_guesses)
        return {name: found[name] for name in names if name in found}

    async def _find(self, listings: dict[str, Listing | None]) -> dict[str, Quoted]:
        snapshots = await self._in_flight.many(filter(None, listings.values()), self._snapshots)
        found = {}
        for name, listing in listings.items():
            if listing and listing in snapshots:
                quote = prices.quote(name, listing.kind, snapshots[listing], self._clock())
                if quote.last or quote.bid or quote.ask:
                    found[name] = Quoted(quote, listing)
        return found

    async def _snapshots(self, listings: Collection[Listing]) -> dict[Listing, Row]:
        stocks, coins, indices = await together(
            self._of_kind("stock", listings), self._of_kind("coin", listings), self._indices(listings)
        )
        return stocks | coins | indices

    async def _indices(self, listings: Iterable[Listing]) -> dict[Listing, Row]:
        """Few data plans have them. An index that is refused has no quote, and the other symbols keep theirs."""
        try:
            return await self._of_kind("index", listings)
        except Failure as failure:
            if failure.code in ("rate_limited", "backend_unavailable"):
                raise
            return {}

    async def _of_kind(self, kind: Kind, listings: Iterable[Listing]) -> dict[Listing, Row]:
        snapshots: dict[Listing, Row] = {}
        for batch in batches([listing.symbol for listing in listings if listing.kind == kind], SYMBOLS_PER_REQUEST):
            by_symbol = await self._request(kind, batch)
            snapshots |= {Listing(kind, symbol): by_symbol.child(symbol) for symbol in batch}
        return snapshots

    async def _request(self, kind: Kind, batch: Sequence[str]) -> Row:
        """An invalid symbol fails the request for all, so the request is repeated without it."""
        path, envelope = _ROUTES[kind]
        reply = await self._client.data.get_reply(path, self._client.headers, {"symbols": ",".join(batch)})
        invalid = _invalid_symbols(reply)
        valid = [symbol for symbol in batch if symbol not in invalid]
        if not valid:
            return Row(None)
        if len(valid) < len(batch):
            return await self._request(kind, valid)
        body = self._client.decode_data(reply)
        return body.child(envelope) if envelope else body


def _invalid_symbols(reply: Reply) -> list[str]:
    """The symbols that an error such as "invalid symbol: 1X" names."""
    if reply.status != 400:
        return []
    after_last_colon = reply.body.decode(errors="replace").rpartition(":")[2]
    return re.findall("[A-Z0-9./]+", after_last_colon)
