"""Picks out the parts of an Interactive Brokers activity statement.

Each of its rows begins with the name of a section, and with `Header`, `Data` or `Total`.
"""

import re
from dataclasses import dataclass, field

from backends.holdings_file.parsing.columns import Header, plain, read_header
from backends.holdings_file.parsing.problems import BadExport
from backends.holdings_file.parsing.records import Record
from backends.holdings_file.parsing.rows import Row

_ROW_TYPES = ("header", "data", "total", "subtotal", "notes")
_FIELDS = {
    "period": "period",
    "account": "account",
    "konto": "account",
    "compte": "account",
    "accountalias": "alias",
    "basecurrency": "base_currency",
    "basiswährung": "base_currency",
    "devisedebase": "base_currency",
}
_POSITIONS = re.compile("(long|short)?openpositions|offene(long|short)?positionen|positionsouvertes")
_COLUMNS_OF_POSITIONS = ("detail", "symbol", "quantity", "price", "value", "total_cost")
_CASH_REPORT = "cashreport"
_ENDING_CASH = ("endingcash", "endbarsaldo")
_NET_VALUE = ("netassetvalue", "nettovermögenswert", "nettoinventarwert", "actifnet")
_CURRENT_TOTAL = ("currenttotal", "total", "aktuellergesamtwert", "aktuellgesamt", "totalactuel")
_RATES = "basecurrencyexchangerate"


@dataclass
class Statement:
    """The rows of one account's statement that say what it holds."""

    first_line: int
    last: Record | None = None
    fields: dict[str, Row] = field(default_factory=dict)
    """Keyed by the values of `_FIELDS`."""
    positions: list[Record] = field(default_factory=list)
    """With their rows of totals."""
    ending_cash: list[Record] = field(default_factory=list)
    net_values: list[tuple[Record, str]] = field(default_factory=list)
    """Each class of assets, and the cell of its present value."""
    rates: list[Record] = field(default_factory=list)
    stray_rows: list[Row] = field(default_factory=list)
    """Rows among the positions that belong to no section."""
    has_trades: bool = False
    has_cash_report: bool = False
    has_later_section: bool = False
    """Another section follows the positions, so the file was not cut among them."""

    def text(self, name: str) -> str:
        return self.fields[name].cell(3) if name in self.fields else ""


def row_type(row: Row) -> str:
    return row.cell(1).casefold()


def split_statements(rows: list[Row]) -> list[Statement]:
    """A file for several accounts has their statements one after another."""
    statements = [Statement(rows[0].line)]
    headers: dict[str, Header] = {}
    for row in rows:
        statement = statements[-1]
        section = plain(row.cell(0))
        if row_type(row) not in _ROW_TYPES:
            if statement.last and _is_among_positions(statement.last):
                statement.stray_rows.append(row)
            continue
        if row_type(row) == "header":
            if section == "statement" and statement.last:
                statement = Statement(row.line)
                statements.append(statement)
            headers[section] = read_header(row.line, ["", "", *row.cells[2:]])
        record = Record(row, headers.get(section) or read_header(row.line, []))
        statement.last = record
        statement.has_cash_report |= section == _CASH_REPORT
        if _is_among_positions(record):
            if statement.has_later_section and any(plain(each.row.cell(0)) == section for each in statement.positions):
                raise BadExport(
                    f"It seems to have one export twice: line {row.line} begins its positions anew. Keep one."
                )
            statement.has_later_section = False
            if row_type(row) in ("data", "total"):
                statement.positions.append(record)
            continue
        statement.has_later_section = bool(statement.positions)
        if row_type(row) == "data":
            _keep_if_needed(record, section, statement)
    return statements


def _is_among_positions(record: Record) -> bool:
    """In a language that is not known, the section's columns tell."""
    if _POSITIONS.fullmatch(plain(record.row.cell(0))):
        return True
    return record.header.of_positions and all(map(record.header.has, _COLUMNS_OF_POSITIONS))


def _keep_if_needed(record: Record, section: str, statement: Statement) -> None:
    name = plain(record.row.cell(2))
    if name in _ENDING_CASH:
        statement.ending_cash.append(record)
    elif section == _RATES:
        statement.rates.append(record)
    elif section in _NET_VALUE:
        names = [plain(each) for each in record.header.names]
        column = next((names.index(each) for each in _CURRENT_TOTAL if each in names), None)
        if column is not None:
            statement.net_values.append((record, record.row.cell(column)))
    elif name in _FIELDS:
        statement.fields.setdefault(_FIELDS[name], record.row)
    elif record.header.of_transactions:
        statement.has_trades = True
