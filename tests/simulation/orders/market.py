"""The account at its venue: moving prices, and orders that fill in parts, are rejected late or expire.

It checks no holdings, so a `sell` of more than is held opens a short, as at Alpaca.
"""

import asyncio
from decimal import Decimal
from typing import NamedTuple

from schemas.rules.assembly import AccountReplies, FillProgress, RecentTrades
from schemas.snapshot import Account, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime
from tests.simulation.loop import now
from tests.simulation.orders.record import HALF_SPREAD, Fill, Placed, Terms
from tests.simulation.world import ACCOUNT

CENT = Decimal("0.01")
LOCK_SECONDS = 60


class Lags(NamedTuple):
    """The seconds by which each list is behind."""

    positions: float = 0
    orders: float = 0
    history: float = 0


class PlatformPlan(NamedTuple):
    terms: Terms
    price: Decimal
    expires: float


def term_fields(terms):
    """As plans, pending trades and answers spell them."""
    fields = {"symbol": terms.symbol, "side": "buy" if terms.side == "buy" else "sell"}
    if terms.is_market:
        return fields
    order_type = "limit" if terms.limit else "stop"
    return fields | {
        "order_type": order_type,
        "limit_price": terms.limit,
        "stop_price": terms.stop,
        "time_in_force": "day",
    }


def average_price(order):
    if not order.fills:
        return None
    return sum(fill.quantity * fill.price for fill in order.fills) / order.filled()


class Market:
    def __init__(self, record, random, latency, lags, on_change):
        self.record = record
        self.random = random
        self.latency = latency
        self.lags = lags
        self.on_change = on_change
        self.is_platform = record.venue == "platform"
        self.fault_rate = 0
        self.down_until = 0
        self.no_quotes_until = 0
        self.orders = {}
        self.plans = {}
        """A platform's, until they are confirmed or cancelled."""
        self.agent_ids = {}
        """What the agent calls each plan: the id of the first one, if the gate has planned it again."""
        self._ids_given = 0
        record.prices.append((0, dict.fromkeys(record.held, Decimal(100))))

    def new_id(self):
        self._ids_given += 1
        return f"v{self._ids_given}"

    def price(self, symbol):
        return self.record.prices[-1][1][symbol]

    def price_for(self, terms):
        return self.price(terms.symbol) + terms.sign * HALF_SPREAD

    def move(self):
        """Each price changes by up to 1.5%, and the resting orders meet it."""
        factors = {symbol: 1 + Decimal(self.random.randint(-15, 15)) / 1000 for symbol in self.record.held}
        prices = {symbol: (self.price(symbol) * factor).quantize(CENT) for symbol, factor in factors.items()}
        self.record.prices.append((now(), prices))
        for order in self.record.orders:
            if order.state == "open" and order.request and self.random.random() < 0.03:
                self.end(order, "expired")
            self._match(order)

    def place(self, order_id, terms, request=None, locked_price=None):
        order = Placed(order_id, terms, now(), request, locked_price)
        self.orders[order_id] = order
        self.record.orders.append(order)
        later = asyncio.get_running_loop().call_later
        if self.is_platform:
            self._match(order)
        elif self.random.random() < 0.1:
            later(self.random.uniform(0, 3), self._reject, order)
        else:
            later(self.random.choice([0.01, 0.3, 4]), self._match, order)
        self.on_change()
        return order

    def end(self, order, state):
        if order.state == "open":
            order.state = state
            order.ended = now()
            self.on_change()

    def _reject(self, order):
        if not order.fills:
            self.end(order, "rejected")

    def _match(self, order):
        terms = order.terms
        price = order.locked_price or self.price_for(terms)
        if order.state != "open":
            return
        if terms.limit and terms.sign * (price - terms.limit) > 0:
            return
        if terms.stop and not order.fills and terms.sign * (price - terms.stop) < 0:
            return
        quantity = terms.quantity - order.filled()
        if not self.is_platform and self.random.random() < 0.3:
            quantity = Decimal(self.random.randint(1, int(quantity)))
        order.fills.append(Fill(now(), quantity, price))
        if order.filled() == terms.quantity:
            self.end(order, "filled")
        else:
            self.on_change()

    def balances(self):
        """The account and its stocks."""
        seen = now() - self.lags.positions
        cash = self.record.cash_at(seen)
        as_of = NewYorkTime.at(now())
        account = Account(account_id=ACCOUNT, balance=cash, starting_balance=None, buying_power=cash, as_of=as_of)
        held = {symbol: self.record.held_at(symbol, seen) for symbol in self.record.held}
        return account, [self._position(symbol, quantity) for symbol, quantity in held.items() if quantity]

    def _position(self, symbol, quantity):
        price = self.price(symbol)
        return StockPosition(
            symbol=symbol,
            quantity=quantity,
            avg_price=price,
            current_price=price,
            market_value=quantity * price,
            unrealized_pl=Decimal(0),
        )

    def pending(self):
        """The rows, and at a broker how far each has filled."""
        seen = now() - self.lags.orders
        rows = []
        progress = {}
        for order in self.record.orders:
            terms = order.terms
            if order.arrived <= seen < order.ended:
                rows.append(_row(order.order_id, terms, order.unfilled(seen), terms.limit or terms.stop, None))
                progress[order.order_id] = FillProgress(order.order_id, order.filled(seen))
        for plan_id, plan in self.plans.items():
            if now() < plan.expires:
                rows.append(_row(plan_id, plan.terms, plan.terms.quantity, plan.price, UtcTime.at(plan.expires)))
        return rows, {} if self.is_platform else progress

    def history(self):
        seen = now() - self.lags.history
        fills = [
            (fill, number, order)
            for order in self.record.orders
            for number, fill in enumerate(order.fills)
            if fill.time <= seen
        ]
        fills.sort(key=lambda each: each[0].time, reverse=True)
        filled = {order.order_id: order.filled(seen) for order in self.record.orders}
        return RecentTrades([self._trade(*each) for each in fills[:20]], filled=filled)

    def _trade(self, fill, number, order):
        return Trade(
            trade_id=order.order_id if self.is_platform else f"{order.order_id}.{number}",
            order_id=None if self.is_platform else order.order_id,
            symbol=order.terms.symbol,
            side=term_fields(order.terms)["side"],
            quantity=fill.quantity,
            price=fill.price,
            executed_at=NewYorkTime.at(fill.time),
        )


def account_replies(balances, pending):
    account, stocks = balances
    rows, progress = pending
    return AccountReplies(account=account, stocks=stocks, options=[], pending=rows, progress=progress)


def _row(trade_id, terms, quantity, price, expires_at):
    return PendingTrade(
        trade_id=trade_id,
        quantity=quantity,
        price=price,
        expires_at=expires_at,
        status="pending",
        stage="working" if expires_at is None else "planned",
        **term_fields(terms),
    )
