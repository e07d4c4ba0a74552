"""Alpaca's quotes, option prices and chains."""

import contextlib
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from backends.alpaca.hosts import MAX_PAGES, Hosts
from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import chain_of
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from backends.http import ApiClient, segment
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Contract, Price, Quote
from schemas.times import NEW_YORK, Clock, NewYorkTime

STOCKS_PER_REQUEST, OPTIONS_PER_REQUEST = 500, 100


class AlpacaMarket:
    name = "alpaca"

    def __init__(self, hosts: Hosts, clock: Clock) -> None:
        self._hosts, self._clock = hosts, clock

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        # One symbol in a form that Alpaca does not have would fail the request for all.
        ours = {_stock(symbol): symbol for symbol in symbols if re.fullmatch("[A-Z0-9./-]+", symbol)}
        snapshots: dict[str, Any] = {}
        for batch in batches(list(ours), STOCKS_PER_REQUEST):
            snapshots |= await self._stock_snapshots(batch)
        quotes = (self._quote(symbol, Row(snapshots.get(theirs))) for theirs, symbol in ours.items())
        return {quote.symbol: quote for quote in quotes if quote.last or quote.bid or quote.ask}

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        prices = await self.contract_prices([occ.write(option) for option in options])
        return {option: prices[occ.write(option)] for option in options if occ.write(option) in prices}

    async def contract_prices(self, symbols: Sequence[str]) -> dict[str, Price]:
        snapshots: dict[str, Row] = {}
        for batch in batches(symbols, OPTIONS_PER_REQUEST):
            snapshots |= await self._option_snapshots("/v1beta1/options/snapshots", symbols=",".join(batch))
        return {symbol: _price(row) for symbol, row in snapshots.items()}

    async def chain(self, request: ChainRequest) -> Chain:
        symbol, today = _stock(request.symbol), NewYorkTime.at(self._clock()).date()
        path, listed = f"/v1beta1/options/snapshots/{segment('symbol', symbol)}", set[date]()
        if request.expiration is None:
            far = {"expiration_date_gte": str(today), "expiration_date_lte": str(today + timedelta(days=1500))}
            contracts = await self._contracts(symbol, type="call", **far)
            listed = {p.option.expiration for name in contracts if (p := occ.parse(name)) and p.option.expiration}
        day = request.expiration or min(listed, default=None)
        when = {"expiration_date": str(day)} if day else {"expiration_date_gte": str(today)}
        quotes, snapshots, interest = await together(
            self.quotes([request.symbol]), self._option_snapshots(path, **when), self._contracts(symbol, **when)
        )
        rows = (
            (option.expiration, option.option_type, _contract(option.strike, row, interest.get(name)))
            for name, row in snapshots.items()
            if (parsed := occ.parse(name)) and not parsed.adjusted
            if (option := parsed.option).expiration and option.option_type and option.strike
        )
        times = [time for row in snapshots.values() if (time := row.child("latestQuote").time("t", NewYorkTime))]
        price = quotes[request.symbol].last if quotes else None
        return chain_of(request, rows, underlying_price=price, as_of=max(times, default=None), listed=listed)

    async def close(self, symbol: str, day: date) -> Decimal | None:
        midnight = datetime(day.year, day.month, day.day, tzinfo=NEW_YORK)  # the time that a daily bar carries
        span = {"start": midnight.isoformat(), "end": (midnight + timedelta(hours=1)).isoformat()}
        query = {"symbols": _stock(symbol), "timeframe": "1Day", **span}
        reply = Row(await self._hosts.data.get("/v2/stocks/bars", dict[str, Any], self._hosts.headers, query))
        return next((bar.positive("c") for bar in reply.child("bars").children(_stock(symbol))), None)

    async def _stock_snapshots(self, symbols: Sequence[str]) -> dict[str, Any]:
        api = self._hosts.data
        reply = await api.ask("/v2/stocks/snapshots", self._hosts.headers, {"symbols": ",".join(symbols)})
        # An invalid symbol fails the request for all, and the error names it.
        named = (
            re.findall("[A-Z0-9.]+", reply.body.decode(errors="replace").rpartition(":")[2])
            if reply.status == 400
            else []
        )
        if len(valid := [symbol for symbol in symbols if symbol not in named]) < len(symbols):
            return await self._stock_snapshots(valid) if valid else {}
        return api.read(reply, dict[str, Any])

    async def _option_snapshots(self, path: str, **query: str) -> dict[str, Row]:
        pages = await self._pages(self._hosts.data, path, "snapshots", limit="1000", **query)
        return {name: Row(fields) for page in pages for name, fields in page.child("snapshots").fields.items()}

    async def _contracts(self, symbol: str, **query: str) -> dict[str, int | None]:
        """Open interest by option symbol. It is on the trading host, and a chain can do without it."""
        pages = []
        with contextlib.suppress(Failure):
            route = self._hosts.trading, "/v2/options/contracts", "option_contracts"
            pages = await self._pages(*route, underlying_symbols=symbol, limit="10000", **query)
        return {
            row.text("symbol"): row.count("open_interest")
            for page in pages
            for row in page.children("option_contracts")
        }

    async def _pages(self, api: ApiClient, path: str, field: str, /, **query: str) -> list[Row]:
        pages = []
        for _ in range(MAX_PAGES):
            pages.append(page := Row(await api.look_up(path, dict[str, Any], self._hosts.headers, query)))
            if field not in page.fields:
                raise api.bad_reply(f"GET {path}", f"`{field}` is missing")
            if not page.has("next_page_token"):
                return pages
            query["page_token"] = str(page.fields["next_page_token"])
        raise api.bad_reply(f"GET {path}", f"it has over {MAX_PAGES} pages")

    def _quote(self, symbol: str, row: Row) -> Quote:
        trade, quote, close = (
            row.child("latestTrade"),
            row.child("latestQuote"),
            row.child("prevDailyBar").positive("c"),
        )
        last = trade.positive("p")
        return Quote(
            symbol=symbol,
            last=last,
            bid=quote.positive("bp"),
            ask=quote.positive("ap"),
            volume=row.child("dailyBar").count("v"),
            change=last - close if last and close else None,
            change_pct=round(100 * (last - close) / close, 4) if last and close else None,
            as_of=trade.time("t", NewYorkTime) or quote.time("t", NewYorkTime),
            source=self.name,
        )


def _stock(symbol: str) -> str:
    return re.sub("[/-]", ".", symbol)


def _price(row: Row) -> Price:
    quote, greeks = row.child("latestQuote"), row.child("greeks")
    bid, ask = quote.number("bp"), quote.positive("ap")
    return Price(
        bid=bid if bid or ask else None,  # a bid of 0 is a price only beside an ask
        ask=ask,
        mark=(bid + ask) / 2 if ask and bid is not None else row.child("latestTrade").positive("p"),
        previous_close=row.child("prevDailyBar").positive("c"),
        **{name: greeks.number(name) for name in GREEKS},
    )


def _contract(strike: Decimal, row: Row, open_interest: int | None) -> Contract:
    price, greeks = _price(row), row.child("greeks")
    return Contract(
        strike=strike,
        bid=price.bid,
        ask=price.ask,
        last=row.child("latestTrade").positive("p"),
        volume=row.child("dailyBar").count("v"),
        open_interest=open_interest,
        iv=row.number("impliedVolatility"),
        **{name: greeks.number(name) for name in (*GREEKS, "rho")},
    )
