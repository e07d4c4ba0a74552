"""Quotes, option chains, past prices and the market pulse, briefly cached."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from decimal import Decimal
from typing import TypeVar

from backends.cache import Cache
from backends.protocol import Backend, PastPrices
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas.errors import Failure
from schemas.market import Chain, ChainRequest, Pulse, Quote, Quotes
from schemas.symbols import symbol_key
from schemas.times import Clock, UtcTime

T = TypeVar("T")

CACHED_QUOTES = 4096
CACHED_CHAINS = 256
CACHED_PULSES = 1024
CACHED_PAST_PRICES = 256


class MarketData:
    """One process's caches. Each key begins with the credentials' fingerprint, so no token gets another's data."""

    def __init__(self, options: ServiceOptions, clock: Clock) -> None:
        self._quotes: Cache[tuple[str, str], Quote] = Cache(
            ttl=options.quote_ttl, size=CACHED_QUOTES, timeout=options.timeout, clock=clock
        )
        self._chains: Cache[tuple[str, ChainRequest], Chain] = Cache(
            ttl=options.chain_ttl, size=CACHED_CHAINS, timeout=options.timeout, clock=clock
        )
        self._past_prices: Cache[tuple[str, str, tuple[UtcTime, ...]], list[Decimal | None]] = Cache(
            ttl=options.quote_ttl, size=CACHED_PAST_PRICES, timeout=options.timeout, clock=clock
        )
        self._pulses: Cache[str, Pulse] = Cache(
            ttl=options.pulse_ttl, size=CACHED_PULSES, timeout=options.timeout, clock=clock
        )

    async def prices_at(
        self, backend: Backend, symbol: str, times: tuple[UtcTime, ...], deadline: Deadline
    ) -> list[Decimal | None]:
        if not isinstance(backend, PastPrices):
            return [None] * len(times)
        key = (backend.fingerprint, symbol, times)
        return await self._within(deadline, self._past_prices.one(key, lambda: backend.prices_at(symbol, times)))

    async def quotes(self, backend: Backend, symbols: list[str], deadline: Deadline) -> Quote | Quotes:
        async def fetch(missing: list[tuple[str, str]]) -> dict[tuple[str, str], Quote]:
            asked = [symbol for _, symbol in missing]
            quotes = _under_spellings(asked, await backend.quotes(asked))
            return {(backend.fingerprint, symbol): quote for symbol, quote in quotes.items()}

        # The cache goes by spelling. A backend may know `$SPX` and not `SPX`, and that miss must not hide the quote.
        keys = [(backend.fingerprint, symbol) for symbol in symbols]
        cached = await self._within(deadline, self._quotes.many(keys, fetch))
        found = _under_spellings(symbols, {symbol: quote for (_, symbol), quote in cached.items()})
        if not found:
            raise Failure("rejected", f"There is no quote for {', '.join(symbols)}. Check the symbol.")
        if len(symbols) == 1:
            return found[symbols[0]]
        return Quotes.of(symbols, found)

    async def chain(self, backend: Backend, request: ChainRequest, deadline: Deadline) -> Chain:
        key = (backend.fingerprint, request)
        return await self._within(deadline, self._chains.one(key, lambda: backend.chain(request)))

    async def pulse(self, backend: Backend, deadline: Deadline) -> Pulse:
        return await self._within(deadline, self._pulses.one(backend.fingerprint, backend.pulse))

    async def _within(self, deadline: Deadline, answer: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(deadline.left()):
                return await answer
        except TimeoutError:
            raise Failure("backend_unavailable", "The backend gave no market data in time. Try again.") from None


def _under_spellings(symbols: Iterable[str], quotes: Mapping[str, Quote]) -> dict[str, Quote]:
    """The quote of each symbol that has one: under that very spelling if possible, or else under another."""
    by_key = {symbol_key(symbol): quote for symbol, quote in quotes.items()}
    found = {}
    for symbol in symbols:
        quote = quotes.get(symbol) or by_key.get(symbol_key(symbol))
        if quote:
            found[symbol] = quote
    return found
