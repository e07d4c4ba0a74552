"""What happened in a run, as plain data. Times are true seconds since the epoch."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

HALF_SPREAD = Decimal("0.05")
"""The bid and the ask are this far from the price."""


class Terms(NamedTuple):
    symbol: str
    side: str
    quantity: Decimal
    limit: Decimal | None = None
    stop: Decimal | None = None

    @property
    def sign(self):
        return 1 if self.side == "buy" else -1

    @property
    def is_market(self):
        return self.limit is None and self.stop is None


class Fill(NamedTuple):
    time: float
    quantity: Decimal
    price: Decimal


@dataclass
class Call:
    """An agent's plan, confirm or cancel. `answer` is the JSON that it got, or None if its gateway died."""

    verb: str
    trade_id: str | None
    began: float
    ended: float = math.inf
    answer: dict | None = None


@dataclass
class Request:
    """One that can place an order: a broker's submit, or a platform's confirm."""

    trade_id: str
    """As the agent knows it."""
    call: Call
    left: float
    fate: str


@dataclass
class Placed:
    """An order at the venue. One of the owner's own has no `request`."""

    order_id: str
    terms: Terms
    arrived: float
    request: Request | None = None
    locked_price: Decimal | None = None
    fills: list[Fill] = field(default_factory=list)
    ended: float = math.inf
    state: str = "open"

    def filled(self, by=math.inf):
        return sum((fill.quantity for fill in self.fills if fill.time <= by), Decimal(0))

    def unfilled(self, at):
        """What may still fill."""
        return self.terms.quantity - self.filled(at) if self.arrived <= at < self.ended else Decimal(0)


@dataclass
class Act:
    """A person's. `outcome` is `done`, `refused`, or `unknown` if the database failed."""

    verb: str
    trade_id: str | None
    shown: str | None
    began: float
    ended: float = math.inf
    outcome: str = "unknown"


@dataclass
class Record:
    venue: str
    rules: dict
    snapshot_age: float
    """How far behind a snapshot can be: its TTL, and the lag of the venue's lists."""
    cash: Decimal
    held: dict
    """At the start, as is `cash`."""
    prices: list = field(default_factory=list)
    """(time, price by symbol), oldest first."""
    calls: list[Call] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    orders: list[Placed] = field(default_factory=list)
    acts: list[Act] = field(default_factory=list)
    freezes: list = field(default_factory=list)
    """(from, until) of each gateway that stood still."""
    deaths: int = 0
    audit: list = field(default_factory=list)
    """(time, action, trade_id) of each line of the audit trail."""

    def held_at(self, symbol, time):
        own = (order for order in self.orders if order.terms.symbol == symbol)
        return self.held[symbol] + sum(order.terms.sign * order.filled(time) for order in own)

    def cash_at(self, time):
        fills = ((order.terms.sign, fill) for order in self.orders for fill in order.fills if fill.time <= time)
        return self.cash - sum(sign * fill.quantity * fill.price for sign, fill in fills)
