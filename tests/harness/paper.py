"""Trading on a paper backend, and a price feed whose prices a test sets."""

from decimal import Decimal

from schemas.market import Price, Quote
from schemas.orders import Order
from schemas.times import NewYorkTime


def plan(paper, side="buy", quantity=2, symbol="SPY", **option):
    return paper.client.plan(Order(symbol=symbol, side=side, quantity=quantity, **option), 5)


async def trade(paper, *terms, **option):
    planned = await plan(paper, *terms, **option)
    return await paper.client.confirm(planned.trade_id, 5)


class Feed:
    """A `PriceFeed` that, like a broker, knows each stock under one spelling only."""

    name = "feed"

    def __init__(self):
        self.prices = {}
        self.closes = {}

    def set(self, instrument, price, at, *, previous_close=None, **fields):
        price = Decimal(price)
        close = Decimal(previous_close or price)
        as_of = NewYorkTime.at(at)
        self.prices[instrument] = Price(bid=price, ask=price, mark=price, previous_close=close, as_of=as_of, **fields)

    async def quotes(self, symbols):
        stocks = {instrument.symbol: price for instrument, price in self.prices.items() if not instrument.is_option}
        return {symbol: _quote(symbol, stocks[symbol]) for symbol in symbols if symbol in stocks}

    async def option_prices(self, options):
        return {option: self.prices[option] for option in options if option in self.prices}

    async def close(self, symbol, day):
        return self.closes.get(symbol)


def _quote(symbol, price):
    change = price.mark - price.previous_close
    label = {"delayed": True} if price.delayed else {}
    return Quote(
        symbol=symbol, last=price.mark, bid=price.bid, ask=price.ask, change=change, as_of=price.as_of, **label
    )
