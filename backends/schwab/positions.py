"""Schwab's positions as the snapshot's."""

from collections.abc import Iterable
from decimal import Decimal

from backends.brokerage import occ
from backends.brokerage.positions import Positions
from backends.brokerage.rows import Row, RowWarnings
from backends.schwab.parsing import divide, instrument, symbol_or_cusip
from schemas.instruments import SHARES_PER_CONTRACT
from schemas.rules.assembly import total
from schemas.rules.holdings import CENT
from schemas.snapshot import StockPosition
from schemas.symbols import UNKNOWN_SYMBOL

# What one unit of a bond gains when its price, a percentage of face value, rises by 1.
_PER_THOUSAND_OF_FACE = Decimal(10)
_PER_DOLLAR_OF_FACE = Decimal("0.01")


def read_positions(rows: Iterable[object], warnings: RowWarnings) -> Positions:
    found = Positions()
    for fields in rows:
        symbol = symbol_or_cusip(Row(fields).child("instrument"))
        row = Row(fields, f"Position {symbol or UNKNOWN_SYMBOL}", warnings)
        if not symbol:
            row.warn("`instrument.symbol` is missing")
            symbol = UNKNOWN_SYMBOL
        asset_type = row.child("instrument").text("assetType")
        if asset_type == "OPTION":
            _add_option(found, row, symbol)
        elif asset_type == "FIXED_INCOME":
            found.stocks.append(_position(row, symbol, multiplier=_bond_multiplier(row)))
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
    gain = _open_gain(row)
    value = row.number("marketValue")
    current_price = None
    if value is not None and quantity and multiplier:
        current_price = divide(value, quantity * multiplier, places=6)
    gain_pct = None
    if value is not None and gain is not None:
        cost = abs(value - gain)
        gain_pct = divide(100 * gain, cost, places=4)
    return StockPosition(
        symbol=symbol,
        quantity=quantity,
        avg_price=row.number("averagePrice"),
        current_price=current_price,
        market_value=value,
        unrealized_pl=gain,
        unrealized_pl_pct=gain_pct,
        day_pl=_day_pl(row, quantity),
    )


def _open_gain(row: Row) -> Decimal | None:
    gains = [row.number(name) for name in ("longOpenProfitLoss", "shortOpenProfitLoss") if row.has(name)]
    return total(gains) if gains else None


def _bond_multiplier(row: Row) -> Decimal:
    """A bond's value over its quantity and its price, which is a percentage of face value like `averagePrice`.

    Schwab counts bonds in thousands of face value, and does not document that. So the position's own figures decide
    wherever they say otherwise. `factor` is the share of the principal that has not been repaid.
    """
    factor = row.child("instrument").positive("factor") or 1
    usual = _PER_THOUSAND_OF_FACE * factor
    quantity = _net_quantity(row)
    average_price = row.positive("averagePrice")
    value = row.number("marketValue")
    if not (quantity and average_price and value):
        return usual
    gain = _open_gain(row)
    if gain is None:
        # The value differs from the cost by the gain, but never by the thousandfold that lies between the two units.
        in_dollars = abs(value / (quantity * average_price)) < usual / 100
        return _PER_DOLLAR_OF_FACE * factor if in_dollars else usual
    implied = abs((value - gain) / (quantity * average_price))
    for multiplier in usual, _PER_THOUSAND_OF_FACE, _PER_DOLLAR_OF_FACE * factor:
        if abs(implied / multiplier - 1) < Decimal("0.2"):  # the cost may include fees, or an accrued discount
            return multiplier
    return implied or usual


def _day_pl(row: Row, quantity: Decimal | None) -> Decimal | None:
    """Schwab's figure, where it can be trusted. It is reported to be wrong for funds."""
    gain = row.number("currentDayProfitLoss")
    if gain is None or quantity is None or _day_cost_is_doubtful(row, quantity):
        return None
    held = row.child("instrument")
    if held.text("assetType") in ("EQUITY", "OPTION"):
        return gain
    # An exchange-traded fund's is taken if the change in its price, which is rounded to the cent, bears it out.
    change = held.number("netChange")
    if held.text("assetType") == "COLLECTIVE_INVESTMENT" and change is not None:
        return gain if abs(gain - change * quantity) <= CENT * (1 + abs(quantity)) else None
    return None


def _day_cost_is_doubtful(row: Row, quantity: Decimal) -> bool:
    """Whether the quantity changed today at no cost, as in a transfer, or there is a cost but no change.

    Schwab takes the day's cost off the change in value, so a cost that is missing or left over would count as a gain.
    """
    cost = row.number("currentDayCost")
    long = row.number("previousSessionLongQuantity")
    short = row.number("previousSessionShortQuantity")
    if cost is None or (long is None and short is None):
        return False
    has_changed = quantity != (long or 0) - abs(short or Decimal(0))
    return has_changed != bool(cost)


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
