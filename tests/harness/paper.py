"""Trading on a paper backend, and a price feed whose prices a test sets."""

from collections import Counter, deque
from decimal import Decimal
from itertools import pairwise

from paper_backend.repository.outbox import OutboxRepository
from schemas import wire
from schemas.instruments import key_of, signed
from schemas.market import Price, Quote
from schemas.rules.order_validation import validate_order
from schemas.times import NewYorkTime, UtcTime

FAR_FUTURE = UtcTime.parse("2100-01-01T00:00:00+00:00")


def plan(paper, side="buy", quantity=2, symbol="SPY", **terms):
    """`terms` are any other arguments of `plan_trade`."""
    arguments = wire.decode(wire.encode({"symbol": symbol, "side": side, "quantity": quantity, **terms}), dict)
    return paper.client.plan(validate_order(arguments), 30)


async def trade(paper, *arguments, **terms):
    planned = await plan(paper, *arguments, **terms)
    return await paper.client.confirm(planned.trade_id, 30)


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


async def all_valuations(backend, after=None, before=FAR_FUTURE):
    page = await backend.valuations(after, before)
    valuations = list(page.valuations)
    while page.more:
        page = await backend.valuations(valuations[-1].at, before)
        valuations += page.valuations
    return valuations


def quantities(holder):
    """Of a valuation's positions, by the instrument's key."""
    return {key_of(row): row.quantity for row in (*holder.stock_positions, *holder.option_positions)}


async def assert_activity_leads_through(backend, valuations):
    """From each valuation, the fills up to the next one's newest trade and some more movements must give its books."""
    pages = await whole_activity(backend)
    fills = deque(fill for page in pages for fill in page.fills)
    movements = deque(movement for page in pages for movement in page.movements)
    for earlier, later in pairwise(valuations):
        assert earlier.at < later.at
        cash, held, newest = earlier.cash, Counter(quantities(earlier)), earlier.newest_trade_id
        while newest != later.newest_trade_id:
            fill = fills.popleft()
            change = signed(fill.trade.side, fill.trade.quantity)
            cash += -change * fill.trade.price * key_of(fill.trade).multiplier if fill.cash is None else fill.cash
            held[key_of(fill.trade)] += change
            newest = fill.trade.trade_id
        if cash != later.cash:  # each movement has a valuation of its own
            cash += movements.popleft().cash
        assert cash == later.cash
        assert {key: quantity for key, quantity in held.items() if quantity} == quantities(later)
    assert not fills
    assert not movements


class Feed:
    """A `PriceFeed` that, like a broker, knows each stock under one spelling only."""

    name = "feed"
    close_is_never_adjusted = True

    def __init__(self):
        self.prices = {}
        self.closing_prices = {}
        self.histories = {}
        """Each symbol's daily closes."""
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
        return [close for close in self.histories.get(symbol, []) if close.day >= since]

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
