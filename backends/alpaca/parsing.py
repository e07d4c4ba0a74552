"""Alpaca's positions, orders and fills as the snapshot's rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import UNKNOWN, Row, RowWarnings
from schemas.instruments import Instrument
from schemas.rules.assembly import FillProgress, RecentTrades
from schemas.snapshot import PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

FINISHED = ("filled", "canceled", "expired", "replaced", "rejected")


def instrument(row: Row) -> Instrument | None:
    """Of an order or a fill. These write a coin `BTC/USD`, and its position `BTCUSD`."""
    symbol = row.text("symbol").replace("/", "")
    if parsed := occ.parse(symbol):
        return parsed.option
    if symbol and row.text("asset_class") == "us_option":
        row.odd("its option symbol cannot be read")
    return Instrument(symbol) if symbol else None


def positions(rows: Iterable[object], oddities: RowWarnings) -> Positions:
    found = Positions()
    for fields in rows:
        symbol = Row(fields).text("symbol").replace("/", "")
        row = Row(fields, f"Position {symbol or UNKNOWN}", oddities)
        if not symbol:
            row.odd("`symbol` is missing")
        position, parsed = _position(row, symbol or UNKNOWN), occ.parse(symbol)
        if row.text("asset_class") != "us_option" and not parsed:
            found.stocks.append(position)
        elif parsed:
            found.add_option(
                row, position, parsed.option, underlying=parsed.option.symbol, standard=not parsed.adjusted
            )
        else:
            found.add_option(row, position, None, underlying=re.split("[^A-Z.]", symbol)[0] or UNKNOWN, standard=False)
    return found


def _position(row: Row, symbol: str) -> StockPosition:
    quantity, value, ratio = row.number("qty", needed=True), row.number("market_value"), row.number("unrealized_plpc")
    side = row.text("side").lower()
    if side not in ("long", "short"):
        row.odd("`side` is neither long nor short, so the sign of `qty` decides")
    # A short's figures come with or without their sign.
    if side == "short" or (quantity and quantity < 0):
        quantity, value = quantity and -abs(quantity), value and -abs(value)
    return StockPosition(
        symbol=symbol,
        quantity=quantity,
        avg_price=row.number("avg_entry_price"),
        current_price=row.number("current_price"),
        market_value=value,
        unrealized_pl=row.number("unrealized_pl"),
        unrealized_pl_pct=None if ratio is None else ratio.scaleb(2),
    )


def pending(rows: Iterable[object], oddities: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    trades, progress = {}, {}
    for fields in rows:
        for row, in_spread in _orders(Row(fields, f"Order {Row(fields).text('id')}", oddities)):
            quantity, filled = row.number("qty"), row.number("filled_qty")
            left = None if quantity is None or (filled is None and row.has("filled_qty")) else quantity - (filled or 0)
            if row.text("status").lower() in FINISHED or (left is not None and left <= 0):
                continue
            order_id, traded, side = row.text("id"), instrument(row), row.side("side")
            if not (order_id and traded and side):
                row.odd("it is left out, because its id, symbol or side cannot be read")
                continue
            progress[order_id] = FillProgress(order_id, filled or Decimal(0))
            trades[order_id] = PendingTrade(
                trade_id=order_id,
                side=side,
                quantity=left,
                price=None if in_spread else row.number("limit_price" if row.has("limit_price") else "stop_price"),
                expires_at=row.time("expires_at", UtcTime),
                status="pending",
                **traded.fields(),
            )
    return list(trades.values()), progress


def _orders(parent: Row) -> Iterator[tuple[Row, bool]]:
    """A spread is only its legs. A bracket is an order, and its legs are further ones."""
    legs = parent.children("legs")
    in_spread = parent.text("order_class") == "mleg"
    if not (in_spread and legs):
        yield parent, in_spread
    elif parent.text("status").lower() in FINISHED:
        return
    for leg in legs:
        yield leg, in_spread


def history(rows: Iterable[object]) -> RecentTrades:
    oddities, trades, filled = RowWarnings(), [], defaultdict[str, Decimal](Decimal)
    for fields in rows:
        row = Row(fields, f"Fill {Row(fields).text('id')}", oddities)
        if row.text("activity_type").upper() not in ("FILL", ""):
            continue
        trade_id, traded, side = row.text("id"), instrument(row), row.side("side")
        quantity, price, time = row.number("qty"), row.number("price"), row.time("transaction_time", NewYorkTime)
        if not (trade_id and traded and side and quantity and time) or price is None:
            row.odd("it is left out, because its id, symbol, side, quantity, price or time cannot be read")
            continue
        trades.append(
            Trade(
                trade_id=trade_id, side=side, quantity=abs(quantity), price=price, executed_at=time, **traded.fields()
            )
        )
        filled[row.text("order_id")] = max(filled[row.text("order_id")], row.number("cum_qty") or abs(quantity))
    return RecentTrades(trades, oddities.warnings(), filled)
