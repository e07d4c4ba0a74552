"""A snapshot's positions by instrument, however the backend spells them or splits them into lots."""

import re
from collections import defaultdict
from collections.abc import Hashable

from msgspec.structs import replace

from foliocast_client.structs import OptionPosition, Snapshot, StockPosition

Position = StockPosition | OptionPosition

SUMMED_FIELDS = ("quantity", "market_value", "unrealized_pl", "day_pl")

_INDEX_MARKS = re.compile(r"^\$(.*?)(?:\.X)?$|^\^(.*)$")
_SEPARATORS = re.compile(r"(?<=.)[./\- ]")


def by_instrument(snapshot: Snapshot) -> dict[Hashable, list[Position]]:
    """One position for each instrument, or two if it is held both long and short. A row of quantity 0 is none."""
    lots: defaultdict[Hashable, list[Position]] = defaultdict(list)
    rows: list[Position] = [*snapshot.stock_positions, *snapshot.option_positions]
    for row in rows:
        if row.quantity != 0:
            lots[_instrument(row)].append(row)
    return {instrument: [_summed(side) for side in _sides(held)] for instrument, held in lots.items()}


def is_short(position: Position) -> bool:
    return position.quantity is not None and position.quantity < 0


def symbol_key(symbol: str) -> str:
    """Equal for the spellings that foliocast takes for one symbol, such as `BRK.B` and `BRK-B`."""
    text = symbol.strip().upper()
    index = _INDEX_MARKS.fullmatch(text)
    if index:
        text = index[1] or index[2] or text
    return _SEPARATORS.sub("", text) or text


def _instrument(row: Position) -> Hashable:
    if isinstance(row, OptionPosition):
        return symbol_key(row.symbol), row.option_type, row.strike, row.expiration
    return symbol_key(row.symbol)


def _sides(lots: list[Position]) -> list[list[Position]]:
    """Long and short lots are kept apart, so that they cannot cancel out. A lot of unknown size could be either."""
    if any(lot.quantity is None for lot in lots):
        return [lots]
    long = [lot for lot in lots if not is_short(lot)]
    short = [lot for lot in lots if is_short(lot)]
    return [side for side in (long, short) if side]


def _summed(lots: list[Position]) -> Position:
    """The lots as one row. A figure that cannot be added up, such as `avg_price`, is None unless they agree on it."""
    first = lots[0]
    if len(lots) == 1:
        return first
    figures = {}
    for name in first.__struct_fields__:
        values = [getattr(lot, name) for lot in lots]
        if name in SUMMED_FIELDS:
            figures[name] = None if None in values else sum(values)
        elif name != "symbol" and len(set(values)) > 1:
            figures[name] = None
    return replace(first, **figures)
