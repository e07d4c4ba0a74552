"""Alpaca's quotes, option prices and chains."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from backends.alpaca.client import MAX_PAGES, AlpacaClient
from backends.api_client import ApiClient, Reply, path_segment
from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import ChainEntry, build_chain
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Contract, Price, Quote
from schemas.times import NEW_YORK, Clock, NewYorkTime

STOCKS_PER_REQUEST = 500
OPTIONS_PER_REQUEST = 100
FURTHEST_EXPIRATION = timedelta(days=1500)


class AlpacaMarket:
    """Alpaca's market data, as a `PriceFeed`. Alpaca calls the latest prices of one symbol its "snapshot"."""

    name = "alpaca"

    def __init__(self, client: AlpacaClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        # One symbol in a form that Alpaca does not have, such as `$SPX`, would fail the request for all.
        requested = {_alpaca_symbol(symbol): symbol for symbol in symbols if re.fullmatch("[A-Z0-9./-]+", symbol)}
        snapshots: dict[str, Any] = {}
        for batch in batches(list(requested), STOCKS_PER_REQUEST):
            snapshots |= await self._stock_snapshots(batch)
        quotes = {}
        for alpaca_symbol, symbol in requested.items():
            quote = self._quote(symbol, Row(snapshots.get(alpaca_symbol)))
            if quote.last or quote.bid or quote.ask:
                quotes[symbol] = quote
        return quotes

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        symbols = {option: occ.symbol_of(option) for option in options}
        prices = await self.contract_prices(list(symbols.values()))
        return {option: prices[symbol] for option, symbol in symbols.items() if symbol in prices}

    async def contract_prices(self, symbols: Sequence[str]) -> dict[str, Price]:
        """Prices and greeks, by Alpaca's option symbol."""
        snapshots: dict[str, Row] = {}
        for batch in batches(symbols, OPTIONS_PER_REQUEST):
            snapshots |= await self._option_snapshots("/v1beta1/options/snapshots", {"symbols": ",".join(batch)})
        return {symbol: _price(snapshot) for symbol, snapshot in snapshots.items()}

    async def chain(self, request: ChainRequest) -> Chain:
        symbol = _alpaca_symbol(request.symbol)
        path = f"/v1beta1/options/snapshots/{path_segment('symbol', symbol)}"
        today = NewYorkTime.at(self._clock()).date()
        listed = set() if request.expiration else await self._expirations(symbol, today)
        expiration = request.expiration or min(listed, default=None)
        dates = {"expiration_date": str(expiration)} if expiration else {"expiration_date_gte": str(today)}
        quotes, snapshots, open_interest = await together(
            self.quotes([request.symbol]), self._option_snapshots(path, dates), self._open_interest(symbol, dates)
        )
        quote_times = [snapshot.child("latestQuote").time("t", NewYorkTime) for snapshot in snapshots.values()]
        return build_chain(
            request,
            _chain_entries(snapshots, open_interest),
            underlying_price=quotes[request.symbol].last if quotes else None,
            as_of=max((time for time in quote_times if time), default=None),
            listed_expirations=listed,
        )

    async def close(self, symbol: str, day: date) -> Decimal | None:
        alpaca_symbol = _alpaca_symbol(symbol)
        midnight = datetime(day.year, day.month, day.day, tzinfo=NEW_YORK)  # the time that a daily bar carries
        query = {
            "symbols": alpaca_symbol,
            "timeframe": "1Day",
            "start": midnight.isoformat(),
            "end": (midnight + timedelta(hours=1)).isoformat(),
        }
        reply = Row(await self._client.data.get("/v2/stocks/bars", dict[str, Any], self._client.headers, query))
        bars = reply.child("bars").children(alpaca_symbol)
        return bars[0].positive("c") if bars else None

    async def _stock_snapshots(self, symbols: Sequence[str]) -> dict[str, Any]:
        """An invalid symbol fails the request for all, so the request is repeated without it."""
        api = self._client.data
        reply = await api.get_reply("/v2/stocks/snapshots", self._client.headers, {"symbols": ",".join(symbols)})
        invalid = _invalid_symbols(reply)
        valid = [symbol for symbol in symbols if symbol not in invalid]
        if len(valid) == len(symbols):
            return api.decode(reply, dict[str, Any])
        if not valid:
            return {}
        return await self._stock_snapshots(valid)

    async def _option_snapshots(self, path: str, filters: Mapping[str, str]) -> dict[str, Row]:
        snapshots = {}
        for page in await self._pages(self._client.data, path, "snapshots", {"limit": "1000", **filters}):
            for symbol, fields in page.child("snapshots").fields.items():
                snapshots[symbol] = Row(fields)
        return snapshots

    async def _expirations(self, symbol: str, today: date) -> set[date]:
        """Alpaca has no call for these, so they are read from the symbols of all the call options."""
        filters = {
            "type": "call",
            "expiration_date_gte": str(today),
            "expiration_date_lte": str(today + FURTHEST_EXPIRATION),
        }
        options = [occ.parse(contract.text("symbol")) for contract in await self._contracts(symbol, filters)]
        return {option.expiration for option in options if option}

    async def _open_interest(self, symbol: str, filters: Mapping[str, str]) -> dict[str, int | None]:
        """By option symbol."""
        contracts = await self._contracts(symbol, filters)
        return {contract.text("symbol"): contract.count("open_interest") for contract in contracts}

    async def _contracts(self, symbol: str, filters: Mapping[str, str]) -> list[Row]:
        """The trading host's list of a stock's options. A chain can do without it, so after a failure it is empty."""
        query = {"underlying_symbols": symbol, "limit": "10000", **filters}
        try:
            pages = await self._pages(self._client.trading, "/v2/options/contracts", "option_contracts", query)
        except Failure:
            return []
        return [contract for page in pages for contract in page.children("option_contracts")]

    async def _pages(self, api: ApiClient, path: str, field: str, query: Mapping[str, str]) -> list[Row]:
        """Every page of a reply. Each must have `field`."""
        pages = []
        for _ in range(MAX_PAGES):
            page = Row(await api.get(path, dict[str, Any], self._client.headers, query, user_input=True))
            if field not in page.fields:
                raise api.bad_reply(f"GET {path}", f"`{field}` is missing")
            pages.append(page)
            if not page.has("next_page_token"):
                return pages
            query = {**query, "page_token": str(page.fields["next_page_token"])}
        raise api.bad_reply(f"GET {path}", f"it has over {MAX_PAGES} pages")

    def _quote(self, symbol: str, snapshot: Row) -> Quote:
        trade = snapshot.child("latestTrade")
        quote = snapshot.child("latestQuote")
        last = trade.positive("p")
        previous_close = snapshot.child("prevDailyBar").positive("c")
        change = None
        change_pct = None
        if last and previous_close:
            change = last - previous_close
            change_pct = round(100 * change / previous_close, 4)
        return Quote(
            symbol=symbol,
            last=last,
            bid=quote.positive("bp"),
            ask=quote.positive("ap"),
            volume=snapshot.child("dailyBar").count("v"),
            change=change,
            change_pct=change_pct,
            as_of=trade.time("t", NewYorkTime) or quote.time("t", NewYorkTime),
            source=self.name,
        )


def _alpaca_symbol(symbol: str) -> str:
    """Alpaca writes a share class after a dot: `BRK.B`."""
    return re.sub("[/-]", ".", symbol)


def _invalid_symbols(reply: Reply) -> list[str]:
    """The symbols that an error such as "invalid symbol: 1X" names."""
    if reply.status != 400:
        return []
    after_last_colon = reply.body.decode(errors="replace").rpartition(":")[2]
    return re.findall("[A-Z0-9.]+", after_last_colon)


def _price(snapshot: Row) -> Price:
    quote = snapshot.child("latestQuote")
    bid = quote.number("bp")
    ask = quote.positive("ap")
    if not bid and not ask:
        bid = None  # a bid of 0 is a price only if there is an ask
    mark = snapshot.child("latestTrade").positive("p")
    if ask and bid is not None:
        mark = (bid + ask) / 2
    greeks = snapshot.child("greeks")
    return Price(
        bid=bid,
        ask=ask,
        mark=mark,
        previous_close=snapshot.child("prevDailyBar").positive("c"),
        delta=greeks.number("delta"),
        gamma=greeks.number("gamma"),
        theta=greeks.number("theta"),
        vega=greeks.number("vega"),
    )


def _chain_entries(snapshots: Mapping[str, Row], open_interest: Mapping[str, int | None]) -> list[ChainEntry]:
    """The standard contracts among `snapshots`. An adjusted one delivers something other than 100 shares."""
    entries = []
    for symbol, snapshot in snapshots.items():
        option = occ.parse(symbol)
        if option and option.strike and not option.adjusted:
            contract = _contract(option.strike, snapshot, open_interest.get(symbol))
            entries.append(ChainEntry(option.expiration, option.option_type, contract))
    return entries


def _contract(strike: Decimal, snapshot: Row, open_interest: int | None) -> Contract:
    price = _price(snapshot)
    greeks = snapshot.child("greeks")
    return Contract(
        strike=strike,
        bid=price.bid,
        ask=price.ask,
        last=snapshot.child("latestTrade").positive("p"),
        volume=snapshot.child("dailyBar").count("v"),
        open_interest=open_interest,
        iv=snapshot.number("impliedVolatility"),
        **{name: greeks.number(name) for name in (*GREEKS, "rho")},
    )
