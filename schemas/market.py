"""Market data: the answers of `get_quote`, `option_chain` and `market_pulse`."""

from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import msgspec

from schemas.times import NewYorkTime, UtcTime
from schemas.wire import CheckedStruct

MarketSession = Literal["PRE_MARKET", "OPEN", "POST_MARKET", "CLOSED_WEEKEND", "CLOSED_HOLIDAY", "CLOSED_EARLY"]


class Quote(CheckedStruct, frozen=True, kw_only=True):
    """One symbol's latest prices. `change` and `change_pct` are since the previous close."""

    symbol: str
    last: Decimal | None
    bid: Decimal | None = None
    ask: Decimal | None = None
    volume: int | None = None
    change: Decimal | None = None
    change_pct: Decimal | None = None
    as_of: NewYorkTime | None
    source: str | None = None
    delayed: bool | msgspec.UnsetType = msgspec.UNSET
    """True if the backend says that its prices are not real-time, and otherwise left out."""


class Quotes(msgspec.Struct, frozen=True, kw_only=True):
    """The quotes of several symbols. A symbol that has no quote is null."""

    quotes: dict[str, Quote | None]
    as_of: NewYorkTime | None = None

    @classmethod
    def of(cls, symbols: Iterable[str], found: Mapping[str, Quote]) -> "Quotes":
        """The quotes that were found for `symbols`. `as_of` is the time of the oldest."""
        oldest = min((quote.as_of for quote in found.values() if quote.as_of), default=None)
        return cls(quotes={symbol: found.get(symbol) for symbol in symbols}, as_of=oldest)


class ChainRequest(NamedTuple):
    """Asks for the `strike_count` strikes nearest the money, of `expiration` or else the nearest one."""

    symbol: str
    expiration: date | None
    strike_count: int


class Contract(CheckedStruct, frozen=True, kw_only=True):
    """One option in a chain. `iv`, the implied volatility, is a ratio and not a percentage."""

    strike: Decimal
    bid: Decimal | None
    ask: Decimal | None
    last: Decimal | None = None
    volume: int | None = None
    open_interest: int | None = None
    iv: Decimal | None = None
    delta: Decimal | None = None
    gamma: Decimal | None = None
    theta: Decimal | None = None
    vega: Decimal | None = None
    rho: Decimal | None = None


class Expiration(msgspec.Struct, frozen=True):
    """The contracts in a chain that expire on one day."""

    calls: list[Contract]
    puts: list[Contract]


class Chain(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer of `option_chain`: one underlying's options, by the day on which they expire."""

    symbol: str
    underlying_price: Decimal | None
    as_of: NewYorkTime | None
    expirations: dict[date, Expiration]
    available_expirations: list[date] | None = None
    delayed: bool = False


class PulseAlerts(msgspec.Struct, frozen=True, kw_only=True):
    """How many alerts there are of each severity.

    A platform's own pulse may put something else here, which is passed on.
    """

    critical: Any
    warning: Any
    info: Any


class Pulse(CheckedStruct, frozen=True, kw_only=True):
    """The answer of `market_pulse`. A field of type `Any` is passed on as a platform's own pulse gives it."""

    headline: str
    summary: str
    regime: Any
    health_score: Decimal | None
    active_alerts: PulseAlerts
    what_changed_since_last_report: Any
    key_numbers: Any
    generated_at: UtcTime


class Price(CheckedStruct, frozen=True, kw_only=True):
    """What the paper ledger needs to trade and value one instrument, per share."""

    bid: Decimal | None
    ask: Decimal | None
    mark: Decimal | None
    previous_close: Decimal | None = None
    delta: Decimal | None = None
    gamma: Decimal | None = None
    theta: Decimal | None = None
    vega: Decimal | None = None
    iv: Decimal | None = None
    underlying_price: Decimal | None = None
    as_of: NewYorkTime | None = None
    """When the bid and the ask were quoted, if the source says."""
    delayed: bool = False
    """Whether the source says that its prices are not real-time."""
