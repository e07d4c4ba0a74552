"""What the calls for the account and its positions report: its ledger, valued at the source's prices."""

import math
from decimal import Decimal
from functools import cached_property
from itertools import chain

import msgspec

from paper_backend.database import read_transaction
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_checks import ONLY_REDUCING
from paper_backend.position_rows import option_row, stock_row
from paper_backend.prices import NO_PRICE, PriceSource
from paper_backend.quote_age import quoted_before, rolled_over
from paper_backend.splits.watch import SplitWatch
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.buying_power import BuyingPower
from schemas.rules.holdings import Holding, worth
from schemas.snapshot import Account, Notice, OptionPosition, StockPosition
from schemas.times import NewYorkTime, UtcTime


class PaperAccount(Account, frozen=True, kw_only=True):
    """The answer of the account route, with the optional fields of the platform API."""

    day_pl: Decimal | None
    price_source: str
    backend_id: str
    ledger_id: str
    books_id: str
    prices_delayed: bool
    old_prices: dict[str, NewYorkTime]
    """The positions whose prices are from before the previous trading day, each with its price's time."""
    warnings: list[Notice]
    rate_limit: int = 0
    """0 tells a worker that this backend has no limit on requests."""


class _Figures(msgspec.Struct, frozen=True):
    """What one instrument is worth to the account, and what it has gained today. None if a price is missing."""

    value: Decimal | None
    day_pl: Decimal | None


