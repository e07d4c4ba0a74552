"""Alpaca's positions, orders and fills as the snapshot's rows."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import UNKNOWN_SYMBOL, Row, RowWarnings
from schemas.instruments import Instrument
from schemas.rules.assembly import FillProgress, RecentTrades
from schemas.snapshot import PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

FINISHED = ("filled", "canceled", "expired", "replaced", "rejected")


def instrument(row: Row) -> Instrument | None:
    """What an order or a fill trades, or None if it has no symbol."""
    symbol = _symbol(row)
    if not symbol:
        return None
    parsed = occ.parse(symbol)
    if parsed:
        return parsed.option
    if row.text("asset_class") == "us_option":
        row.warn("its option symbol cannot be read")
    return Instrument(symbol)


def _symbol(row: Row) -> str:
    """Orders and fills write a coin as `BTC/USD` and positions as `BTCUSD`, so the slash is dropped."""
    return row.text("symbol").replace("/", "")


def positions(rows: Iterable[object], warnings: RowWarnings) -> Positions:
    found = Positions()
    for fields in rows:
        symbol = _symbol(Row(fields))
        row = Row(fields, f"Position {symbol or UNKNOWN_SYMBOL}", warnings)
        if not symbol:
            row.warn("`symbol` is missing")
        position = _position(row, symbol or UNKNOWN_SYMBOL)
        parsed = occ.parse(symbol)
        if parsed:
            found.add_option(row, position, parsed.option, underlying=parsed.underlying, standard=not parsed.adjusted)
        elif row.text("asset_class") == "us_option":
            leading_letters = re.split("[^A-Z.]", symbol)[0]
            found.add_option(row, position, None, underlying=leading_letters or UNKNOWN_SYMBOL, standard=False)
        else:
            found.stocks.append(position)
    return found


def _position(row: Row, symbol: str) -> StockPosition:
    quantity = row.number("qty", required=True)
    market_value = row.number("market_value")
    gain_ratio = row.number("unrealized_plpc")
    side = row.text("side").lower()
    if side not in ("long", "short"):
        row.warn("`side` is neither long nor short, so the sign of `qty` decides")
    # Alpaca gives a short position's figures sometimes with their minus sign, and sometimes without.
    if side == "short" or (quantity is not None and quantity < 0):
        quantity = _negative(quantity)
        market_value = _negative(market_value)
    return StockPosition(
        symbol=symbol,
        quantity=quantity,
        avg_price=row.number("avg_entry_price"),
        current_price=row.number("current_price"),
        market_value=market_value,
        unrealized_pl=row.number("unrealized_pl"),
        unrealized_pl_pct=None if gain_ratio is None else gain_ratio.scaleb(2),
    )


def _negative(number: Decimal | None) -> Decimal | None:
    return -abs(number) if number else number


def pending(rows: Iterable[object], warnings: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    """What is left of each open order, and by trade id how much of it has been filled."""
    trades = {}
    progress = {}
    for fields in rows:
        parent = Row(fields, f"Order {Row(fields).text('id')}", warnings)
        for order in _orders_in(parent):
            remaining = _remaining_quantity(order)
            if _is_finished(order) or (remaining is not None and remaining <= 0):
                continue
            order_id = order.text("id")
            traded = instrument(order)
            side = order.side("side")
            if not (order_id and traded and side):
                order.warn("it is left out, because its id, symbol or side cannot be read")
                continue
            progress[order_id] = FillProgress(order_id, order.number("filled_qty") or Decimal(0))
            trades[order_id] = PendingTrade(
                trade_id=order_id,
                side=side,
                quantity=remaining,
                price=None if _is_spread(parent) else _order_price(order),  # a spread has one price for all its legs
                expires_at=order.time("expires_at", UtcTime),
                status="pending",
                **traded.fields(),
            )
    return list(trades.values()), progress


def _orders_in(parent: Row) -> list[Row]:
    """A spread trades only its legs. Any other order, such as a bracket, trades itself and then its legs."""
    legs = parent.children("legs")
    if not (legs and _is_spread(parent)):
        return [parent, *legs]
    if _is_finished(parent):
        return []
    return legs


def _is_spread(order: Row) -> bool:
    return order.text("order_class") == "mleg"


def _is_finished(order: Row) -> bool:
    return order.text("status").lower() in FINISHED


def _remaining_quantity(order: Row) -> Decimal | None:
    """None if it is not known, as for an order that is given in dollars."""
    quantity = order.number("qty")
    filled = order.number("filled_qty") if order.has("filled_qty") else Decimal(0)
    if quantity is None or filled is None:
        return None
    return quantity - (filled or 0)  # a zero written as "0.00" would add its decimal places to the result


def _order_price(order: Row) -> Decimal | None:
    if order.has("limit_price"):
        return order.number("limit_price")
    return order.number("stop_price")


def history(rows: Iterable[object]) -> RecentTrades:
    warnings = RowWarnings()
    trades = []
    filled_by_order: defaultdict[str, Decimal] = defaultdict(Decimal)
    for fields in rows:
        row = Row(fields, f"Fill {Row(fields).text('id')}", warnings)
        if row.text("activity_type").upper() not in ("FILL", ""):
            continue
        trade = _trade(row)
        if trade is None:
            row.warn("it is left out, because its id, symbol, side, quantity, price or time cannot be read")
            continue
        trades.append(trade)
        order_id = row.text("order_id")
        filled_so_far = row.number("cum_qty") or trade.quantity
        filled_by_order[order_id] = max(filled_by_order[order_id], filled_so_far)
    return RecentTrades(trades, warnings.notices(), filled_by_order)


def _trade(fill: Row) -> Trade | None:
    """None if the fill lacks something that a trade needs."""
    trade_id = fill.text("id")
    traded = instrument(fill)
    side = fill.side("side")
    quantity = fill.number("qty")
    price = fill.number("price")
    time = fill.time("transaction_time", NewYorkTime)
    if not (trade_id and traded and side and quantity and time) or price is None:
        return None
    return Trade(trade_id=trade_id, side=side, quantity=abs(quantity), price=price, executed_at=time, **traded.fields())
