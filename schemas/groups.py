"""Several accounts in one view. A row's `account` is the name of the account that it is from."""

from datetime import date
from decimal import Decimal
from typing import Literal

import msgspec

from schemas.alerts import Alert
from schemas.errors import Problem
from schemas.instruments import OptionType
from schemas.snapshot import (
    SCHEMA_VERSION,
    Freshness,
    OptionPosition,
    PendingTrade,
    Position,
    Snapshot,
    StockPosition,
    Summary,
    Trade,
)
from schemas.times import NewYorkTime

MAX_MEMBERS = 100
MAX_NAME_LENGTH = 64

Mode = Literal["paper", "live"]


class MemberStock(StockPosition, frozen=True, kw_only=True):
    account: str


class MemberOption(OptionPosition, frozen=True, kw_only=True):
    account: str


class MemberPendingTrade(PendingTrade, frozen=True, kw_only=True):
    account: str


class MemberTrade(Trade, frozen=True, kw_only=True):
    account: str


class MemberAlert(Alert, frozen=True, kw_only=True):
    account: str


class CombinedPosition(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The sums of an instrument that several accounts hold. If some are long and some short, it has no `avg_price`."""

    symbol: str
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    quantity: Decimal | None
    avg_price: Decimal | None
    market_value: Decimal | None
    unrealized_pl: Decimal | None
    day_pl: Decimal | None
    accounts: list[str]


class MemberTotals(msgspec.Struct, frozen=True, kw_only=True):
    """One account of a group."""

    name: str
    account_id: str
    mode: Mode
    balance: Decimal
    equity: Decimal | None
    day_pl: Decimal | None


class MissingMember(msgspec.Struct, frozen=True, kw_only=True):
    """An account of a group that could not be read. Its id is null if its backend has not told it."""

    name: str
    account_id: str | None
    error: Problem


class GroupAccount(msgspec.Struct, frozen=True, kw_only=True):
    """The sums of the members' `Account`s, under the group's name. It is `live` if any of them is."""

    account_id: str
    balance: Decimal | None
    starting_balance: Decimal | None
    buying_power: Decimal | None
    as_of: NewYorkTime
    mode: Mode


class GroupSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """A group's whole portfolio, in the shape of a `Snapshot`. It is never stored."""

    schema_version: int = SCHEMA_VERSION
    account: GroupAccount
    summary: Summary
    freshness: Freshness
    accounts: list[MemberTotals | MissingMember]
    combined_positions: list[CombinedPosition]
    stock_positions: list[MemberStock]
    option_positions: list[MemberOption]
    pending_trades: list[MemberPendingTrade]
    recent_trades: list[MemberTrade]

    @property
    def positions(self) -> list[Position]:
        return [*self.stock_positions, *self.option_positions]

    @property
    def is_whole(self) -> bool:
        return not any(isinstance(member, MissingMember) for member in self.accounts)


AnySnapshot = Snapshot | GroupSnapshot


def name_key(name: str) -> str:
    """Equal for two spellings of the name of an account or a group."""
    return name.strip().casefold()


def account_of_row(row: object) -> str | None:
    """None if the row is not from a group."""
    return getattr(row, "account", None)
