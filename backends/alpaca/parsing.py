"""Alpaca's positions and fills as the snapshot's rows."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import Row, RowWarnings
from schemas.instruments import SHARES_PER_CONTRACT, Instrument
from schemas.rules.assembly import RecentTrades
from schemas.snapshot import StockPosition, Trade
from schemas.symbols import UNKNOWN_SYMBOL, symbol_key
from schemas.times import NewYorkTime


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


def positions(rows: Sequence[object], warnings: RowWarnings) -> Positions:
    found = Positions()
    # An option's root has no punctuation, so a call on BRK.B is shown under the held stock's spelling, and not as BRKB.
    held = {symbol_key(symbol): symbol for symbol in (_symbol(Row(fields)) for fields in rows)}
    for fields in rows:
        symbol = _symbol(Row(fields))
        row = Row(fields, f"Position {symbol or UNKNOWN_SYMBOL}", warnings)
        if not symbol:
            row.warn("`symbol` is missing")
        position = _position(row, symbol or UNKNOWN_SYMBOL)
        parsed = occ.parse(symbol)
        if parsed:
            underlying = held.get(symbol_key(parsed.underlying), parsed.underlying)
            position = _priced_per_share(position, row)
            found.add_option(row, position, parsed.option, underlying=underlying, standard=not parsed.adjusted)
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
        day_pl=None if market_value is None else _day_pl(row),
    )


def _day_pl(position: Row) -> Decimal | None:
    """With no previous close, Alpaca's figure holds only for what was opened today, whose whole gain is today's."""
    day_pl = position.number("unrealized_intraday_pl")
    if position.has("lastday_price") and not position.positive("lastday_price"):
        return day_pl if day_pl == position.number("unrealized_pl") else None
    return day_pl


def _priced_per_share(option: StockPosition, row: Row) -> StockPosition:
    """Alpaca does not promise that an option's prices are per share. The position's totals show which unit each has."""
    return replace(
        option,
        avg_price=_per_share(option.avg_price, option.quantity, row.number("cost_basis")),
        current_price=_per_share(option.current_price, option.quantity, option.market_value),
    )


def _per_share(price: Decimal | None, contracts: Decimal | None, total: Decimal | None) -> Decimal | None:
    if price and contracts and total and math.isclose(abs(price * contracts), abs(total), rel_tol=0.01):
        return price / SHARES_PER_CONTRACT
    return price


def _negative(number: Decimal | None) -> Decimal | None:
    return -abs(number) if number else number


def history(rows: Iterable[object]) -> RecentTrades:
    warnings = RowWarnings()
    trades = []
    filled_by_order: defaultdict[str, Decimal] = defaultdict(Decimal)
    for fields in rows:
        row = Row(fields, f"Fill {Row(fields).text('id')}", warnings)
        if row.text("activity_type").upper() not in ("FILL", ""):
            continue
        trade = read_trade(row)
        if trade is None:
            row.warn("it is left out, because its id, symbol, side, quantity, price or time cannot be read")
            continue
        trades.append(trade)
        order_id = row.text("order_id")
        filled_so_far = row.number("cum_qty") or trade.quantity
        filled_by_order[order_id] = max(filled_by_order[order_id], filled_so_far)
    return RecentTrades(trades, warnings.notices(), filled_by_order)


def read_trade(fill: Row) -> Trade | None:
    """None if the fill lacks something that a trade needs."""
    trade_id = fill.text("id")
    traded = instrument(fill)
    side = fill.side("side")
    quantity = fill.number("qty")
    price = fill.number("price")
    time = fill.time("transaction_time", NewYorkTime)
    if not (trade_id and traded and side and quantity and time) or price is None:
        return None
    return Trade(
        trade_id=trade_id,
        side=side,
        quantity=abs(quantity),
        price=price,
        executed_at=time,
        order_id=fill.text("order_id") or None,
        **traded.fields(),
    )
