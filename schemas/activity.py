"""What a backend knows of an account's past: its trades, what else moved cash or holdings, and what it was worth."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

import msgspec

from schemas.snapshot import Id, OptionPosition, StockPosition, Trade
from schemas.times import UtcTime
from schemas.wire import CheckedStruct

MovementKind = Literal["deposit", "withdrawal", "transfer", "dividend", "interest", "fee", "adjustment"]
"""A `transfer` is one of securities. An `adjustment` is anything else, such as a split or a merger."""


class Fill(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """A trade, with the id that it has in a snapshot, and what else the backend knows of it."""

    trade: Trade
    cash: Decimal | None = None
    """What it added to the cash, fees included, if that may differ from its quantity times its price."""
    realized_pl: Decimal | None = None
    """At average cost. Without it, it is worked out from the position's `avg_price`."""


class Movement(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """Something other than a trade that has changed the cash or a holding."""

    movement_id: Id
    kind: MovementKind
    moved_at: UtcTime
    cash: Decimal
    """What it added to the cash."""
    transferred: Decimal | None
    """What it brought in from outside the account, which is no profit.

    It is 0 for a dividend, a fee or a split, and None for securities whose value at that time is not known.
    """
    symbols: tuple[Id, ...] = ()
    """The stocks whose quantity it may have changed, or that of any option on them."""


class ActivityPage(msgspec.Struct, frozen=True, kw_only=True):
    """Some of an account's past. Each list is oldest first, and may repeat what an earlier page had."""

    fills: Sequence[Fill] = ()
    movements: Sequence[Movement] = ()
    cursor: str
    """Asks for what follows this page, whether it has happened yet or not."""
    more: bool = False
    """Whether more has happened already."""
    starts_over: bool = False
    """The earlier pages no longer hold, as after the backend was restored from a backup. This is a first page."""
    opened_at: UtcTime | None = None
    """When the account was opened, if the pages reach back that far."""


class Valuation(CheckedStruct, frozen=True, kw_only=True):
    """The account at one past moment. A backend that knows only the equity leaves out the cash and the positions."""

    at: UtcTime
    equity: Decimal | None
    cash: Decimal | None = None
    stock_positions: Sequence[StockPosition] = ()
    option_positions: Sequence[OptionPosition] = ()
    newest_trade_id: Id | None = None
    """The last trade that the cash and the positions include."""


class ValuationPage(msgspec.Struct, frozen=True, kw_only=True):
    """Oldest first, and no two at the same time."""

    valuations: Sequence[Valuation] = ()
    more: bool = False
    """Whether there are others after the last of these."""
