"""What a paper account can hold of a positions export. The rest becomes cash."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from backends.holdings_file.export import Export, ExportedHolding
from paper_backend.errors import RequestRefused
from paper_backend.repository.copies import Lot, Original
from paper_backend.repository.splits import SplitRow
from paper_backend.simulated.fitting import LOWEST_PRICE, SMALLEST_TICK
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.orders import SHARE_FRACTION
from schemas.rules import arguments
from schemas.rules.buying_power import NOTHING
from schemas.rules.holdings import CENT, PRICE_STEP, cents, tidy, worth
from schemas.symbols import is_bond

MAX_DOLLARS = 10**12
MOST_NAMED = 10
"""How many rows one sentence names."""


def original_of(export: Export, cash: Decimal | None) -> tuple[Original, list[str]]:
    """With its remarks. `cash` replaces the file's. Raises `RequestRefused` if what the account holds is unknown."""
    _check_is_complete(export)
    _check_size("The file's cash", export.cash, MAX_DOLLARS)
    remarks = list(export.remarks)
    if cash is None and export.cash is None:
        remarks.append("The file has no row for cash, so none is copied. --cash gives the copy some.")
    balance = cents(export.cash or NOTHING) if cash is None else cash
    lots = []
    for row in export.holdings:
        lot = _lot(row)
        problem = _why_not_held(row, lot)
        if not lot.quantity and not lot.value:
            remarks.append(f"{named([lot])} has a quantity of 0, and is left out.")
        elif problem is None:
            lots.append(lot)
        else:
            value, remark = as_cash([lot], problem)
            balance += value
            remarks.append(remark)
    return Original(balance, lots, _underlying_prices(export, lots)), remarks


def check_none_has_split(original: Original, splits: Mapping[str, Sequence[SplitRow]]) -> None:
    """`splits` are the account's, by the symbol's key. After one, the copied quantities are of other shares."""
    copied = {lot.instrument.key.symbol for lot in original.lots}
    symbols = sorted(symbol for symbol in copied if math.prod(row.ratio for row in splits.get(symbol, ())) != 1)
    if symbols:
        raise RequestRefused(
            f"The copied quantities are from before a split of {listed(symbols)}. "
            "Export the file again, and open a new copy with `foliocast account new --from FILE`."
        )


def by_instrument(lots: Iterable[Lot]) -> dict[Instrument, list[Lot]]:
    """By key."""
    grouped = defaultdict(list)
    for lot in lots:
        grouped[lot.instrument.key].append(lot)
    return grouped


def as_cash(lots: Sequence[Lot], problem: str) -> tuple[Decimal, str]:
    """The file's value of one instrument's rows, and the remark that says why they are not held."""
    value = NOTHING
    for lot in lots:
        known = lot.first_value if lot.value is None else lot.value
        if known is None:
            raise RequestRefused(
                f"{named([lot])} {problem}, and the file has no value at which to turn it into cash. "
                "Correct or remove that row."
            )
        value += cents(known)
    return value, f"{named(lots)} {problem}, so it becomes {value:,} of cash."


def named(lots: Sequence[Lot]) -> str:
    """One instrument, with the lines of its rows."""
    noun = "line" if len(lots) == 1 else "lines"
    return f"{lots[0].instrument} ({noun} {listed([str(lot.line) for lot in lots])})"


def listed(names: Sequence[str], separator: str = ", ") -> str:
    shown = separator.join(names[:MOST_NAMED])
    return shown if len(names) <= MOST_NAMED else f"{shown} and {len(names) - MOST_NAMED:,} more"


def _check_is_complete(export: Export) -> None:
    problems = [(row.line, row.problem.rstrip(".")) for row in export.unread]
    problems += [(row.line, f"{row.instrument} has no quantity") for row in export.holdings if row.quantity is None]
    if problems:
        rows = listed([f"Line {line}: {problem}" for line, problem in sorted(problems)], ". ")
        raise RequestRefused(f"{rows}. A copy would lack what such a row holds, so correct or remove it.")


def _check_size(name: str, figure: Decimal | None, limit: int) -> None:
    if figure is not None and abs(figure) > limit:
        raise RequestRefused(f"{name} is over {limit:,}, which is the most that a paper account takes.")


def _lot(row: ExportedHolding) -> Lot:
    """Of a price and a value, either gives the other if the row is of a stock or an option."""
    assert row.quantity is not None
    _check_size(f"The quantity in line {row.line}", row.quantity, arguments.MAX_QUANTITY)
    _check_size(f"The price in line {row.line}", row.price, arguments.MAX_PRICE)
    _check_size(f"The value in line {row.line}", row.value, MAX_DOLLARS)
    _check_size(f"The cost in line {row.line}", row.cost, MAX_DOLLARS)
    quantity = tidy(row.quantity.quantize(SHARE_FRACTION))
    instrument = row.instrument._replace(symbol=_ticker(row.instrument.symbol) or row.instrument.symbol)
    price = row.price
    value = row.value
    if row.kind in ("stock", "option"):
        if value is None and price is not None:
            value = worth(instrument, quantity, price)
        elif price is None and value is not None and quantity:
            price = _price_from_value(value / quantity / instrument.multiplier)
    return Lot(row.line, instrument, quantity, price, value, row.cost)


def _underlying_prices(export: Export, lots: Sequence[Lot]) -> dict[str, Decimal]:
    underlyings = {lot.instrument.key.symbol for lot in lots if lot.instrument.is_option}
    prices: dict[str, Decimal] = {}
    for row in export.holdings:
        symbol = row.instrument.key.symbol
        if row.kind == "stock" and symbol in underlyings and row.price is not None and row.price >= LOWEST_PRICE:
            prices.setdefault(symbol, row.price)
    return prices


def _price_from_value(quotient: Decimal) -> Decimal:
    """The division may give endless digits."""
    step = SMALLEST_TICK if abs(quotient) < CENT else PRICE_STEP
    return round(quotient / step) * step


def _why_not_held(row: ExportedHolding, lot: Lot) -> str | None:
    if row.kind == "bond" or is_bond(lot.instrument.symbol):
        return "is a bond"
    if _ticker(lot.instrument.symbol) is None:
        return "has no ticker"
    if row.kind == "other":
        return "is not a stock, a fund or a standard option"
    if not lot.quantity:
        return "has a value and a quantity of 0"
    if lot.price is not None and not 0 <= lot.price <= arguments.MAX_PRICE:
        return f"has an impossible price of {lot.price:,f}"
    if lot.instrument.strike is not None and not 0 < lot.instrument.strike <= arguments.MAX_STRIKE:
        return "has a strike that no order can name"
    return None


def _ticker(symbol: str) -> str | None:
    """As an order would spell it, or None if no order could name it."""
    try:
        return arguments.symbol("symbol", symbol)
    except Failure:
        return None
