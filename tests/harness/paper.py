"""Trading on a paper backend, and a price feed whose prices a test sets."""

from decimal import Decimal

from paper_backend.repository.outbox import OutboxRepository
from schemas import wire
from schemas.market import Price, Quote
from schemas.rules.order_validation import validate_order
from schemas.times import NewYorkTime


def plan(paper, side="buy", quantity=2, symbol="SPY", **terms):
    """`terms` are any other arguments of `plan_trade`."""
    arguments = wire.decode(wire.encode({"symbol": symbol, "side": side, "quantity": quantity, **terms}), dict)
    return paper.client.plan(validate_order(arguments), 5)


async def trade(paper, *arguments, **terms):
    planned = await plan(paper, *arguments, **terms)
    return await paper.client.confirm(planned.trade_id, 5)


def option(instrument):
    """The arguments that name it, beside `symbol`."""
    return {"option_type": instrument.option_type, "strike": instrument.strike, "expiration": instrument.expiration}


def leg(side, instrument, ratio=1):
    return {"side": side, "ratio": ratio, **option(instrument)}


def announced(paper):
    return [row.event for row in OutboxRepository(paper.db).unsent("test", 100_000)]


async def whole_activity(backend):
    """Every page."""
    pages = [await backend.activity(None)]
    while pages[-1].more:
        pages.append(await backend.activity(pages[-1].cursor))
    return pages


class Feed:
    """A `PriceFeed` that, like a broker, knows each stock under one spelling only."""

    name = "feed"
    close_is_never_adjusted = True

    def __init__(self):
        self.prices = {}
        self.closing_prices = {}
        self.reported_splits = []
        """None for a broker that does not report splits."""

    def set(self, instrument, price, at, *, previous_close=None, half_spread=0, **fields):
        price = Decimal(price)
        close = Decimal(previous_close or price)
        as_of = NewYorkTime.at(at)
        bid = price - Decimal(half_spread)
        ask = price + Decimal(half_spread)
        self.prices[instrument] = Price(bid=bid, ask=ask, mark=price, previous_close=close, as_of=as_of, **fields)

    async def quotes(self, symbols):
        stocks = {instrument.symbol: price for instrument, price in self.prices.items() if not instrument.is_option}
        return {symbol: _quote(symbol, stocks[symbol]) for symbol in symbols if symbol in stocks}

    async def option_prices(self, options):
        return {option: self.prices[option] for option in options if option in self.prices}

    async def close(self, symbol, day):
        return self.closing_prices.get(symbol)

    async def closes(self, symbol, since):
        return []

    async def splits(self, symbols, since):
        if self.reported_splits is None:
            return None
        return [split for split in self.reported_splits if split.symbol in symbols]


def _quote(symbol, price):
    change = price.mark - price.previous_close
    label = {"delayed": True} if price.delayed else {}
    return Quote(
        symbol=symbol, last=price.mark, bid=price.bid, ask=price.ask, change=change, as_of=price.as_of, **label
    )
