"""Schwab's balances, positions, orders and transactions as the snapshot's rows."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import UNKNOWN_SYMBOL, Row, RowWarnings
from schemas.instruments import SHARES_PER_CONTRACT, Instrument, OptionType
from schemas.rules.assembly import FillProgress, RecentTrades, total
from schemas.snapshot import PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

FINISHED = ("FILLED", "CANCELED", "EXPIRED", "REPLACED", "REJECTED")
_OPTION_TYPES: dict[str, OptionType] = {"CALL": "call", "PUT": "put"}


def cash(balances: Row) -> Decimal | None:
    """The cash, less any debt. With a margin loan `cashBalance` is 0, and the debt is in `marginBalance`."""
    if not balances.has("cashBalance"):
        return balances.number("totalCash")
    parts = ["cashBalance", "moneyMarketFund", "marginBalance", "shortBalance"]
    return total(balances.number(part) for part in parts if balances.has(part))


def instrument(row: Row) -> Instrument | None:
    """What an `instrument` object describes, or None if that cannot be told.

    An option's terms come from their own fields where it has them, and otherwise from its symbol.
    """
    symbol = _symbol(row)
    if row.text("assetType") != "OPTION":
        return Instrument(symbol) if symbol else None
    parsed = occ.parse(symbol)
    from_symbol = parsed.option if parsed else Instrument("")
    try:
        expiration: date | None = date.fromisoformat(row.text("expirationDate")[:10])
    except ValueError:
        expiration = from_symbol.expiration
    option = Instrument(
        symbol=row.text("underlyingSymbol") or from_symbol.symbol,
        option_type=_OPTION_TYPES.get(row.text("putCall"), from_symbol.option_type),
        strike=row.positive("strikePrice") or from_symbol.strike,
        expiration=expiration,
    )
    if option.symbol and option.option_type and option.strike and option.expiration:
        return option
    return None


def _symbol(instrument_row: Row) -> str:
    """A bond may have only a CUSIP."""
    return instrument_row.text("symbol") or instrument_row.text("cusip")


def positions(rows: Iterable[object], warnings: RowWarnings) -> Positions:
    found = Positions()
    for fields in rows:
        symbol = _symbol(Row(fields).child("instrument"))
        row = Row(fields, f"Position {symbol or UNKNOWN_SYMBOL}", warnings)
        if not symbol:
            row.warn("`instrument.symbol` is missing")
            symbol = UNKNOWN_SYMBOL
        if row.child("instrument").text("assetType") == "OPTION":
            _add_option(found, row, symbol)
        else:
            found.stocks.append(_position(row, symbol, multiplier=Decimal(1)))
    return found


def _add_option(found: Positions, row: Row, symbol: str) -> None:
    held = row.child("instrument")
    option = instrument(held)
    parsed = occ.parse(symbol)
    multiplier = held.positive("optionMultiplier")
    standard = parsed is not None and not parsed.adjusted and multiplier in (None, SHARES_PER_CONTRACT)
    if standard:
        multiplier = Decimal(SHARES_PER_CONTRACT)
    position = _position(row, symbol, multiplier=multiplier)
    underlying = option.symbol if option else held.text("underlyingSymbol")
    found.add_option(row, position, option, underlying=underlying or UNKNOWN_SYMBOL, standard=standard)


def _position(row: Row, symbol: str, *, multiplier: Decimal | None) -> StockPosition:
    """Schwab gives neither a current price nor a percentage gain, so both are derived from the market value."""
    quantity = _net_quantity(row)
    gains = [row.number(name) for name in ("longOpenProfitLoss", "shortOpenProfitLoss") if row.has(name)]
    gain = total(gains) if gains else None
    value = row.number("marketValue")
    current_price = None
    if value is not None and quantity and multiplier:
        current_price = _divide(value, quantity * multiplier, places=6)
    gain_pct = None
    if value is not None and gain is not None:
        cost = abs(value - gain)
        gain_pct = _divide(100 * gain, cost, places=4)
    return StockPosition(
        symbol=symbol,
        quantity=quantity,
        avg_price=row.number("averagePrice"),
        current_price=current_price,
        market_value=value,
        unrealized_pl=gain,
        unrealized_pl_pct=gain_pct,
    )


def _net_quantity(row: Row) -> Decimal | None:
    """Long less short. One of the two may be absent, but not both."""
    if not row.has("longQuantity") and not row.has("shortQuantity"):
        row.warn("`longQuantity` is missing")
        return None
    long = row.number("longQuantity") if row.has("longQuantity") else Decimal(0)
    short = row.number("shortQuantity") if row.has("shortQuantity") else Decimal(0)
    if long is None or short is None:
        return None
    return (long - abs(short)).normalize()


def _divide(dividend: Decimal, divisor: Decimal | None, *, places: int) -> Decimal | None:
    """The rounded quotient, or None if the divisor is 0 or unknown."""
    if not divisor:
        return None
    return Decimal(f"{dividend / divisor:.{places}f}").normalize()


def pending(rows: Iterable[object], warnings: RowWarnings) -> tuple[list[PendingTrade], dict[str, FillProgress]]:
    """What is left of each leg of each open order, and by trade id how much of it has been filled."""
    trades = {}
    progress = {}
    orders = [Row(fields, f"Order {Row(fields).text('orderId')}", warnings) for fields in rows]
    for order in _open_orders(orders):
        order_id = order.text("orderId")
        legs = order.children("orderLegCollection")
        order_quantity = order.positive("quantity")
        order_remaining = order.number("remainingQuantity")
        if not legs and not order.has("childOrderStrategies"):
            order.warn("it is left out, because it has no legs")
        is_spread = len(legs) > 1
        for number, leg in enumerate(legs, 1):
            traded = instrument(leg.child("instrument"))
            side = leg.side("instruction")
            quantity = leg.number("quantity")
            if not (order_id and traded and side):
                leg.warn("a leg is left out, because its id, instrument or instruction cannot be read")
                continue
            trade_id = f"{order_id}:{leg.text('legId') or number}" if is_spread else order_id
            # Only the order says what remains, so each leg has that share of its own quantity left. A leg that is
            # given in dollars has no number of shares.
            remaining = None
            if quantity and order_remaining is not None and leg.text("quantityType") != "DOLLARS":
                remaining = _divide(quantity * order_remaining, order_quantity, places=9)
            if quantity and remaining is not None:
                progress[trade_id] = FillProgress(_leg_key(order_id, traded), quantity - remaining)
            trades[trade_id] = PendingTrade(
                trade_id=trade_id,
                side=side,
                quantity=remaining,
                price=None if is_spread else _order_price(order),  # a spread has one price for all its legs
                expires_at=order.time("cancelTime", UtcTime),
                status="pending",
                **traded.fields(),
            )
    return list(trades.values()), progress


def _open_orders(orders: Iterable[Row]) -> Iterator[Row]:
    """A conditional order holds more orders, at any depth, and each has a status of its own."""
    queue = deque(orders)
    while queue:
        order = queue.popleft()
        queue.extend(order.children("childOrderStrategies"))
        if order.text("status").upper() not in FINISHED:
            yield order


def _order_price(order: Row) -> Decimal | None:
    if order.has("price"):
        return order.number("price")
    return order.number("stopPrice")


def _leg_key(order_id: str, traded: Instrument) -> str:
    """What matches a leg to its fills. A transaction names its order and its instrument, but not its leg."""
    return f"{order_id} {traded}"


def history(rows: Iterable[object]) -> RecentTrades:
    warnings = RowWarnings()
    trades = []
    filled_by_leg: defaultdict[str, Decimal] = defaultdict(Decimal)
    for fields in rows:
        row = Row(fields, f"Transaction {Row(fields).text('activityId')}", warnings)
        if row.text("type") not in ("TRADE", "") or row.text("status") == "INVALID":
            continue
        for trade in _trades_in(row):
            trades.append(replace(trade, quantity=trade.quantity.normalize()))  # Schwab writes 10 shares as 10.0
            filled_by_leg[_leg_key(row.text("orderId"), Instrument.of(trade))] += trade.quantity
    # The snapshot sorts trades by time, which the legs of a spread share. Transactions come unsorted, so without this
    # the order of those legs could differ from one rebuild to the next.
    trades.sort(key=lambda trade: trade.trade_id, reverse=True)
    return RecentTrades(trades, warnings.notices(), filled_by_leg)


def _trades_in(transaction: Row) -> Iterator[Trade]:
    """One trade for each security that a transaction moved. Its items of currency are fees."""
    activity_id = transaction.text("activityId")
    securities = [item for item in transaction.children("transferItems") if not _is_currency(item)]
    time = transaction.time("time", NewYorkTime)
    # Without any, the field itself is read as the one item. That is nearly always an empty row, which is warned of.
    items = securities or [transaction.child("transferItems")]
    for number, item in enumerate(items, 1):
        traded = instrument(item.child("instrument"))
        amount = item.number("amount")
        price = item.number("price")
        if not (activity_id and time and traded and amount) or price is None:
            transaction.warn("it is left out, because its id, time, instrument, amount or price cannot be read")
            continue
        yield Trade(
            trade_id=activity_id if len(securities) == 1 else f"{activity_id}:{number}",
            side="buy" if amount > 0 else "sell",
            quantity=abs(amount),
            price=price,
            executed_at=time,
            **traded.fields(),
        )


def _is_currency(item: Row) -> bool:
    return item.child("instrument").text("assetType") == "CURRENCY"
