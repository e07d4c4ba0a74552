"""The snapshot: the value in the bucket and the answer of `portfolio_status`.

The docstrings of these structs are published, because docs/specs is generated from them.
"""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import msgspec

from schemas.instruments import OptionType, Side
from schemas.times import NewYorkTime, UtcTime
from schemas.wire import CheckedStruct

SCHEMA_VERSION = 1
RECENT_TRADES = 20
"""How many of the newest trades a snapshot holds."""
MAX_ID_LENGTH = 200
FROM_A_FILE = "holdings_file"
"""The code of the warning that says how old a positions export is."""

Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]


class Account(CheckedStruct, frozen=True, kw_only=True):
    """`balance` is cash. A broker reports no `starting_balance`."""

    account_id: Id
    balance: Decimal
    starting_balance: Decimal | None
    buying_power: Decimal | None
    as_of: NewYorkTime
    mode: Literal["paper", "live"] = "paper"


class StockPosition(CheckedStruct, frozen=True, kw_only=True):
    """A holding of anything but an option. `quantity` is negative when short."""

    symbol: Id
    quantity: Decimal | None
    avg_price: Decimal | None
    current_price: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    unrealized_pl_pct: Decimal | None = None
    # Today's gain or loss. Null where the backend has no figure that can be trusted.
    day_pl: Decimal | None = None


class OptionPosition(CheckedStruct, frozen=True, kw_only=True):
    """`symbol` is the underlying. Prices and greeks are per share, of one long contract."""

    symbol: Id
    option_type: OptionType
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


Position = StockPosition | OptionPosition


class PendingTrade(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """A plan that awaits its confirm, or the unfilled part of a broker's order."""

    trade_id: Id
    symbol: Id
    side: Side
    quantity: Decimal | None
    price: Decimal | None
    expires_at: UtcTime | None
    status: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    # Absent only from a snapshot that the first release built.
    stage: Literal["planned", "awaiting_approval", "working"] | None = None
    # market, limit, stop, stop_limit, trailing_stop, or the broker's own word in lower case.
    order_type: str | None = None
    limit_price: Decimal | None = None
    stop_price: Decimal | None = None
    time_in_force: str | None = None
    # The dollars of an order that names no quantity.
    amount: Decimal | None = None
    # Shared by the legs of one order.
    order_id: Id | None = None
    # On each leg of a spread: the limit of one whole spread, per share. It is negative if that much must be received.
    net_limit_price: Decimal | None = None
    # Whether the backend says that its stop has been reached, so that a stop-limit now waits only for its limit.
    stop_triggered: bool = False


class Trade(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """One execution. An option's `price` is per share."""

    trade_id: Id
    symbol: Id
    side: Side
    quantity: Decimal
    price: Decimal
    executed_at: NewYorkTime
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    # Shared by the legs of one order, each of which has a `trade_id` of its own.
    order_id: Id | None = None


class Greeks(CheckedStruct, frozen=True, kw_only=True):
    """One underlying's totals: shares, shares per dollar, dollars per day, dollars per point of volatility."""

    delta: Decimal | None
    gamma: Decimal | None
    theta: Decimal | None
    vega: Decimal | None


class Notice(msgspec.Struct, frozen=True):
    """A warning. Readers ignore codes that they do not know."""

    code: str
    message: str


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Totals over every position. A total that depends on something unknown is null."""

    equity: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    total_pl: Decimal | None
    day_pl: Decimal | None
    greeks: dict[str, Greeks]
    warnings: list[Notice]


class Freshness(msgspec.Struct, frozen=True, kw_only=True):
    """When the calls began, how long the snapshot may be used, and the last event that it covers."""

    built_at: UtcTime
    fresh_until: UtcTime
    # The last event's sequence and timestamp in the stream: 0 and null if the account had no event.
    event_seq: int
    event_time: UtcTime | None
    # Whether the backend's separate replies are known to describe one moment, with no trade between them.
    verified: bool
    # Says, opaquely, which backend it was built from. Null in a snapshot of the first release.
    origin: str | None = None


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """One account's whole portfolio."""

    schema_version: int = SCHEMA_VERSION
    account: Account
    summary: Summary
    freshness: Freshness
    stock_positions: list[StockPosition]
    option_positions: list[OptionPosition]
    pending_trades: list[PendingTrade]
    recent_trades: list[Trade]

    @property
    def positions(self) -> list[Position]:
        return [*self.stock_positions, *self.option_positions]

    @property
    def is_from_a_file(self) -> bool:
        return any(warning.code == FROM_A_FILE for warning in self.summary.warnings)
