"""Schwab's balances, positions, orders and transactions as the snapshot's rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import UNKNOWN, Row, RowWarnings
from schemas.instruments import SHARES_PER_CONTRACT, Instrument, OptionType
from schemas.rules.assembly import FillProgress, RecentTrades, total
from schemas.snapshot import PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

FINISHED = ("FILLED", "CANCELED", "EXPIRED", "REPLACED", "REJECTED")
_OPTION_TYPES: dict[str, OptionType] = {"CALL": "call", "PUT": "put"}


def cash(balances: Row) -> Decimal | None:
    """With a margin loan `cashBalance` is 0, and the debt is in `marginBalance`."""
    if not balances.has("cashBalance"):
        return balances.number("totalCash")
    parts = "cashBalance", "moneyMarketFund", "marginBalance", "shortBalance"
    return total(balances.number(part) for part in parts if balances.has(part))


def instrument(row: Row) -> Instrument | None:
    """An option's own fields, where it has them, go before its symbol."""
    symbol = row.text("symbol") or row.text("cusip")
    if row.text("assetType") != "OPTION":
        return Instrument(symbol) if symbol else None
    option = parsed.option if (parsed := occ.parse(symbol)) else Instrument("")
    try:
        expiration = date.fromisoformat(row.text("expirationDate")[:10])
    except ValueError:
        expiration = None
    option = Instrument(
        row.text("underlyingSymbol") or option.symbol,
        _OPTION_TYPES.get(row.text("putCall"), option.option_type),
        row.positive("strikePrice") or option.strike,
        expiration or option.expiration,
    )
    return option if all(option) else None


def positions(rows: Iterable[object], oddities: RowWarnings) -> Positions:
    found = Positions()
    for fields in rows:
        symbol = Row(fields).child("instrument").text("symbol") or Row(fields).child("instrument").text("cusip")
        row = Row(fields, f"Position {symbol or UNKNOWN}", oddities)
        if not symbol:
            row.odd("`instrument.symbol` is missing")
        if (held := row.child("instrument")).text("assetType") != "OPTION":
            found.stocks.append(_position(row, symbol or UNKNOWN, Decimal(1)))
            continue
        parsed, option, multiplier = occ.parse(symbol), instrument(held), held.positive("optionMultiplier")
        standard = multiplier in (None, SHARES_PER_CONTRACT) and parsed is not None and not parsed.adjusted
        position = _position(row, symbol or UNKNOWN, Decimal(SHARES_PER_CONTRACT) if standard else multiplier)
        underlying = option.symbol if option else held.text("underlyingSymbol") or UNKNOWN
        found.add_option(row, position, option, underlying=underlying, standard=standard)
    return found


def _position(row: Row, symbol: str, multiplier: Decimal | None) -> StockPosition:
    long, short = (row.number(name) if row.has(name) else Decimal(0) for name in ("longQuantity", "shortQuantity"))
    quantity = None if long is None or short is None else (long - abs(short)).normalize()
    if not (row.has("longQuantity") or row.has("shortQuantity")):
        quantity = row.number("longQuantity", needed=True)
    gains = [row.number(name) for name in ("longOpenProfitLoss", "shortOpenProfitLoss") if row.has(name)]
    value, gain = row.number("marketValue"), total(gains) if gains else None
    return StockPosition(
        symbol=symbol,
        quantity=quantity,
        avg_price=row.number("averagePrice"),
        current_price=_ratio(value, quantity and multiplier and quantity * multiplier, 6),
        market_value=value,
        unrealized_pl=gain,
        unrealized_pl_pct=None if value is None or gain is None else _ratio(100 * gain, abs(value - gain), 4),
    )


def _ratio(part: Decimal | None, whole: Decimal | None, places: int) -> Decimal | None:
    return None if part is None or not whole else Decimal(f"{part / whole:.{places}f}").normalize()


def pending(rows: Iterable[object], oddities: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    trades, progress = {}, {}
    for order in _working(Row(fields, f"Order {Row(fields).text('orderId')}", oddities) for fields in rows):
        order_id, legs = order.text("orderId"), order.children("orderLegCollection")
        ordered, remaining = order.positive("quantity"), order.number("remainingQuantity")
        if not legs and not order.has("childOrderStrategies"):
            order.odd("it is left out, because it has no legs")
        for number, leg in enumerate(legs, 1):
            traded, side, size = instrument(leg.child("instrument")), leg.side("instruction"), leg.number("quantity")
            if not (order_id and traded and side):
                leg.odd("a leg is left out, because its id, instrument or instruction cannot be read")
                continue
            trade_id = order_id if len(legs) == 1 else f"{order_id}:{leg.text('legId') or number}"
            # A leg that is given in dollars has no number of shares.
            in_shares = leg.text("quantityType") != "DOLLARS"
            left = _ratio(size * remaining, ordered, 9) if size and remaining is not None and in_shares else None
            if size and left is not None:
                progress[trade_id] = FillProgress(f"{order_id} {traded}", size - left)
            trades[trade_id] = PendingTrade(
                trade_id=trade_id,
                side=side,
                quantity=left,
                price=order.number("price" if order.has("price") else "stopPrice") if len(legs) == 1 else None,
                expires_at=order.time("cancelTime", UtcTime),
                status="pending",
                **traded.fields(),
            )
    return list(trades.values()), progress


def _working(orders: Iterable[Row]) -> Iterator[Row]:
    """A conditional order holds more at any depth, and each has a status of its own."""
    waiting = list(orders)
    for order in waiting:
        waiting += order.children("childOrderStrategies")
        if order.text("status").upper() not in FINISHED:
            yield order


def history(rows: Iterable[object]) -> RecentTrades:
    oddities, trades, filled = RowWarnings(), [], defaultdict[str, Decimal](Decimal)
    for fields in rows:
        row = Row(fields, f"Transaction {Row(fields).text('activityId')}", oddities)
        if row.text("type") not in ("TRADE", "") or row.text("status") == "INVALID":
            continue
        items = [
            item for item in row.children("transferItems") if item.child("instrument").text("assetType") != "CURRENCY"
        ]
        activity, time = row.text("activityId"), row.time("time", NewYorkTime)
        for number, item in enumerate(items or [row.child("transferItems")], 1):
            traded, amount, price = instrument(item.child("instrument")), item.number("amount"), item.number("price")
            if not (activity and time and traded and amount) or price is None:
                row.odd("it is left out, because its id, time, instrument, amount or price cannot be read")
                continue
            filled[f"{row.text('orderId')} {traded}"] += abs(amount)
            trades.append(
                Trade(
                    trade_id=activity if len(items) == 1 else f"{activity}:{number}",
                    side="buy" if amount > 0 else "sell",
                    quantity=abs(amount).normalize(),
                    price=price,
                    executed_at=time,
                    **traded.fields(),
                )
            )
    # Transactions come unsorted, and the legs of a spread share their time.
    return RecentTrades(sorted(trades, key=lambda trade: trade.trade_id, reverse=True), oddities.warnings(), filled)
