"""A row of a table, read through its header."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from backends.holdings_file.parsing.columns import FIGURES, MONEY, Header
from backends.holdings_file.parsing.numbers import DecimalMark, Number, is_blank, parse_number
from backends.holdings_file.parsing.problems import BadExport, quoted
from backends.holdings_file.parsing.rows import Row


@dataclass(frozen=True, slots=True)
class Record:
    """Gives a row's cells by their roles in `columns.SYNONYMS`."""

    row: Row
    header: Header
    decimal_mark: DecimalMark | None = "."
    """None if the file does not show which it uses."""

    @property
    def line(self) -> int:
        return self.row.line

    def text(self, role: str) -> str:
        """Empty if the table has no such column, or the cell says that it is unknown."""
        position = self.header.index.get(role)
        if position is None:
            return ""
        cell = self.row.cell(position)
        if role == "symbol" and cell == "NA":  # It is a ticker.
            return cell
        return "" if is_blank(cell) else cell

    def upper(self, role: str) -> str:
        return " ".join(self.text(role).upper().split())

    def amount(self, role: str) -> Decimal | None:
        """None if it is unknown or unreadable. `text` tells the two apart."""
        number = self.parse(self.text(role))
        return number.amount if number else None

    def parse(self, cell: str) -> Number | None:
        if not cell:
            return None
        if self.decimal_mark:
            return parse_number(cell, self.decimal_mark)
        number = parse_number(cell, ".")
        if number != parse_number(cell, ","):
            raise BadExport(
                f"Line {self.line} has {quoted(cell)}, and the file does not show whether its decimal mark is a point "
                "or a comma. Use one mark, and write some amount with two decimals, such as 1234.50."
            )
        return number

    @property
    def name(self) -> str:
        """Its symbol, or else what stands for one."""
        return self.upper("symbol") or self.upper("cusip") or self.upper("description")

    @property
    def currency(self) -> str:
        """`USD`, unless the row or its header names another."""
        for role in MONEY:
            number = self.parse(self.text(role))
            if number and number.currency:
                return number.currency
        stated = self.upper("currency")
        if stated in ("", "USD", "$", "US$", "US DOLLAR", "US DOLLARS"):
            return self.header.currency or "USD"
        return stated


def figure_cells(header: Header, rows: Iterable[Row]) -> Iterable[str]:
    """The cells that show a file's decimal mark."""
    positions = [header.index[role] for role in (*FIGURES, "strike") if role in header.index]
    return (row.cell(position) for row in rows for position in positions)
