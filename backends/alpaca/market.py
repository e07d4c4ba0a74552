"""Alpaca's quotes, option prices and chains."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from backends.alpaca import prices, splits, symbols
from backends.alpaca.client import MAX_PAGES, AlpacaClient
from backends.alpaca.quotes import SYMBOLS_PER_REQUEST, AlpacaQuotes
from backends.api_client import ApiClient, Query, path_segment
from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import ChainEntry, build_chain
from backends.brokerage.past_prices import BarEnd, first_day_needed, prices_from, stock_prices_at
from backends.brokerage.rows import Row
from backends.brokerage.spellings import first_known
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Quote
from schemas.rules.splits import Close, Split
from schemas.times import NEW_YORK, Clock, NewYorkTime, UtcTime

OPTIONS_PER_REQUEST = 100
FURTHEST_EXPIRATION = timedelta(days=1500)
COIN_BAR = timedelta(days=1)
UNDERLYING_TIMEOUT = 1.5
"""Seconds after which options do without their underlyings' prices. It is less than a snapshot waits for greeks."""


class _OptionSnapshots(NamedTuple):
    by_symbol: dict[str, Row]
    delayed: bool


class AlpacaMarket:
    """Alpaca's market data, as a `PriceFeed` and as `PastPrices`."""

    name = prices.SOURCE
    close_is_never_adjusted = True

    def __init__(self, client: AlpacaClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._quotes = AlpacaQuotes(client, clock)
        self._official_feed_refused_on: date | None = None

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return {symbol: found.quote for symbol, found in (await self._quotes.find(symbols)).items()}

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        candidates = {option: occ.symbols_of(option) for option in options}
        by_symbol = await self.contract_prices(sorted({name for names in candidates.values() for name in names}))
        return first_known(candidates, by_symbol)

    async def contract_prices(self, names: Sequence[str]) -> dict[str, Price]:
        """Prices and greeks, by Alpaca's option symbol."""
        options = {name: occ.parse(name) for name in names}
        underlyings = {name: option.underlying for name, option in options.items() if option}
        found, quotes = await together(self._contract_prices(names), self._optional_quotes(underlyings.values()))
        for name, underlying in underlyings.items():
            if name in found and underlying in quotes:
                found[name] = replace(found[name], underlying_price=quotes[underlying].last)
        return found

    async def chain(self, request: ChainRequest) -> Chain:
        # The quote comes first, because only it shows that `BRKB` stands for `BRK.B`.
        quoted = (await self._quotes.find([request.symbol])).get(request.symbol)
        listing = quoted.listing if quoted else symbols.listing(request.symbol)
        if listing is None or listing.kind == "coin":
            raise Failure("rejected", f"{request.symbol} has no options.")
        path = f"/v1beta1/options/snapshots/{path_segment('symbol', listing.symbol)}"
        roots = occ.roots_of(request.symbol)
        listed = set() if request.expiration else await self._expirations(listing.symbol, roots)
        expiration = request.expiration or min(listed, default=None)
        dates = {"expiration_date": str(expiration)} if expiration else {"expiration_date_gte": str(self._today())}
        snapshots, contracts = await together(
            self._option_snapshots(path, dates), self._contracts(listing.symbol, dates)
        )
        times = [snapshot.child("latestQuote").time("t", NewYorkTime) for snapshot in snapshots.by_symbol.values()]
        chain = build_chain(
            request,
            self._chain_entries(snapshots.by_symbol, contracts, roots),
            underlying_price=quoted.quote.last if quoted else None,
            as_of=max((time for time in times if time), default=None),
            listed_expirations=listed,
        )
        return replace(chain, delayed=snapshots.delayed)

    async def close(self, symbol: str, day: date) -> Decimal | None:
        listing = symbols.listing(symbol)
        if listing is None or listing.kind != "stock":
            return None
        close = await self._stock_close(listing.symbol, day)
        second_guess = symbols.with_share_class(listing)
        if close is None and second_guess:
            return await self._stock_close(second_guess.symbol, day)
        return close

    async def closes(self, symbol: str, since: date) -> list[Close]:
        for name in splits.names_of(symbol):
            bars = await self._daily_bars("/v2/stocks/bars", name, {"start": str(since), "adjustment": "split"})
            if bars:
                rows = [(bar.time("t", NewYorkTime), bar.positive("c")) for bar in bars]
                return [Close(time.date(), price) for time, price in rows if time and price]
        return []

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        listing = symbols.listing(symbol)
        if not (times and listing and listing.kind == "coin"):
            return await stock_prices_at(self, symbol, times, self._clock())
        start = {"start": str(first_day_needed(times))}
        whole = []
        for bar in await self._daily_bars("/v1beta3/crypto/us/bars", listing.symbol, start):
            began = bar.time("t", UtcTime)
            price = bar.positive("c")
            if began and price and began + COIN_BAR <= UtcTime.at(self._clock()):
                whole.append(BarEnd(began + COIN_BAR, price))
        whole.sort()
        # A coin always trades. Its present session is the bar in progress, which began no more than a day ago.
        session_began = max([UtcTime.at(self._clock()) - COIN_BAR, *(bar.at for bar in whole)])
        return await prices_from(whole, self, symbol, times, session_began=session_began, now=self._clock())

    async def splits(self, symbols: Sequence[str], since: date) -> list[Split]:
        found = []
        names = sorted({name for symbol in symbols for name in splits.names_of(symbol)})
        for batch in batches(names, SYMBOLS_PER_REQUEST):
            query = splits.query(batch, since, self._today())
            for page in await self._data_pages("/v1/corporate-actions", "corporate_actions", query, user_input=False):
                found += splits.read(page.child("corporate_actions"))
        return found

    async def _daily_bars(self, path: str, symbol: str, filters: Query) -> list[Row]:
        """No end is given, because the free plan refuses one in the last 15 minutes."""

        first = {"symbols": symbol, "timeframe": "1Day", "limit": 10_000, **filters}
        pages = await self._data_pages(path, "bars", first, user_input=True)
        return [bar for page in pages for bar in page.child("bars").children(symbol)]

    async def _stock_close(self, symbol: str, day: date) -> Decimal | None:
        midnight = datetime(day.year, day.month, day.day, tzinfo=NEW_YORK)  # the time that a daily bar carries
        query = {
            "symbols": symbol,
            "timeframe": "1Day",
            "start": midnight.isoformat(),
            "end": (midnight + timedelta(hours=1)).isoformat(),
        }
        bars = (await self._client.get_data("/v2/stocks/bars", query)).child("bars").children(symbol)
        return bars[0].positive("c") if bars else None

    async def _contract_prices(self, names: Sequence[str]) -> dict[str, Price]:
        found = {}
        for batch in batches(names, OPTIONS_PER_REQUEST):
            snapshots = await self._option_snapshots("/v1beta1/options/snapshots", {"symbols": ",".join(batch)})
            for name, snapshot in snapshots.by_symbol.items():
                found[name] = prices.option_price(snapshot, self._clock(), delayed=snapshots.delayed)
        return found

    async def _optional_quotes(self, underlyings: Collection[str]) -> dict[str, Quote]:
        """Empty after a failure: an option can be traded and valued without its underlying's price."""
        with contextlib.suppress(Failure, TimeoutError):
            async with asyncio.timeout(UNDERLYING_TIMEOUT):
                return await self.quotes(list(underlyings))
        return {}

    async def _option_snapshots(self, path: str, filters: Query) -> _OptionSnapshots:
        """From the official feed if the plan has it, and otherwise from the free one, whose prices are delayed.

        A reply does not say which feed it is from, so the feed is named in the request. A refusal holds for the day.
        """
        if self._official_feed_refused_on != self._today():
            try:
                return _OptionSnapshots(await self._read_feed(path, {**filters, "feed": "opra"}), delayed=False)
            except Failure as failure:
                if failure.code not in ("unsupported", "unauthorized"):
                    raise
        snapshots = await self._read_feed(path, {**filters, "feed": "indicative"})
        self._official_feed_refused_on = self._today()
        return _OptionSnapshots(snapshots, delayed=True)

    async def _read_feed(self, path: str, filters: Query) -> dict[str, Row]:
        pages = await self._data_pages(path, "snapshots", {"limit": 1000, **filters}, user_input=True)
        return {name: Row(fields) for page in pages for name, fields in page.child("snapshots").fields.items()}

    async def _expirations(self, symbol: str, roots: Sequence[str]) -> set[date]:
        """Alpaca has no call for these, so they are read from the symbols of all the call options."""
        contracts = await self._contracts(symbol, {"type": "call", "expiration_date_gte": str(self._today())})
        options = [occ.parse(contract.text("symbol")) for contract in contracts]
        return {option.expiration for option in options if option and option.root in roots}

    async def _contracts(self, symbol: str, filters: Query) -> list[Row]:
        """The trading host's list of a stock's options, which alone has their open interest.

        A chain can do without it while it is down. But wrong keys or a spent rate limit are for the caller to act on.
        """
        path = "/v2/options/contracts"
        api = self._client.trading

        async def get(query: Query) -> Row:
            return Row(await api.get(path, dict[str, Any], self._client.headers, query, user_input=True))

        # Without a last day, the list would end at the next weekend.
        last_day = filters.get("expiration_date", str(self._today() + FURTHEST_EXPIRATION))
        first = {"underlying_symbols": symbol, "expiration_date_lte": last_day, "limit": 10_000, **filters}
        try:
            pages = await _pages(api, path, "option_contracts", get, first)
        except Failure as failure:
            if failure.code in ("unauthorized", "rate_limited"):
                raise
            return []
        return [contract for page in pages for contract in page.children("option_contracts")]

    def _chain_entries(
        self, snapshots: Mapping[str, Row], contracts: Sequence[Row], roots: Sequence[str]
    ) -> list[ChainEntry]:
        """One entry for each contract that has one of `roots`. So adjusted ones, such as XOM2's, are left out."""
        open_interest = {contract.text("symbol"): contract.count("open_interest") for contract in contracts}
        entries = {}
        for name, snapshot in snapshots.items():
            option = occ.parse(name)
            if not (option and option.strike and option.root in roots):
                continue
            if option.option not in entries or option.root == roots[0]:
                contract = prices.contract(option.strike, snapshot, self._clock(), open_interest.get(name))
                entries[option.option] = ChainEntry(option.expiration, option.option_type, contract)
        return list(entries.values())

    async def _data_pages(self, path: str, field: str, query: Query, *, user_input: bool) -> list[Row]:
        get = partial(self._client.get_data, path, user_input=user_input)
        return await _pages(self._client.data, path, field, get, query)

    def _today(self) -> date:
        return NewYorkTime.at(self._clock()).date()


async def _pages(
    api: ApiClient, path: str, field: str, get: Callable[[Query], Awaitable[Row]], query: Query
) -> list[Row]:
    """Every page that `get` gives of `api`'s list at `path`. Each must have `field`."""
    pages = []
    for _ in range(MAX_PAGES):
        page = await get(query)
        if field not in page.fields:
            raise api.bad_reply(f"GET {path}", f"`{field}` is missing")
        pages.append(page)
        if not page.has("next_page_token"):
            return pages
        query = {**query, "page_token": str(page.fields["next_page_token"])}
    raise api.bad_reply(f"GET {path}", f"it has over {MAX_PAGES} pages")
