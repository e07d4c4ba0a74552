"""Schwab's transactions as the snapshot's trades, and as the movements that the day's gain must allow for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal

from backends.brokerage import calendar
from backends.brokerage.rows import Row, RowWarnings
from backends.schwab.kinds import is_currency, is_trade, kind_of
from backends.schwab.parsing import instrument, leg_key
from schemas.instruments import Instrument
from schemas.rules.assembly import RecentTrades
from schemas.rules.transfers import DayMovements, Transaction
from schemas.snapshot import Trade
from schemas.times import NEW_YORK, NewYorkTime


def history(rows: Iterable[object], movements: DayMovements | None) -> RecentTrades:
    warnings = RowWarnings()
    trades = []
    filled_by_leg: defaultdict[str, Decimal] = defaultdict(Decimal)
    for fields in rows:
        row = Row(fields, f"Transaction {Row(fields).text('activityId')}", warnings)
        if not is_trade(row):
            continue
        for trade, _ in trades_in(row):
            trades.append(trade)
            filled_by_leg[leg_key(row.text("orderId"), Instrument.of(trade))] += trade.quantity
    # The snapshot sorts trades by time, which the legs of a spread share. Transactions come unsorted, so without this
    # the order of those legs could differ from one rebuild to the next.
    trades.sort(key=lambda trade: trade.trade_id, reverse=True)
    return RecentTrades(trades, warnings.notices(), filled_by_leg, movements=movements)


def trades_in(transaction: Row) -> Iterator[tuple[Trade, Row]]:
    """One trade for each security that a transaction moved, with its item. The items of currency are fees."""
    activity_id = transaction.text("activityId")
    securities = [item for item in transaction.children("transferItems") if not is_currency(item)]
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
        trade = Trade(
            trade_id=activity_id if len(securities) == 1 else f"{activity_id}:{number}",
            side="buy" if amount > 0 else "sell",
            quantity=abs(amount).normalize(),  # Schwab writes 10 shares as 10.0
            price=price,
            executed_at=executed_at,
            order_id=transaction.text("orderId") or None,
            **traded.fields(),
        )
        yield trade, item


def day_movements(rows: Iterable[object], now: float) -> DayMovements | None:
    """All that has happened since the last session's close. None if a transfer's time cannot be read."""
    trading_day = calendar.trading_day_began(now).date()
    last_close = calendar.closes_at(calendar.previous_trading_day(trading_day))
    dated = []
    for row in map(Row, rows):
        if row.text("status") == "INVALID":
            continue
        moment = row.time("time", NewYorkTime)
        if moment is None and _amounts_of(row).transferred != 0:
            return None
        if moment is not None and moment > last_close:
            dated.append((moment, _amounts_of(row)))
    dated.sort(key=lambda pair: pair[0], reverse=True)
    midnight = datetime.combine(trading_day, time(0), NEW_YORK)
    opening_bell = datetime.combine(NewYorkTime.at(now).date(), calendar.OPEN, NEW_YORK)
    return DayMovements(
        newest_first=[movement for _, movement in dated],
        likely=sum(1 for moment, _ in dated if moment >= midnight),
        certain=sum(1 for moment, _ in dated if moment >= opening_bell),
    )


def _amounts_of(transaction: Row) -> Transaction:
    cash = transaction.number("netAmount")
    match kind_of(transaction):
        case "internal":
            return Transaction(cash=Decimal(0), transferred=Decimal(0))  # the balance holds the cash before and after
        case "cash_transfer":
            return Transaction(cash, transferred=cash)
        case "securities_transfer" | "corporate_action":
            # Schwab gives what such securities once cost, and not what its opening balance counted them at.
            return Transaction(cash, transferred=None)
    return Transaction(cash, transferred=Decimal(0))
