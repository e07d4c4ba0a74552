"""What the five calls report of an account: its books, valued at the source's prices."""

from collections import defaultdict
from decimal import Decimal
from typing import Self

from paper_backend.books import Books, ticket_of
from paper_backend.database import micros, one_moment
from paper_backend.prices import PriceSource
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.holdings import Holding, cents, worth
from schemas.snapshot import Account, OptionPosition, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

_NO_PRICE = Price(bid=None, ask=None, mark=None)


class PaperAccount(Account, frozen=True, kw_only=True):
    day_pl: Decimal | None
    price_source: str


class Statement:
    """The account at one moment."""

    def __init__(self, books: Books, source: PriceSource, now: float) -> None:
        self._source, self._now, day_began = source, now, source.day_began(now)
        with one_moment(books.db):
            self._account, self._buying_power = books.account(), books.buying_power(now)
            self._holdings = books.holdings()
            self._first_day = self._account["opened_at"] >= micros(day_began)
            self._today = [] if self._first_day else [ticket_of(row) for row in books.executed(since=day_began)]
        self._prices: dict[Instrument, Price] = {}

    async def priced(self, *, or_not: bool = False) -> Self:
        """Every call asks for every price that any of them needs, so that the source sees one batch."""
        try:
            held = {holding.instrument for holding in self._holdings}
            self._prices = await self._source.prices(held | {ticket.instrument for ticket in self._today})
        except Failure:
            if not or_not:
                raise
        return self

    def account(self) -> PaperAccount:
        return PaperAccount(
            account_id=self._account["account_id"],
            balance=Decimal(self._account["balance"]),
            starting_balance=Decimal(self._account["starting_balance"]),
            buying_power=self._buying_power,
            as_of=NewYorkTime.at(int(self._now)),
            day_pl=self._day_pl(),
            price_source=self._source.name,
        )

    def stocks(self) -> list[StockPosition]:
        return [self._stock(holding) for holding in self._holdings if not holding.instrument.is_option]

    def options(self) -> list[OptionPosition]:
        return [self._option(holding) for holding in self._holdings if holding.instrument.is_option]

    def _price(self, instrument: Instrument) -> Price:
        return self._prices.get(instrument, _NO_PRICE)

    def _value(self, holding: Holding) -> Decimal | None:
        mark = self._price(holding.instrument).mark
        return None if mark is None else worth(holding.instrument, holding.quantity, mark)

    def _stock(self, holding: Holding) -> StockPosition:
        value = self._value(holding)
        gain = None if value is None else value - holding.cost
        return StockPosition(
            symbol=holding.instrument.symbol,
            quantity=holding.quantity,
            avg_price=holding.avg_price,
            current_price=self._price(holding.instrument).mark,
            market_value=value,
            unrealized_pl=gain,
            unrealized_pl_pct=None if gain is None or not holding.cost else cents(100 * gain / abs(holding.cost)),
        )

    def _option(self, holding: Holding) -> OptionPosition:
        symbol, option_type, strike, expiration = holding.instrument
        assert option_type and strike and expiration
        price, value = self._price(holding.instrument), self._value(holding)
        return OptionPosition(
            symbol=symbol,
            option_type=option_type,
            strike=strike,
            expiration=expiration,
            quantity=holding.quantity,
            avg_price=holding.avg_price,
            current_price=price.mark,
            market_value=value,
            unrealized_pl=None if value is None else value - holding.cost,
            delta=price.delta,
            gamma=price.gamma,
            theta=price.theta,
            vega=price.vega,
        )

    def _day_pl(self) -> Decimal | None:
        """Equity now, less the equity at the previous close, which is found by undoing today's trades."""
        balance = Decimal(self._account["balance"])
        equity = total([balance, *map(self._value, self._holdings)])
        if self._first_day:
            return None if equity is None else equity - Decimal(self._account["opening_equity"])
        quantities = defaultdict(Decimal, {holding.instrument: holding.quantity for holding in self._holdings})
        for ticket in self._today:
            balance -= ticket.cash_flow
            quantities[ticket.instrument] -= ticket.change
        closes = [
            (held, quantity, self._price(held).previous_close) for held, quantity in quantities.items() if quantity
        ]
        before = total([balance, *(None if close is None else worth(held, n, close) for held, n, close in closes)])
        return None if equity is None or before is None else equity - before


def pending_trades(books: Books, now: float) -> list[PendingTrade]:
    return [
        PendingTrade(
            trade_id=ticket.trade_id,
            side=ticket.side,
            quantity=ticket.quantity,
            price=ticket.price,
            expires_at=UtcTime.at(row["expires_at"] / 1e6),
            status="pending",
            **ticket.instrument.fields(),
        )
        for row in books.pending(now)
        for ticket in [ticket_of(row)]
    ]


def history(books: Books, limit: int) -> list[Trade]:
    return [
        Trade(
            trade_id=ticket.trade_id,
            side=ticket.side,
            quantity=ticket.quantity,
            price=ticket.price,
            executed_at=NewYorkTime.at(row["executed_at"] / 1e6),
            **ticket.instrument.fields(),
        )
        for row in books.executed(limit=limit)
        for ticket in [ticket_of(row)]
    ]
