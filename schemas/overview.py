"""A portfolio as the web page shows it. The page works out no figure itself. None of this is public."""

from datetime import date
from decimal import Decimal
from typing import Literal

import msgspec

from schemas.groups import MemberTotals, MissingMember
from schemas.instruments import OptionType
from schemas.snapshot import Greeks, Notice, PendingTrade, Trade
from schemas.times import NewYorkTime


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """What one position, or all of those in one underlying, come to."""

    market_value: Decimal | None
    weight_pct: Decimal | None
    day_pl: Decimal | None
    unrealized_pl: Decimal | None
    unrealized_pl_pct: Decimal | None


class PositionRow(Figures, frozen=True, kw_only=True, omit_defaults=True):
    """An option's greeks are per share, as in a snapshot."""

    quantity: Decimal | None
    avg_price: Decimal | None
    price: Decimal | None
    account: str | None = None
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    days_left: int | None = None
    iv_pct: Decimal | None = None
    greeks: Greeks | None = None


class Underlying(Figures, frozen=True, kw_only=True, omit_defaults=True):
    """Its shares come first in `rows`, and then its options. Only one with options has `greeks`."""

    symbol: str
    quantity: Decimal | None
    """Of its shares, in all accounts."""
    price: Decimal | None
    rows: list[PositionRow]
    greeks: Greeks | None = None


class Share(msgspec.Struct, frozen=True, kw_only=True):
    """One part of the allocation."""

    kind: Literal["underlying", "others", "cash"]
    label: str
    value: Decimal | None
    weight_pct: Decimal | None


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    """All that one snapshot tells."""

    name: str
    mode: Literal["paper", "live", "mixed"]
    has_database: bool
    dated: NewYorkTime | None
    """The `as_of` of figures that were old when they were read, as an export's are."""
    age_ms: int
    fresh_for_ms: int
    """The age from which it has expired."""
    verified: bool
    holdings_version: str
    """It changes when a trade or cash has moved, and so when the history is worth asking for again."""
    equity: Decimal | None
    day_pl: Decimal | None
    day_pl_pct: Decimal | None
    total_pl: Decimal | None
    unrealized_pl: Decimal | None
    cash: Decimal | None
    buying_power: Decimal | None
    warnings: list[Notice]
    accounts: list[MemberTotals | MissingMember]
    """Of a group."""
    underlyings: list[Underlying]
    """The largest first."""
    allocation: list[Share]
    orders: list[list[PendingTrade]]
    """The legs of each."""
    short_sales: list[tuple[str | None, str]]
    """The account and `trade_id` of each leg that sells what is neither held nor being bought."""
    omitted_orders: int
    recent_trades: list[Trade]
