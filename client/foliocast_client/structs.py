"""The snapshot, the events, and their parts. Amounts are exact, and what is unknown is None.

A field that this version does not know is ignored. A word such as `side` or `stage` is a plain `str`, because a later
foliocast may have more of them.
"""

# Generated from foliocast's `schemas` by scripts/specs.py. Do not edit.

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from msgspec import Struct

from foliocast_client._wire import AwareDatetime, Message

__all__ = [
    "Account",
    "Alert",
    "AlertEvent",
    "Event",
    "EventData",
    "Freshness",
    "Greeks",
    "Leg",
    "Notice",
    "OptionPosition",
    "PendingTrade",
    "Snapshot",
    "StockPosition",
    "Summary",
    "Trade",
]


class Account(Struct, frozen=True, kw_only=True):
    """`balance` is cash. A broker reports no `starting_balance`."""

    account_id: str
    balance: Decimal
    starting_balance: Decimal | None
    buying_power: Decimal | None
    as_of: AwareDatetime
    # Known values: live, paper.
    mode: str = "paper"


class Greeks(Struct, frozen=True, kw_only=True):
    """One underlying's totals: shares, shares per dollar, dollars per day, dollars per point of volatility."""

    delta: Decimal | None
    gamma: Decimal | None
    theta: Decimal | None
    vega: Decimal | None


class Notice(Struct, frozen=True, kw_only=True):
    """A warning. Readers ignore codes that they do not know."""

    code: str
    message: str


class Summary(Struct, frozen=True, kw_only=True):
    """Totals over every position. A total that depends on something unknown is null."""

    equity: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    total_pl: Decimal | None
    day_pl: Decimal | None
    greeks: Mapping[str, Greeks]
    warnings: tuple[Notice, ...]


class Freshness(Struct, frozen=True, kw_only=True):
    """When the calls began, how long the snapshot may be used, and the last event that it covers."""

    built_at: AwareDatetime
    fresh_until: AwareDatetime
    # The last event's sequence and timestamp in the stream: 0 and null if the account had no event.
    event_seq: int
    event_time: AwareDatetime | None
    # Whether the backend's separate replies are known to describe one moment, with no trade between them.
    verified: bool
    # Says, opaquely, which backend it was built from. Null in a snapshot of the first release.
    origin: str | None = None


class StockPosition(Struct, frozen=True, kw_only=True):
    """A holding of anything but an option. `quantity` is negative when short."""

    symbol: str
    quantity: Decimal | None
    avg_price: Decimal | None
    current_price: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    unrealized_pl_pct: Decimal | None = None
    # Today's gain or loss. Null where the backend has no figure that can be trusted.
    day_pl: Decimal | None = None


class OptionPosition(Struct, frozen=True, kw_only=True):
    """`symbol` is the underlying. Prices and greeks are per share, of one long contract."""

    symbol: str
    # Known values: call, put.
    option_type: str
    strike: Decimal
    expiration: date
    quantity: Decimal | None
    avg_price: Decimal | None
    current_price: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    delta: Decimal | None = None
    gamma: Decimal | None = None
    theta: Decimal | None = None
    vega: Decimal | None = None
    day_pl: Decimal | None = None
    # The implied volatility, as a ratio.
    iv: Decimal | None = None
    underlying_price: Decimal | None = None


class PendingTrade(Struct, frozen=True, kw_only=True):
    """A plan that awaits its confirm, or the unfilled part of a broker's order."""

    trade_id: str
    symbol: str
    # Known values: buy, sell.
    side: str
    quantity: Decimal | None
    price: Decimal | None
    expires_at: AwareDatetime | None
    status: str
    # Known values: call, put.
    option_type: str | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    # Absent only from a snapshot that the first release built.
    # Known values: awaiting_approval, planned, working.
    stage: str | None = None
    # market, limit, stop, stop_limit, trailing_stop, or the broker's own word in lower case.
    order_type: str | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: str | None = None
    # The dollars of an order that names no quantity.
    amount: Decimal | None = None
    # Shared by the legs of one order.
    order_id: str | None = None
    # On each leg of a spread: the limit of one whole spread, per share. It is negative if that much must be received.
    net_limit_price: Decimal | None = None
    # Whether the backend says that its stop has been reached, so that a stop-limit now waits only for its limit.
    stop_triggered: bool = False


class Trade(Struct, frozen=True, kw_only=True):
    """One execution. An option's `price` is per share."""

    trade_id: str
    symbol: str
    # Known values: buy, sell.
    side: str
    quantity: Decimal
    price: Decimal
    executed_at: AwareDatetime
    # Known values: call, put.
    option_type: str | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    # Shared by the legs of one order, each of which has a `trade_id` of its own.
    order_id: str | None = None


class Snapshot(Message, frozen=True, kw_only=True):
    """One account's whole portfolio."""

    schema_version: int = 1
    account: Account
    summary: Summary
    freshness: Freshness
    stock_positions: tuple[StockPosition, ...]
    option_positions: tuple[OptionPosition, ...]
    pending_trades: tuple[PendingTrade, ...]
    recent_trades: tuple[Trade, ...]


class Leg(Struct, frozen=True, kw_only=True):
    """One option of a spread. `ratio` is its contracts in one spread."""

    # Known values: buy, sell, sell_short.
    side: str
    # Known values: call, put.
    option_type: str
    strike: Decimal
    expiration: date
    ratio: int = 1


class EventData(Struct, frozen=True, kw_only=True):
    """What the announcer knows. The worker never reads it; recordings do."""

    trade_id: str | None = None
    symbol: str | None = None
    # Known values: buy, sell.
    side: str | None = None
    quantity: Decimal | None = None
    price: Decimal | None = None
    # Known values: call, put.
    option_type: str | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    expires_at: AwareDatetime | None = None
    reason: str | None = None
    # The cash that came without a trade, or if it is negative, that left. `reason` then says what kind it was.
    amount: Decimal | None = None
    # The order that a fill belongs to, if the fill has a `trade_id` of its own.
    order_id: str | None = None
    # These are in the events of an order that is not yet filled. Its legs' sides are `buy` or `sell` too.
    # Known values: limit, market, stop, stop_limit.
    order_type: str | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    # Known values: day, gtc.
    time_in_force: str | None = None
    legs: tuple[Leg, ...] | None = None


class Event(Message, frozen=True, kw_only=True):
    """A signal that the account in `subject` changed. Equal `id`s collapse in the stream."""

    specversion: str = "1.0"
    id: str
    source: str
    type: str
    subject: str
    time: AwareDatetime
    data: EventData = EventData()


class Alert(Struct, frozen=True, kw_only=True):
    """It fires once, at the first snapshot in which `metric` is beyond `threshold`."""

    alert_id: str
    # Known values: armed, fired.
    status: str
    # Known values: day_pl, day_pl_pct, days_to_expiration, delta, equity, price, unrealized_pl_pct, weight_pct.
    metric: str
    symbol: str | None = None
    # Known values: above, below.
    direction: str
    threshold: Decimal
    note: str | None = None
    # Once it has fired: the time of the snapshot that fired it, and the figure there.
    fired_at: AwareDatetime | None = None
    value: Decimal | None = None


class AlertEvent(Message, frozen=True, kw_only=True):
    """An alert of the account in `subject` has fired. The event may come more than once, always with the same `id`."""

    specversion: str = "1.0"
    id: str
    source: str
    # Known values: alert.fired.
    type: str = "alert.fired"
    subject: str
    time: AwareDatetime
    data: Alert
