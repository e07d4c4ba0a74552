"""Refuses an ordinary file that has an export in it twice, whose positions would all count double.

One holding may well have several equal rows, as its tax lots do. So only the repeat of a whole table is refused.
"""

from collections.abc import Hashable, Sequence

from backends.holdings_file.parsing.outline import Table
from backends.holdings_file.parsing.problems import BadExport
from backends.holdings_file.parsing.records import Record
from backends.holdings_file.parsing.totals import is_total

_TERMS = ("option_type", "strike", "expiration", "acquired", "total_cost", "unit_cost", "bare_cost")


def refuse_repeats(tables: Sequence[tuple[Table, list[Record]]], *, is_from_a_broker: bool) -> None:
    """`tables` are all of the file's, each with its records."""
    holdings = [(table, [record for record in records if not is_total(record)]) for table, records in tables]
    _refuse_equal_tables(holdings)
    for table, records in holdings:
        _refuse_repeated_rows(table, records)
    if is_from_a_broker:
        _refuse_an_account_in_two_tables(holdings)


def _refuse_equal_tables(tables: Sequence[tuple[Table, list[Record]]]) -> None:
    header_lines: dict[Hashable, int] = {}
    for table, records in tables:
        rows = frozenset(_without_prices(table, record) for record in records)
        first_line = header_lines.setdefault(rows, table.header.line)
        if rows and first_line != table.header.line:
            raise _repeated(f"the table on line {table.header.line} repeats the one on line {first_line}")


def _refuse_repeated_rows(table: Table, records: list[Record]) -> None:
    """For rows that were pasted again without their header."""
    rows = [_without_prices(table, record) for record in records]
    if len(set(rows)) < 2:
        return
    for length in range(2, len(rows) // 2 + 1):
        if len(rows) % length == 0 and rows[length:] == rows[:-length]:
            raise _repeated(f"the rows from line {records[length].line} repeat those from line {records[0].line}")


def _refuse_an_account_in_two_tables(tables: Sequence[tuple[Table, list[Record]]]) -> None:
    """A broker lists an account's holding in one table. A second is from another export, which may be a later one."""
    first_lines: dict[tuple[str, str], int] = {}
    for table, records in tables:
        lines = {(_account(table, each), each.name): each.line for each in records if _account(table, each)}
        for holding, line in lines.items():
            if holding in first_lines:
                raise _repeated(f"line {line} has the same account and holding as line {first_lines[holding]}")
        first_lines |= lines


def _account(table: Table, record: Record) -> str:
    return f"{record.upper('account_name')} {record.upper('account_number')}".strip() or table.label.upper()


def _without_prices(table: Table, record: Record) -> Hashable:
    """What stays the same in a later export, if nothing was traded."""
    size = record.text("quantity") or record.text("value")
    return _account(table, record), record.name, size, *map(record.text, _TERMS)


def _repeated(evidence: str) -> BadExport:
    return BadExport(
        f"It seems to have one export twice: {evidence}. Keep one. If both are held, give each its own name in a "
        'column "account".'
    )
