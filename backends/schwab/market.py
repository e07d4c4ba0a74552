"""Schwab's quotes, option prices and chains."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from backends.api_client import Query
from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import ChainEntry, build_chain
from backends.brokerage.positions import GREEKS
from backends.brokerage.rows import Row
from backends.schwab.client import SchwabClient
from schemas.instruments import Instrument, OptionType
from schemas.market import Chain, ChainRequest, Contract, Price, Quote
from schemas.times import NEW_YORK, Clock, NewYorkTime

SYMBOLS_PER_REQUEST = 250
NOT_KNOWN = -999
"""What Schwab writes for a figure that it does not have."""
_DAY_IN_MILLISECONDS = 86_400_000
_CHAIN_FIELDS: dict[OptionType, str] = {"call": "callExpDateMap", "put": "putExpDateMap"}


class SchwabMarket:
    """Schwab's market data, as a `PriceFeed`."""

    name = "schwab"

    def __init__(self, client: SchwabClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        rows = await self._quote_rows([_schwab_symbol(symbol) for symbol in symbols])
        quotes = {}
        for symbol in symbols:
            row = rows.get(_schwab_symbol(symbol))
            if row is None:
                continue
            quote = self._quote(symbol, row)
            if quote.last or quote.bid or quote.ask:
                quotes[symbol] = quote
        return quotes

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        symbols = {option: occ.symbol_of(option, padded=True) for option in options}
        prices = await self.contract_prices(list(symbols.values()))
        return {option: prices[symbol] for option, symbol in symbols.items() if symbol in prices}

    async def contract_prices(self, symbols: Sequence[str]) -> dict[str, Price]:
        """Prices and greeks, by Schwab's option symbol."""
        rows = await self._quote_rows(symbols)
        return {symbol: _price(row) for symbol, row in rows.items()}

    async def chain(self, request: ChainRequest) -> Chain:
        symbol = _schwab_symbol(request.symbol)
        listed = [] if request.expiration else await self._expirations(symbol)
        expiration = request.expiration or min(listed, default=None)
        query: dict[str, str | int] = {"symbol": symbol, "strikeCount": request.strike_count}
        if expiration:
            # A chain of all expirations is too large for Schwab's proxy.
            query |= {"fromDate": str(expiration), "toDate": str(expiration)}
        reply = await self._get("chains", query)

        entries = []
        quote_times = []
        for day, option_type, row in _standard_contracts(reply):
            quote_times.append(row.time("quoteTimeInLong", NewYorkTime))
            strike = row.positive("strikePrice")
            if strike:
                entries.append(ChainEntry(day, option_type, _contract(strike, row)))
        return build_chain(
            request,
            entries,
            underlying_price=reply.positive("underlyingPrice"),
            as_of=max((time for time in quote_times if time), default=None),
            listed_expirations=listed,
        )

    async def close(self, symbol: str, day: date) -> Decimal | None:
        midnight = datetime(day.year, day.month, day.day, tzinfo=NEW_YORK)
        start = int(midnight.timestamp()) * 1000
        query: Query = {
            "symbol": _schwab_symbol(symbol),
            "periodType": "month",
            "frequencyType": "daily",
            "frequency": 1,
            "startDate": start,
            "endDate": start + _DAY_IN_MILLISECONDS - 1000,  # the day's last second
        }
        reply = await self._get("pricehistory", query)
        for candle in reply.children("candles"):
            time = candle.time("datetime", NewYorkTime)
            if time and time.date() == day:
                return candle.positive("close")
        return None

    async def _expirations(self, symbol: str) -> list[date]:
        """Those of today and later."""
        today = NewYorkTime.at(self._clock()).date()
        reply = await self._get("expirationchain", {"symbol": symbol})
        days = []
        for row in reply.children("expirationList"):
            with contextlib.suppress(ValueError):
                days.append(date.fromisoformat(row.text("expirationDate")[:10]))
        return [day for day in days if day >= today]

    async def _quote_rows(self, symbols: Sequence[str]) -> dict[str, Row]:
        """Stocks and options alike, by Schwab's symbol."""
        rows: dict[str, Row] = {}
        for batch in batches(symbols, SYMBOLS_PER_REQUEST):
            reply = await self._get("quotes", {"symbols": ",".join(batch)})
            rows |= {symbol: reply.child(symbol).child("quote") for symbol in batch if reply.has(symbol)}
        return rows

    async def _get(self, route: str, query: Query) -> Row:
        return Row(await self._client.get(f"/marketdata/v1/{route}", dict[str, Any], query, user_input=True))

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


def _schwab_symbol(symbol: str) -> str:
    """Schwab writes a share class after a slash, as in `BRK/B`, and an index after a dollar sign, as in `$SPX`."""
    return symbol.replace(".", "/").replace("-", "/").replace("^", "$")


def _known(row: Row, field: str) -> Decimal | None:
    number = row.number(field)
    return None if number == NOT_KNOWN else number


def _price(row: Row) -> Price:
    bid = _known(row, "bidPrice")
    ask = row.positive("askPrice")
    if not bid and not ask:
        bid = None  # a bid of 0 is a price only if there is an ask
    estimated_mark = row.positive("lastPrice")
    if ask and bid is not None:
        estimated_mark = (bid + ask) / 2
    return Price(
        bid=bid,
        ask=ask,
        mark=row.positive("mark") or estimated_mark,
        previous_close=row.positive("closePrice"),
        delta=_known(row, "delta"),
        gamma=_known(row, "gamma"),
        theta=_known(row, "theta"),
        vega=_known(row, "vega"),
    )


def _standard_contracts(reply: Row) -> Iterator[tuple[date, OptionType, Row]]:
    """The first standard contract of each strike. An adjusted one can share the strike, but delivers something else."""
    for option_type, field in _CHAIN_FIELDS.items():
        by_expiration = reply.child(field)
        for key in by_expiration.fields:
            try:
                expiration = date.fromisoformat(key.partition(":")[0])  # the days that are left follow the colon
            except ValueError:
                continue
            by_strike = by_expiration.child(key)
            for strike in by_strike.fields:
                standard = [row for row in by_strike.children(strike) if not row.fields.get("nonStandard")]
                if standard:
                    yield expiration, option_type, standard[0]


def _contract(strike: Decimal, row: Row) -> Contract:
    volatility_pct = _known(row, "volatility")
    return Contract(
        strike=strike,
        bid=_known(row, "bid"),
        ask=_known(row, "ask"),
        last=row.positive("last"),
        volume=row.count("totalVolume"),
        open_interest=row.count("openInterest"),
        iv=None if volatility_pct is None else volatility_pct.scaleb(-2),
        **{name: _known(row, name) for name in (*GREEKS, "rho")},
    )
