"""Schwab's quotes, option prices and chains."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from backends.api_client import Query
from backends.brokerage import occ
from backends.brokerage.batches import batches
from backends.brokerage.chains import ChainEntry, build_chain
from backends.brokerage.past_prices import stock_prices_at
from backends.brokerage.rows import Row
from backends.brokerage.spellings import first_known
from backends.schwab import prices
from backends.schwab.client import SchwabClient
from backends.schwab.symbols import spellings
from schemas.errors import Failure
from schemas.instruments import Instrument, OptionType
from schemas.market import Chain, ChainRequest, Price, Quote
from schemas.rules.splits import Close, Split
from schemas.times import NEW_YORK, Clock, NewYorkTime, UtcTime

SYMBOLS_PER_REQUEST = 250
_DAY_IN_MILLISECONDS = 86_400_000
_CHAIN_FIELDS: dict[OptionType, str] = {"call": "callExpDateMap", "put": "putExpDateMap"}


class SchwabMarket:
    """Schwab's market data, as a `PriceFeed` and as `PastPrices`."""

    name = prices.SOURCE
    close_is_never_adjusted = False

    def __init__(self, client: SchwabClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        candidates = {symbol: spellings(symbol) for symbol in symbols}
        entries = await self._quote_entries([names[0] for names in candidates.values()])
        # A second spelling costs a request, so it is tried only where the first is unknown.
        second_tries = [name for names in candidates.values() if names[0] not in entries for name in names[1:]]
        entries |= await self._quote_entries(second_tries)
        quotes = {}
        for symbol, entry in first_known(candidates, entries).items():
            quote = prices.quote(symbol, entry, self._clock())
            if quote.last or quote.bid or quote.ask:
                quotes[symbol] = quote
        return quotes

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        candidates = {option: occ.symbols_of(option, padded=True) for option in options}
        by_symbol = await self.contract_prices([name for names in candidates.values() for name in names])
        return first_known(candidates, by_symbol)

    async def contract_prices(self, symbols: Sequence[str]) -> dict[str, Price]:
        """Prices and greeks, by Schwab's option symbol."""
        entries = await self._quote_entries(symbols)
        return {symbol: prices.option_price(entry, self._clock()) for symbol, entry in entries.items()}

    async def chain(self, request: ChainRequest) -> Chain:
        refusals = []
        for symbol in spellings(request.symbol):
            try:
                return await self._chain(request, symbol)
            except Failure as failure:
                if failure.code != "rejected":
                    raise
                refusals.append(failure)
        raise refusals[0]

    async def close(self, symbol: str, day: date) -> Decimal | None:
        closes = await self._closes(symbol, day, day)
        return closes[0].price if closes else None

    async def closes(self, symbol: str, since: date) -> list[Close]:
        return await self._closes(symbol, since, NewYorkTime.at(self._clock()).date())

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        return await stock_prices_at(self, symbol, times, self._clock())

    async def splits(self, symbols: Sequence[str], since: date) -> list[Split] | None:
        """Schwab's market data has no route for them."""
        return None

    async def _chain(self, request: ChainRequest, symbol: str) -> Chain:
        listed = [] if request.expiration else await self._expirations(symbol)
        expiration = request.expiration or min(listed, default=None)
        query: dict[str, str | int] = {"symbol": symbol, "strikeCount": request.strike_count}
        if expiration:
            # A chain of all expirations is too large for Schwab's proxy.
            query |= {"fromDate": str(expiration), "toDate": str(expiration)}
        reply = await self._get("chains", query)

        entries = []
        quote_times = []
        for day, option_type, row in _standard_contracts(reply, usual_root=occ.roots_of(symbol)[0]):
            quote_times.append(row.time("quoteTimeInLong", NewYorkTime))
            strike = row.positive("strikePrice")
            if strike:
                entries.append(ChainEntry(day, option_type, prices.contract(strike, row, self._clock())))
        chain = build_chain(
            request,
            entries,
            underlying_price=reply.positive("underlyingPrice"),
            as_of=max((time for time in quote_times if time), default=None),
            listed_expirations=listed,
        )
        return replace(chain, delayed=reply.fields.get("isDelayed") is True)

    async def _closes(self, symbol: str, first: date, last: date) -> list[Close]:
        likeliest, *others = spellings(symbol)
        closes = await self._candles(likeliest, first, last)
        # A stock that merely has no close on those days must not get another's, so a quote shows whether it exists.
        if not closes and others and not await self._quote_entries([likeliest]):
            return await self._candles(others[0], first, last)
        return closes

    async def _candles(self, symbol: str, first: date, last: date) -> list[Close]:
        query: Query = {
            "symbol": symbol,
            "periodType": "month",
            "frequencyType": "daily",
            "frequency": 1,
            "startDate": _midnight(first),
            "endDate": _midnight(last) + _DAY_IN_MILLISECONDS - 1000,  # the day's last second
        }
        closes = []
        for candle in (await self._get("pricehistory", query)).children("candles"):
            time = candle.time("datetime", NewYorkTime)
            price = candle.positive("close")
            if time and price and first <= time.date() <= last:
                closes.append(Close(time.date(), price))
        return sorted(closes)

    async def _expirations(self, symbol: str) -> list[date]:
        """Those of today and later."""
        today = NewYorkTime.at(self._clock()).date()
        reply = await self._get("expirationchain", {"symbol": symbol})
        days = [row.day("expirationDate") for row in reply.children("expirationList")]
        return [day for day in days if day and day >= today]

    async def _quote_entries(self, symbols: Sequence[str]) -> dict[str, Row]:
        """Stocks and options alike, by Schwab's symbol. One that Schwab does not know is left out."""
        entries: dict[str, Row] = {}
        for batch in batches(list(dict.fromkeys(symbols)), SYMBOLS_PER_REQUEST):
            reply = await self._get("quotes", {"symbols": ",".join(batch)})
            entries |= {symbol: reply.child(symbol) for symbol in batch if reply.has(symbol)}
        return entries

    async def _get(self, route: str, query: Query) -> Row:
        return Row(await self._client.get(f"/marketdata/v1/{route}", dict[str, Any], query, user_input=True))


def _midnight(day: date) -> int:
    """In New York, as milliseconds since the epoch."""
    return int(datetime(day.year, day.month, day.day, tzinfo=NEW_YORK).timestamp()) * 1000


def _standard_contracts(reply: Row, *, usual_root: str) -> Iterator[tuple[date, OptionType, Row]]:
    """One standard contract of each strike. An adjusted one can share the strike, but delivers something else.

    Where an index lists a strike under two roots, the usual root is meant, as it is in `option_prices`.
    """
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
                usual = [row for row in standard if row.text("optionRoot") == usual_root]
                if standard:
                    yield expiration, option_type, (usual or standard)[0]
