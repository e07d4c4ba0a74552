"""Finds the tax lots that repeat a position, so that nothing is counted twice."""

from decimal import Decimal

from backends.holdings_file.parsing.dates import is_date
from backends.holdings_file.parsing.records import Record


def repeating_lines(records: list[Record]) -> set[int]:
    """The lines of one table's lots whose position has a row of its own. Other lots are holdings."""
    summarized = {_holding_of(record) for record in records if not _is_marked_as_lot(record)}
    lines = {record.line for record in records if _is_marked_as_lot(record) and _holding_of(record) in summarized}
    start = 0
    while start < len(records):
        position = records[start]
        end = start + 1
        while end < len(records) and _could_be_lot_of(position, records[end]):
            end += 1
        lots = records[start + 1 : end]
        if lots and _add_up_to(position, lots):
            lines.update(lot.line for lot in lots)
        start = end
    return lines


def is_dated_in_place_of_a_symbol(record: Record) -> bool:
    """Eight digits alone are more likely a security's number."""
    symbol = record.text("symbol")
    return not symbol.isdigit() and is_date(symbol)


def _is_marked_as_lot(record: Record) -> bool:
    return record.upper("detail") == "LOT"


def _is_lot_of_unknown_date(record: Record) -> bool:
    symbol_column = record.header.index.get("symbol")
    if symbol_column is None or record.name:
        return False
    return record.row.cell(symbol_column) == "--" and bool(record.text("quantity"))


def _holding_of(record: Record) -> tuple[str, str]:
    return record.text("account_number"), record.name


def _could_be_lot_of(position: Record, record: Record) -> bool:
    if is_dated_in_place_of_a_symbol(record) or _is_lot_of_unknown_date(record):
        return True
    if is_date(position.text("acquired")) or not is_date(record.text("acquired")):
        return False
    return not record.name or _holding_of(record) == _holding_of(position)


def _add_up_to(position: Record, lots: list[Record]) -> bool:
    quantity = position.amount("quantity")
    in_lots = sum(lot.amount("quantity") or 0 for lot in lots)
    return quantity is not None and abs(in_lots - quantity) <= Decimal("0.001") * len(lots)
