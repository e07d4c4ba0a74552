"""One broker's prices, for all the file accounts of a process."""

import math
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple, TypeVar

from cachetools import TTLCache

from backends.cache import Cache
from backends.protocol import PriceFeed
from runtime.clocks import Clocks, Now
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Price, Quote
from schemas.rules.splits import Close, Split
from schemas.symbols import symbol_key
from schemas.times import Clock

T = TypeVar("T")

SHORTEST_KEEP = 5.0
"""Seconds for which prices are kept. Many of them are kept longer, so that asking again fits the rate limit."""
WANTED_FOR = 60.0
"""For this long after a file has asked for a price, it is fetched along with any other file's."""
STOCKS_PER_REQUEST = 250
OPTIONS_PER_REQUEST = 100
"""These two are the fewest that any broker takes."""
TIMEOUT = 30.0
"""Only ends a request that every caller has given up on."""
KEEP_PAST_FOR = 3600.0
"""Seconds for which splits, closes and the broker's rejection of a symbol are kept."""
MOST_KEPT = 100_000
_OUTAGES = ("rate_limited", "backend_unavailable")


class KeptPrice(NamedTuple):
    """`price` is None if the broker has none."""

    price: Price | None
    fetched_at: Now


class SharedPrices:
    """Asks for the prices of all files in one round, so that ten small files cost no more requests than one."""

    def __init__(self, feed: PriceFeed, clock: Clock, *, requests_a_minute: float) -> None:
        """`requests_a_minute` is what keeping the prices fresh may take."""
        self.feed = feed
        self._clocks = Clocks(clock)
        self._requests_a_minute = requests_a_minute
        self._wanted: dict[Instrument, Now] = {}
        self._kept: dict[Instrument, KeptPrice] = {}
        self._rejected = TTLCache[Instrument, None](MOST_KEPT, KEEP_PAST_FOR, timer=clock)
        # It keeps nothing. It lets callers share the round that is under way, which outlives one that gives up.
        self._rounds = Cache[None, None](ttl=0, size=1, timeout=TIMEOUT, clock=clock)
        self._splits = Cache[tuple[str, date], list[Split]](
            ttl=KEEP_PAST_FOR, size=MOST_KEPT, timeout=TIMEOUT, clock=clock
        )
        self._closes = Cache[tuple[str, date], list[Close]](ttl=KEEP_PAST_FOR, size=1000, timeout=TIMEOUT, clock=clock)

    async def latest(self, instruments: Collection[Instrument]) -> dict[Instrument, KeptPrice]:
        """An entry for each. Raises `Failure` if the broker is down or refuses the login."""
        began = self._clocks.now()
        self._wanted.update(dict.fromkeys(instruments, began))
        # A round that was already under way may not have asked for these, but the next one does.
        for _ in range(2):
            if self._outdated(instruments):
                await self._rounds.one(None, self._fetch_round)
        return {each: self._kept.get(each, KeptPrice(None, began)) for each in instruments}

    async def splits(self, symbols: Collection[str], since: date) -> dict[str, list[Split]]:
        """By symbol. It is empty if the broker does not report splits."""

        async def fetch(keys: list[tuple[str, date]]) -> dict[tuple[str, date], list[Split]]:
            reported = await _unless_refused(self.feed.splits([symbol for symbol, _ in keys], since))
            if reported is None:
                return {}
            by_key: dict[str, list[Split]] = {}
            for split in reported:
                by_key.setdefault(symbol_key(split.symbol), []).append(split)
            return {(symbol, since): by_key.get(symbol_key(symbol), []) for symbol, _ in keys}

        found = await self._splits.many([(symbol, since) for symbol in symbols], fetch)
        return {symbol: splits for (symbol, _), splits in found.items()}

    async def closes(self, symbol: str, since: date) -> list[Close]:
        async def fetch() -> list[Close]:
            return await _unless_refused(self.feed.closes(symbol, since)) or []

        return await self._closes.one((symbol, since), fetch)

    def _outdated(self, instruments: Collection[Instrument]) -> list[Instrument]:
        keep_for = self._keep_for()
        kept = self._kept
        return [each for each in instruments if each not in kept or self._clocks.age(kept[each].fetched_at) >= keep_for]

    def _keep_for(self) -> float:
        options = sum(1 for instrument in self._wanted if instrument.is_option)
        stocks = len(self._wanted) - options
        requests = math.ceil(stocks / STOCKS_PER_REQUEST) + math.ceil(options / OPTIONS_PER_REQUEST)
        # A feed may follow each request with another, for second spellings or for the options' underlyings.
        return max(SHORTEST_KEEP, 60 * 2 * requests / self._requests_a_minute)

    async def _fetch_round(self) -> None:
        self._wanted = {each: at for each, at in self._wanted.items() if self._clocks.age(at) < WANTED_FOR}
        self._kept = {each: kept for each, kept in self._kept.items() if each in self._wanted}
        due = self._outdated(self._wanted)
        if any(each in self._kept for each in due):
            due = list(self._wanted)  # so that they all age together, and next need only one round
        askable = [each for each in due if each not in self._rejected]
        stocks, options = await together(
            self._without_rejected([each for each in askable if not each.is_option], self._stock_prices),
            self._without_rejected([each for each in askable if each.is_option], self.feed.option_prices),
        )
        fetched_at = self._clocks.now()
        self._kept |= {each: KeptPrice(stocks.get(each) or options.get(each), fetched_at) for each in due}

    async def _stock_prices(self, stocks: Sequence[Instrument]) -> dict[Instrument, Price]:
        quotes = await self.feed.quotes([stock.symbol for stock in stocks])
        return {Instrument(symbol): _price_of(quote) for symbol, quote in quotes.items()}

    async def _without_rejected(
        self,
        instruments: Sequence[Instrument],
        fetch: Callable[[Sequence[Instrument]], Awaitable[Mapping[Instrument, Price]]],
    ) -> dict[Instrument, Price]:
        """A broker may reject a whole request for one symbol. Halving finds it, and it is then left out for a while."""
        if not instruments:
            return {}
        try:
            return dict(await fetch(instruments))
        except Failure as failure:
            if failure.code != "rejected":
                raise
        if len(instruments) == 1:
            self._rejected[instruments[0]] = None
            return {}
        middle = len(instruments) // 2
        first_half = await self._without_rejected(instruments[:middle], fetch)
        return first_half | await self._without_rejected(instruments[middle:], fetch)


def _price_of(quote: Quote) -> Price:
    previous_close = None
    if quote.last is not None and quote.change is not None:
        previous_close = quote.last - quote.change
    return Price(
        bid=quote.bid,
        ask=quote.ask,
        mark=quote.last,
        previous_close=previous_close,
        as_of=quote.as_of,
        delayed=quote.delayed is True,
    )


async def _unless_refused(request: Awaitable[T]) -> T | None:
    """None if the broker has no such data for this login. An outage is raised, since it says nothing of the data."""
    try:
        return await request
    except Failure as failure:
        if failure.code in _OUTAGES:
            raise
        return None
