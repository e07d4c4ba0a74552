"""The market pulse of a broker, which has no call for it."""

from collections.abc import Sequence

from backends.brokerage import calendar
from backends.protocol import PriceFeed
from schemas.market import Chain, ChainRequest, Pulse, Quote
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.times import Clock, UtcTime


class DerivedPulse:
    """The base of a broker's `Backend`: it passes on quotes and chains, and derives the pulse from index funds."""

    forwards_token = False

    def __init__(self, market: PriceFeed, clock: Clock) -> None:
        self._market = market
        self._clock = clock
        self._last_pulse: Pulse | None = None

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return await self._market.quotes(symbols)

    async def chain(self, request: ChainRequest) -> Chain:
        return await self._market.chain(request)

    async def pulse(self) -> Pulse:
        quotes = await self.quotes(INDEX_FUNDS)
        now = self._clock()
        self._last_pulse = derive_pulse(quotes, calendar.session(now), UtcTime.at(now), self._last_pulse)
        return self._last_pulse
