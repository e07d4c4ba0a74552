"""The answers to questions about an account's past."""

from datetime import date
from decimal import Decimal

import msgspec

from schemas.alerts import Alert
from schemas.instruments import OptionType
from schemas.snapshot import Notice, PendingTrade, Trade
from schemas.times import NewYorkTime, UtcTime


class PastTrade(Trade, frozen=True, kw_only=True, omit_defaults=True):
    """Only a trade that reduces a position has `realized_pl`. It is null if the position's cost is not known."""

    realized_pl: Decimal | msgspec.UnsetType | None = msgspec.UNSET
    account: str | None = None
    """Only in a group's answer."""


class _InstrumentRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    symbol: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    account: str | None = None
    """Only in a group's answer."""


class QuantityChange(_InstrumentRow, frozen=True, kw_only=True):
    """What was not held has the quantity 0."""

    quantity_before: Decimal | None
    quantity_after: Decimal | None


class Mover(_InstrumentRow, frozen=True, kw_only=True):
    """The change in a position's market value. That includes what was bought or sold, so it is not a profit."""

    value_change: Decimal


class Changes(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `portfolio_changes`."""

    from_: UtcTime = msgspec.field(name="from")
    to: UtcTime
    equity_change: Decimal | None
    cash_change: Decimal | None
    net_deposits: Decimal | None
    trades: list[PastTrade]
    positions: list[QuantityChange]
    movers: list[Mover]
    orders_added: list[PendingTrade]
    orders_ended: list[PendingTrade]
    alerts: list[Alert]
    warnings: list[Notice]
    omitted_trades: int = 0


class Benchmark(msgspec.Struct, frozen=True):
    """The change in a stock's price, without its dividends."""

    symbol: str
    return_pct: Decimal | None


class MemberPerformance(msgspec.Struct, frozen=True, kw_only=True):
    """How one account of a group did, from where its own records begin."""

    name: str
    from_: NewYorkTime = msgspec.field(name="from")
    start_equity: Decimal | None
    end_equity: Decimal | None
    net_deposits: Decimal | None
    pl: Decimal | None
    return_pct: Decimal | None


class Performance(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `portfolio_history`. Only a group's has `accounts`."""

    from_: NewYorkTime = msgspec.field(name="from")
    to: NewYorkTime
    start_equity: Decimal | None
    end_equity: Decimal | None
    net_deposits: Decimal | None
    pl: Decimal | None
    return_pct: Decimal | None
    realized_pl: Decimal | None
    max_drawdown_pct: Decimal | None
    benchmark: Benchmark | None
    points: list[tuple[NewYorkTime, Decimal]]
    warnings: list[Notice]
    accounts: list[MemberPerformance] = []


class TradesPage(msgspec.Struct, frozen=True, kw_only=True):
    """The answer of `list_trades`. `realized_pl` is that of all pages."""

    trades: list[PastTrade]
    realized_pl: Decimal | None
    next_offset: int | None
    warnings: list[Notice]
