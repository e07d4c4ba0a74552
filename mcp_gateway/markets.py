"""Quotes, chains and the pulse, briefly cached. What one token fetched is never served to another."""

import asyncio
from collections.abc import Awaitable

from backends.cache import Cache
from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas import wire
from schemas.errors import Failure
from schemas.market import Chain, ChainRequest, Pulse, Quote, Quotes
from schemas.times import Clock

MAX_QUOTES, MAX_CHAINS, MAX_PULSES = 4096, 256, 1024


class Markets:
    def __init__(self, policy: ServiceOptions, clock: Clock) -> None:
        self._clock, timeout = clock, policy.timeout
        self._quotes = Cache[tuple[str, str], Quote](
            ttl=policy.quote_ttl, size=MAX_QUOTES, timeout=timeout, clock=clock
        )
        self._chains = Cache[tuple[str, ChainRequest], Chain](
            ttl=policy.chain_ttl, size=MAX_CHAINS, timeout=timeout, clock=clock
        )
        self._pulses = Cache[str, Pulse](ttl=policy.pulse_ttl, size=MAX_PULSES, timeout=timeout, clock=clock)

    async def quotes(self, backend: Backend, symbols: list[str], call: Deadline) -> str:
        async def fetch(keys: list[tuple[str, str]]) -> dict[tuple[str, str], Quote]:
            quotes = await backend.quotes([symbol for _, symbol in keys])
            return {(backend.fingerprint, symbol): quote for symbol, quote in quotes.items()}

        async def answer() -> Quote | Quotes:
            cached = await self._quotes.many([(backend.fingerprint, symbol) for symbol in symbols], fetch)
            found = {symbol: quote for (_, symbol), quote in cached.items()}
            if not found:
                raise Failure("rejected", f"There is no quote for {', '.join(symbols)}. Check the symbol.")
            return found[symbols[0]] if len(symbols) == 1 else Quotes.of(symbols, found)

        return await self._in_time(answer(), call)

    async def chain(self, backend: Backend, request: ChainRequest, call: Deadline) -> str:
        return await self._in_time(
            self._chains.one((backend.fingerprint, request), lambda: backend.chain(request)), call
        )

    async def pulse(self, backend: Backend, call: Deadline) -> str:
        return await self._in_time(self._pulses.one(backend.fingerprint, backend.pulse), call)

    async def _in_time(self, answer: Awaitable[object], call: Deadline) -> str:
        try:
            async with asyncio.timeout(call.at - self._clock()):
                return wire.encode(await answer).decode()
        except TimeoutError:
            raise Failure("backend_unavailable", "The backend gave no market data in time. Try again.") from None
