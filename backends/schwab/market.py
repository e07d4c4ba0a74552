"""Schwab's quotes, option prices and chains."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import chain_of
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from backends.schwab.client import SchwabClient
from schemas.instruments import Instrument, OptionType
from schemas.market import Chain, ChainRequest, Contract, Price, Quote
from schemas.times import NEW_YORK, Clock, NewYorkTime

SYMBOLS_PER_REQUEST = 250
NOT_KNOWN = -999
_MAPS: dict[OptionType, str] = {"call": "callExpDateMap", "put": "putExpDateMap"}


class SchwabMarket:
    name = "schwab"

    def __init__(self, session: SchwabClient, clock: Clock) -> None:
        self._session, self._clock = session, clock

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        rows = await self._quotes([_stock(symbol) for symbol in symbols])
        quotes = (self._quote(symbol, rows[_stock(symbol)]) for symbol in symbols if _stock(symbol) in rows)
        return {quote.symbol: quote for quote in quotes if quote.last or quote.bid or quote.ask}

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        symbols = {option: occ.write(option, padded=True) for option in options}
        prices = await self.contract_prices(list(symbols.values()))
        return {option: prices[symbol] for option, symbol in symbols.items() if symbol in prices}

    async def contract_prices(self, symbols: Sequence[str]) -> dict[str, Price]:
        return {symbol: _price(row) for symbol, row in (await self._quotes(symbols)).items()}

    async def chain(self, request: ChainRequest) -> Chain:
        symbol = _stock(request.symbol)
        listed = [] if request.expiration else await self._expirations(symbol)
        day = request.expiration or min(listed, default=None)
        dates = {"fromDate": str(day), "toDate": str(day)} if day else {}  # a whole chain is too large for its proxy
        reply = await self._get("chains", symbol=symbol, strikeCount=request.strike_count, **dates)
        rows = list(_contracts(reply))
        times = [time for _, _, row in rows if (time := row.time("quoteTimeInLong", NewYorkTime))]
        contracts = (
            (day, kind, _contract(strike, row)) for day, kind, row in rows if (strike := row.positive("strikePrice"))
        )
        price = reply.positive("underlyingPrice")
        return chain_of(request, contracts, underlying_price=price, as_of=max(times, default=None), listed=listed)

    async def close(self, symbol: str, day: date) -> Decimal | None:
        midnight = int(datetime(day.year, day.month, day.day, tzinfo=NEW_YORK).timestamp()) * 1000
        span = {"startDate": midnight, "endDate": midnight + 86_399_000}
        reply = await self._get(
            "pricehistory", symbol=_stock(symbol), periodType="month", frequencyType="daily", frequency=1, **span
        )
        candles = ((row.time("datetime", NewYorkTime), row.positive("close")) for row in reply.children("candles"))
        return next((close for time, close in candles if time and time.date() == day), None)

    async def _expirations(self, symbol: str) -> list[date]:
        today, days = NewYorkTime.at(self._clock()).date(), []
        for row in (await self._get("expirationchain", symbol=symbol)).children("expirationList"):
            with contextlib.suppress(ValueError):
                days.append(date.fromisoformat(row.text("expirationDate")[:10]))
        return [day for day in days if day >= today]

    async def _quotes(self, symbols: Sequence[str]) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        for batch in batches(symbols, SYMBOLS_PER_REQUEST):
            reply = await self._get("quotes", symbols=",".join(batch))
            rows |= {symbol: reply.child(symbol).child("quote") for symbol in batch if reply.has(symbol)}
        return rows

    async def _get(self, route: str, /, **query: str | int) -> Row:
        return Row(await self._session.get(f"/marketdata/v1/{route}", dict[str, Any], query, asked=True))

    def _quote(self, symbol: str, row: Row) -> Quote:
        return Quote(
            symbol=symbol,
            last=row.positive("lastPrice"),
            bid=row.positive("bidPrice"),
            ask=row.positive("askPrice"),
            volume=row.count("totalVolume"),
            change=row.number("netChange"),
            change_pct=row.number("netPercentChange"),
            as_of=row.time("quoteTime", NewYorkTime) or row.time("tradeTime", NewYorkTime),
            source=self.name,
        )


def _stock(symbol: str) -> str:
    return symbol.translate(str.maketrans(".-^", "//$"))


def _known(row: Row, field: str) -> Decimal | None:
    return None if (number := row.number(field)) == NOT_KNOWN else number


def _price(row: Row) -> Price:
    bid, ask = _known(row, "bidPrice"), row.positive("askPrice")
    return Price(
        bid=bid if bid or ask else None,  # a bid of 0 is a price only beside an ask
        ask=ask,
        mark=row.positive("mark") or ((bid + ask) / 2 if ask and bid is not None else row.positive("lastPrice")),
        previous_close=row.positive("closePrice"),
        **{name: _known(row, name) for name in GREEKS},
    )


def _contracts(reply: Row) -> Iterator[tuple[date, OptionType, Row]]:
    """The first standard contract of each strike. An adjusted one can share the strike, and is another thing."""
    for option_type, name in _MAPS.items():
        for key in reply.child(name).fields:
            strikes = reply.child(name).child(key)
            with contextlib.suppress(ValueError):
                day = date.fromisoformat(key.partition(":")[0])
                for strike in strikes.fields:
                    standard = [row for row in strikes.children(strike) if not row.fields.get("nonStandard")]
                    yield from ((day, option_type, row) for row in standard[:1])


def _contract(strike: Decimal, row: Row) -> Contract:
    percent = _known(row, "volatility")
    return Contract(
        strike=strike,
        bid=_known(row, "bid"),
        ask=_known(row, "ask"),
        last=row.positive("last"),
        volume=row.count("totalVolume"),
        open_interest=row.count("openInterest"),
        iv=None if percent is None else percent.scaleb(-2),
        **{name: _known(row, name) for name in (*GREEKS, "rho")},
    )