class Statement:
    """An account at one moment. Whatever needs a price is None until `fetch_prices` has succeeded.

    Each of its mappings is by the instrument's key.
    """

    def __init__(self, ledger: Ledger, source: PriceSource, watch: SplitWatch, now: float) -> None:
        self._ledger = ledger
        self._watch = watch
        self._source = source
        self._now = now
        self._day_began = source.day_began(now)
        self._previous_day_began = source.day_began(self._day_began - 1)
        self._prices: dict[Instrument, Price] = {}
        self._doubts: dict[str, Notice] = {}
        self._read_books()

    def _read_books(self) -> None:
        ledger = self._ledger
        with read_transaction(ledger.db):
            self._split_count = self._watch.split_count(ledger)
            self._account = ledger.account()
            self._books_id = ledger.books_id()
            orders = OrderBook(ledger).open_orders(self._now)
            self._orders = [order.terms for order in orders]
            self._first_order_ends = min((order.ends_at for order in orders), default=math.inf)
            self._holdings = {holding.instrument.key: holding for holding in ledger.holdings()}
            self._traded_today = ledger.traded_since(self._day_began)
            self._opened_today = self._account.opened_at >= UtcTime.at(self._day_began)
            self._opening_prices = ledger.opening_prices() if self._opened_today else {}
            self._income_today = ledger.income_since(self._day_began)

    async def fetch_prices(self) -> None:
        """Raises `Failure` if the source cannot be asked.

        Each of the five calls asks for every price that any of them needs, so that the source sees one batch.
        """
        checked = await self._watch.prices(self._ledger, self._source, self._wanted())
        while self._watch.split_count(self._ledger) != self._split_count:
            self._read_books()
            checked = await self._watch.prices(self._ledger, self._source, self._wanted())
        self._doubts = checked.doubts
        self._prices = {
            key: rolled_over(price, self._day_began, self._previous_day_began) for key, price in checked.prices.items()
        }

    def _wanted(self) -> list[Instrument]:
        held = [holding.instrument for holding in self._holdings.values()]
        underlyings = [Instrument(option.symbol) for option in held if option.is_option]
        held_overnight = [net.instrument for key, net in self._traded_today.items() if self._quantity_overnight(key)]
        # The last spelling wins, and a holding's own is the one that the source is known to have had a price for.
        wanted = {instrument.key: instrument for instrument in (*underlyings, *held_overnight, *held)}
        return list(wanted.values())

    def is_current_at(self, now: float) -> bool:
        """Whether it is still the same second, and none of its orders has ended since."""
        return self._now <= now < min(math.floor(self._now) + 1, self._first_order_ends)

    def account(self, backend_id: str, ledger_id: str) -> PaperAccount:
        power = BuyingPower(self._account.balance, self._holdings.values(), self._orders, self._prices)
        return PaperAccount(
            account_id=self._account.account_id,
            balance=self._account.balance,
            starting_balance=self._account.starting_balance,
            buying_power=power.available,
            as_of=NewYorkTime.at(int(self._now)),
            day_pl=self._day_pl(),
            price_source=self._source.name,
            backend_id=backend_id,
            ledger_id=ledger_id,
            books_id=self._books_id,
            prices_delayed=any(price.delayed for price in self._prices.values()),
            old_prices=self._old_prices(),
            warnings=[*self._split_warnings(), *_warnings_of(power)],
        )

    def stocks(self) -> list[StockPosition]:
        return [self._stock(key, holding) for key, holding in self._holdings.items() if not key.is_option]

    def options(self) -> list[OptionPosition]:
        return [self._option(key, holding) for key, holding in self._holdings.items() if key.is_option]

    def _split_warnings(self) -> list[Notice]:
        """A stored suspicion also holds while the source is down, and for a stock that is only ordered."""
        ordered = (order.instrument for order in self._orders)
        held = (holding.instrument for holding in self._holdings.values())
        return list((self._watch.suspicions(self._ledger, chain(ordered, held)) | self._doubts).values())

    def _price(self, instrument: Instrument) -> Price:
        return self._prices.get(instrument.key, NO_PRICE)

    @cached_property
    def _figures(self) -> dict[Instrument, _Figures]:
        """Of all that is held or was traded today."""
        return {key: self._figures_of(key) for key in self._holdings | self._traded_today}

    def _figures_of(self, key: Instrument) -> _Figures:
        """The day's gain is the value now and the cash from today's trades, less the value at the previous close.

        On the day that a copy is opened, its opening takes the place of that close.
        """
        price = self._prices.get(key, NO_PRICE)
        holding = self._holdings.get(key)
        if holding is None:
            value = Decimal(0)
        elif price.mark is None:
            return _Figures(value=None, day_pl=None)
        else:
            value = worth(key, holding.quantity, price.mark)
        traded = self._traded_today.get(key)
        day_pl = value if traded is None else value + traded.cash_flow
        if key in self._opening_prices:
            return _Figures(value, day_pl - self._opening_prices[key].value)
        overnight = self._quantity_overnight(key)
        if not overnight:
            return _Figures(value, day_pl)
        if price.previous_close is None:
            return _Figures(value, day_pl=None)
        return _Figures(value, day_pl - worth(key, overnight, price.previous_close))

    def _stock(self, key: Instrument, holding: Holding) -> StockPosition:
        figures = self._figures[key]
        return stock_row(holding, self._prices.get(key, NO_PRICE), figures.value, figures.day_pl)

    def _option(self, key: Instrument, holding: Holding) -> OptionPosition:
        figures = self._figures[key]
        underlying_price = self._underlying_price(holding.instrument)
        return option_row(holding, self._price(holding.instrument), figures.value, underlying_price, figures.day_pl)

    def _underlying_price(self, option: Instrument) -> Decimal | None:
        stock = self._price(Instrument(option.symbol))
        if stock.mark is None or quoted_before(stock, self._previous_day_began):
            return self._price(option).underlying_price
        return stock.mark

    def _old_prices(self) -> dict[str, NewYorkTime]:
        old = {}
        for key, holding in self._holdings.items():
            price = self._prices.get(key, NO_PRICE)
            if price.as_of is not None and quoted_before(price, self._previous_day_began):
                old[str(holding.instrument)] = price.as_of
        return old

    def _day_pl(self) -> Decimal | None:
        """The day's gain on all that is held or was traded today, and its income. Deposits are no part of it."""
        if not self._opened_today:
            gains = [figures.day_pl for figures in self._figures.values()]
            return total([*gains, self._income_today])
        # An account that opened today has no previous close.
        values = [figures.value for figures in self._figures.values()]
        return total([self._account.balance, *values, -self._account.opening_equity])

    def _quantity_overnight(self, key: Instrument) -> Decimal:
        """What was held before today's trades."""
        holding = self._holdings.get(key)
        held = Decimal(0) if holding is None else holding.quantity
        traded = self._traded_today.get(key)
        return held if traded is None else held - traded.change


def _warnings_of(power: BuyingPower) -> list[Notice]:
    available = power.available
    if available is None:
        return [
            Notice("unknown_buying_power", f"Buying power is null, because {power.unknown_because}. {ONLY_REDUCING}")
        ]
    if available < 0:
        message = f"The cash is {-available:,f} short of what collateral and open orders need. {ONLY_REDUCING}"
        return [Notice("negative_buying_power", message)]
    return []
