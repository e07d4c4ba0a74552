"""Alpaca's activities as the history's fills and movements."""

import contextlib
from datetime import date, datetime, time
from decimal import Decimal

from msgspec.structs import replace

from backends.alpaca import parsing
from backends.alpaca.activities import Activity, read_activity
from backends.brokerage.entries import Entry, UnplacedTransfer, adjustment, cash_transfer, fill_for_cash
from backends.brokerage.rows import Row
from schemas.activity import Fill, Movement, MovementKind
from schemas.instruments import signed
from schemas.symbols import is_bond
from schemas.times import NEW_YORK, UtcTime

_GAINS_AND_LOSSES: dict[str, MovementKind] = {
    **dict.fromkeys(("DIV", "DIVCGL", "DIVCGS", "DIVROC", "DIVTXEX", "CGD"), "dividend"),
    "INT": "interest",
    **dict.fromkeys(("FEE", "CFEE", "DIVFEE", "PTC", "PTR"), "fee"),
    **dict.fromkeys(("DIVFT", "DIVNRA", "DIVTW", "INTNRA", "INTTW", "WH"), "fee"),  # taxes that were withheld
}
_OPTION_ENDS = ("OPEXP", "OPASN", "OPEXC")
_SHARES_OF_AN_OPTION = "OPTRD"
_ADJUSTMENTS = ("SPLIT", "SPIN", "MA", "NC", "REORG", "VOF", "OPCA", "OPCSH", _SHARES_OF_AN_OPTION, *_OPTION_ENDS)
_END_OF_TRADING = time(20)


def entries_of_fill(row: Row) -> list[Entry]:
    trade = parsing.read_trade(row)
    if trade is None:
        return _unreadable_fill(row)
    coin, slash, paid_in = row.text("symbol").partition("/")
    if slash and paid_in != "USD":
        # One coin was paid for with another. Positions name both by their price in dollars.
        swap = adjustment(trade.trade_id, UtcTime.of(trade.executed_at), [trade.symbol, f"{coin}USD", f"{paid_in}USD"])
        return [Fill(trade=trade, cash=Decimal(0)), swap]
    if is_bond(trade.symbol):
        return [Fill(trade=trade, cash=round(-signed(trade.side, trade.quantity) * trade.price / 100, 2))]
    return [Fill(trade=trade)]


def _unreadable_fill(row: Row) -> list[Entry]:
    """It explains no cash, but tells that the holding's cost no longer follows from the other fills."""
    at = row.time("transaction_time", UtcTime) or _start_of(_day_in_id(row.text("id")))
    if not (row.text("id") and at):
        return []
    return [adjustment(row.text("id"), at, _symbols(row))]


def entries_of_other(row: Row) -> list[Entry]:
    """Of an activity that is no fill. There are none if it has not been booked."""
    activity = read_activity(row)
    if activity.kind == "FILL" or not activity.is_booked:
        return []
    at = max(times_of(activity), default=None)  # by then the balances show it
    if not (activity.id and at):
        if activity.kind in _GAINS_AND_LOSSES or activity.kind in _ADJUSTMENTS:
            return []
        raise UnplacedTransfer
    return [_as_fill(activity, at) or _as_movement(activity, row, at)]


def times_of(activity: Activity) -> list[UtcTime]:
    """When it was made and when its booking day began, as far as they are known. Either may be the earlier."""
    booked_at = _start_of(activity.day or _day_in_id(activity.id))
    return [moment for moment in (activity.created_at, booked_at) if moment]


def _as_fill(activity: Activity, at: UtcTime) -> Fill | None:
    """The end of an option, or the shares that it delivered. Each is a row of its own, with its own cash."""
    traded = activity.instrument
    if not (traded and activity.quantity) or activity.amount is None:
        return None
    ends_an_option = activity.kind in _OPTION_ENDS and traded.is_option
    delivers_shares = activity.kind == _SHARES_OF_AN_OPTION and not traded.is_option and activity.amount != 0
    if not (ends_an_option or delivers_shares):
        return None
    if activity.day:
        # Alpaca books these during the night. They belong to their own day, after all of its other trades.
        end_of_day = UtcTime.of(datetime.combine(activity.day, _END_OF_TRADING, NEW_YORK))
        at = min(activity.created_at or end_of_day, end_of_day)
    return fill_for_cash(activity.id, at, traded, activity.quantity, activity.amount)


def _as_movement(activity: Activity, row: Row, at: UtcTime) -> Movement:
    if activity.is_transfer and not activity.moves_securities:
        return cash_transfer(activity.id, at, activity.amount)
    movement = adjustment(activity.id, at, _symbols(row), activity.cash)
    if activity.moves_securities:
        # The row's `price` is not used: Alpaca does not say that it is the market's, rather than what was once paid.
        return replace(movement, kind="transfer", transferred=activity.amount or None)
    if activity.kind in _ADJUSTMENTS or row.text("activity_sub_type") == "SDIV":  # a dividend in shares
        return movement
    if activity.kind == "CFEE" and activity.quantity:  # paid in the coin
        return replace(movement, kind="fee")
    if activity.kind in _GAINS_AND_LOSSES:
        return replace(movement, kind=_GAINS_AND_LOSSES[activity.kind], symbols=())
    if activity.amount == 0 and not activity.quantity:
        return movement
    return replace(movement, transferred=None)  # a kind that we do not know may be a transfer


def _symbols(row: Row) -> list[str]:
    """A bond may have only a CUSIP."""
    named = parsing.instrument(row)
    if named:
        return [named.symbol]
    return [row.text("cusip")] if row.text("cusip") else []


def _day_in_id(row_id: str) -> date | None:
    """An id begins with its activity's day, as `20260526`."""
    with contextlib.suppress(ValueError):
        return date.fromisoformat(row_id[:8])
    return None


def _start_of(day: date | None) -> UtcTime | None:
    if day is None:
        return None
    return UtcTime.of(datetime.combine(day, time(0), NEW_YORK))
