"""The paper account of `foliocast web --demo`: a year of trades and deposits, at the simulated market's past prices."""

import calendar
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from backends.brokerage.calendar import is_trading_day
from foliocast.home.databases import paper_database
from paper_backend import accounts, recorded_trades, transfers
from paper_backend.ledger import Ledger
from paper_backend.order_pricing import new_trade_id
from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument, OptionType
from schemas.orders import OrderSide, plain_side
from schemas.rules.holdings import Ticket
from schemas.times import NewYorkTime, new_york_midnight

ACCOUNT_ID = "demo"
DAY = 86_400


class _Investor:
    """Acts on the day that `go_to` last chose."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        self._ledger = ledger
        self._today = now
        self._now = now
        self._prices = SimulatedPrices(lambda: self._now)

    def go_to(self, days_ago: int) -> None:
        """A time in that day's session, or in the last one before it."""
        day = self._today - days_ago * DAY
        while not is_trading_day(NewYorkTime.at(day).date()):
            day -= DAY
        seconds_after_ten = days_ago * 7919 % (5 * 3600)  # a prime, so that the time of day differs from day to day
        self._now = new_york_midnight(day) + 10 * 3600 + seconds_after_ten
        transfers.catch_up(self._ledger.db, self._now)

    def deposit(self, dollars: int) -> None:
        transfers.deposit(self._ledger, Decimal(dollars), self._now)

    def invest(self, **dollars: int) -> None:
        for symbol, amount in dollars.items():
            self.trade("buy", max(1, round(amount / self._price(symbol))), Instrument(symbol))

    def sell_part(self, symbol: str, percent: int) -> None:
        held = self._ledger.holding(Instrument(symbol)).quantity
        self.trade("sell", int(held * percent / 100), Instrument(symbol))

    def option(self, symbol: str, option_type: OptionType, strike_pct: int, weeks_from_today: int) -> Instrument:
        strike = 5 * round(self._price(symbol) * strike_pct / 500)
        return Instrument(symbol, option_type, Decimal(strike), self._friday_in(weeks_from_today))

    def trade(self, side: OrderSide, quantity: int, instrument: Instrument) -> None:
        self._now += 97
        quote = self._prices.price_at(instrument, self._now)
        price = quote.ask if side == "buy" else quote.bid
        assert price is not None
        ticket = Ticket(new_trade_id(), instrument, plain_side(side), Decimal(quantity), price)
        recorded_trades.fill(self._ledger, ticket, self._now, sells_short=side == "sell_short")

    def _price(self, symbol: str) -> Decimal:
        return self._prices.mark_at(Instrument(symbol), self._now)

    def _friday_in(self, weeks: int) -> date:
        today = NewYorkTime.at(self._today).date()
        return today + timedelta(weeks=weeks, days=(calendar.FRIDAY - today.weekday()) % 7)


def create(path: Path, token: str, now: float) -> None:
    with paper_database(path) as db:
        accounts.open_account(db, token, "simulated", now - 372 * DAY, ACCOUNT_ID)
        _trade_for_a_year(_Investor(Ledger(db, ACCOUNT_ID), now))


def _trade_for_a_year(investor: _Investor) -> None:
    investor.go_to(368)
    investor.invest(VTI=18_000, MSFT=7000, NVDA=6000, BND=8000, XOM=4000)
    investor.trade("buy", 100, Instrument("AAPL"))
    investor.go_to(322)
    investor.invest(GOOGL=5000, JPM=4500)
    investor.go_to(275)
    investor.deposit(10_000)
    investor.invest(QQQ=7000)
    investor.go_to(221)
    investor.sell_part("XOM", 100)
    investor.invest(GLD=5000)
    investor.go_to(180)
    investor.deposit(10_000)
    investor.invest(AMZN=5000, V=3500)
    investor.go_to(133)
    investor.sell_part("NVDA", 25)
    investor.invest(JNJ=3000)
    investor.go_to(88)
    investor.deposit(10_000)
    investor.invest(VTI=5000, META=3500)
    investor.go_to(41)
    investor.sell_part("BND", 50)
    investor.go_to(19)
    investor.trade("sell_short", 1, investor.option("AAPL", "call", 108, weeks_from_today=4))
    investor.go_to(11)
    investor.trade("buy", 2, investor.option("QQQ", "put", 97, weeks_from_today=8))
    investor.trade("sell_short", 2, investor.option("QQQ", "put", 91, weeks_from_today=8))
    investor.go_to(4)
    investor.trade("buy", 1, investor.option("NVDA", "call", 105, weeks_from_today=11))
