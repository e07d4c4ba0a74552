"""Schwab's transactions as the snapshot's trades, and as the movements that the day's gain must allow for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage import calendar
from backends.brokerage.rows import Row, RowWarnings
from backends.schwab.parsing import instrument, leg_key
from schemas.instruments import Instrument
from schemas.rules.assembly import RecentTrades
from schemas.rules.transfers import DayMovements, Movement
from schemas.snapshot import Trade
from schemas.times import NEW_YORK, NewYorkTime

_CASH_TRANSFERS = (
    "ACH_RECEIPT",
    "ACH_DISBURSEMENT",
    "CASH_RECEIPT",
    "CASH_DISBURSEMENT",
    "ELECTRONIC_FUND",
    "WIRE_IN",
    "WIRE_OUT",
    "JOURNAL",
)
TYPES = ("TRADE", "RECEIVE_AND_DELIVER", "DIVIDEND_OR_INTEREST", *_CASH_TRANSFERS)
"""All that move cash or securities. The others are notes, or sweeps from one kind of cash to another."""

_END_OF_AN_OPTION = re.compile("expir|assign|exercis", re.IGNORECASE)


def history(rows: Iterable[object], movements: DayMovements | None) -> RecentTrades:
    warnings = RowWarnings()
    trades = []
    filled_by_leg: defaultdict[str, Decimal] = defaultdict(Decimal)
    for fields in rows:
        row = Row(fields, f"Transaction {Row(fields).text('activityId')}", warnings)
        if not _is_trade(row):
            continue
        for trade in _trades_in(row):
            trades.append(replace(trade, quantity=trade.quantity.normalize()))  # Schwab writes 10 shares as 10.0
            filled_by_leg[leg_key(row.text("orderId"), Instrument.of(trade))] += trade.quantity
    # The snapshot sorts trades by time, which the legs of a spread share. Transactions come unsorted, so without this
    # the order of those legs could differ from one rebuild to the next.
    trades.sort(key=lambda trade: trade.trade_id, reverse=True)
    return RecentTrades(trades, warnings.notices(), filled_by_leg, movements=movements)


def _is_trade(transaction: Row) -> bool:
    """Schwab also gives the type `TRADE` to transfers and sweeps. No order causes those, and a transfer moves no cash.

    A reinvested dividend and the shares of an assignment have no order either, but they are paid for.
    """
    if transaction.text("type") not in ("TRADE", "") or transaction.text("status") == "INVALID":
        return False
    if transaction.text("orderId") not in ("", "0"):
        return True
    if transaction.text("activityType") == "TRANSFER" or transaction.number("netAmount") == 0:
        return False
    return not any(_is_sweep(item) for item in transaction.children("transferItems"))


def _trades_in(transaction: Row) -> Iterator[Trade]:
    """One trade for each security that a transaction moved. Its items of currency are fees."""
    activity_id = transaction.text("activityId")
    securities = [item for item in transaction.children("transferItems") if not _is_currency(item)]
    executed_at = transaction.time("time", NewYorkTime)
    # Without any, the field itself is read as the one item. That is nearly always an empty row, which is warned of.
    items = securities or [transaction.child("transferItems")]
    for number, item in enumerate(items, 1):
        traded = instrument(item.child("instrument"))
        amount = item.number("amount")
        price = item.number("price")
        if not (activity_id and executed_at and traded and amount) or price is None:
            transaction.warn("it is left out, because its id, time, instrument, amount or price cannot be read")
            continue
        yield Trade(
            trade_id=activity_id if len(securities) == 1 else f"{activity_id}:{number}",
            side="buy" if amount > 0 else "sell",
            quantity=abs(amount),
            price=price,
            executed_at=executed_at,
            **traded.fields(),
        )


def _is_currency(item: Row) -> bool:
    return item.child("instrument").text("assetType") == "CURRENCY"


def _is_sweep(item: Row) -> bool:
    return item.child("instrument").text("type") == "SWEEP_VEHICLE"


def day_movements(rows: Iterable[object], now: float) -> DayMovements | None:
    """All that has happened since the last session's close. None if a transfer's time cannot be read."""
    trading_day = calendar.trading_day_began(now).date()
    last_close = calendar.closes_at(calendar.previous_trading_day(trading_day))
    dated = []
    for row in map(Row, rows):
        if row.text("status") == "INVALID":
            continue
        moment = row.time("time", NewYorkTime)
        if moment is None and _movement(row).transferred != 0:
            return None
        if moment is not None and moment > last_close:
            dated.append((moment, _movement(row)))
    dated.sort(key=lambda pair: pair[0], reverse=True)
    midnight = datetime.combine(trading_day, time(0), NEW_YORK)
    opening_bell = datetime.combine(NewYorkTime.at(now).date(), calendar.OPEN, NEW_YORK)
    return DayMovements(
        newest_first=[movement for _, movement in dated],
        likely=sum(1 for moment, _ in dated if moment >= midnight),
        certain=sum(1 for moment, _ in dated if moment >= opening_bell),
    )


def _movement(transaction: Row) -> Movement:
    cash = transaction.number("netAmount")
    kind = transaction.text("type")
    if _is_trade(transaction) or kind == "DIVIDEND_OR_INTEREST" or kind not in TYPES:
        return Movement(cash, transferred=Decimal(0))
    items = transaction.children("transferItems")
    if any(_is_sweep(item) for item in items):
        return Movement(cash=Decimal(0), transferred=Decimal(0))  # the balance holds the cash before and after
    securities = [item for item in items if item.has("instrument") and not _is_currency(item) and item.number("amount")]
    if not securities:
        return Movement(cash, transferred=cash)
    has_an_option = any(item.child("instrument").text("assetType") == "OPTION" for item in securities)
    if has_an_option and _END_OF_AN_OPTION.search(transaction.text("description")):
        return Movement(cash, transferred=Decimal(0))
    # Schwab gives what transferred securities once cost, and not what they were worth when they moved.
    return Movement(cash, transferred=None)
