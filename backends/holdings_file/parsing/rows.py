"""Splits text into rows of cells."""

import csv
import io
import unicodedata
from dataclasses import dataclass
from itertools import islice

from backends.holdings_file.parsing.columns import count_known
from backends.holdings_file.parsing.problems import BadExport, cut_short

MAX_LINES = 100_000
MAX_COLUMNS = 1_000

_DELIMITERS = ",;\t|"
_LINES_SEARCHED_FOR_A_HEADER = 1_000
_END = "\0"
"""Read as one more line. A quote that is still open swallows it, and no file that gets this far contains it."""
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


@dataclass(frozen=True, slots=True)
class Row:
    """A row that is not blank. Its cells are trimmed."""

    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def text(self) -> str:
        """The row as one sentence. A title that has a comma and no quotes arrives in several cells."""
        return ", ".join(self.filled)


@dataclass(frozen=True)
class Sheet:
    """A whole file. It has at least one row."""

    rows: list[Row]
    delimiter: str
    ends_with_line_break: bool


def split_rows(text: str) -> Sheet:
    lines = list(islice(io.StringIO(text, newline=""), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise BadExport(f"It has more than the limit of {MAX_LINES:,} lines. Export only the positions.")
    delimiter = _find_delimiter(lines)
    rows = _read(lines, delimiter)
    if rows[-1].cells != [_END]:
        raise cut_short(f"a quote on line {rows[-1].line} is never closed", "Export it again, or close the quote.")
    rows.pop()
    if not rows:
        raise BadExport("It is empty. Export the positions again.")
    return Sheet(rows, delimiter, ends_with_line_break=text.rstrip(" ").endswith(("\n", "\r")))


def _cleaned(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_FULL_WIDTH_TO_ASCII).removeprefix("\ufeff")
    return cell.strip()


def _find_delimiter(lines: list[str]) -> str:
    """The first that splits a line into names of columns. Counting them would be misled by decimal commas."""
    for line in lines[:_LINES_SEARCHED_FOR_A_HEADER]:
        for delimiter in _DELIMITERS:
            if count_known(line.split(delimiter, MAX_COLUMNS)) >= 2:
                return delimiter
    return ","


def _read(lines: list[str], delimiter: str) -> list[Row]:
    # Files that were joined each keep their BOM, which would hide the quote after it.
    lines = [line.removeprefix("\ufeff") for line in lines]
    reader = csv.reader([*lines, _END], delimiter=delimiter, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise BadExport(f"Line {line} has more than the limit of {MAX_COLUMNS:,} columns. Export it again.")
            trimmed = [_cleaned(cell) for cell in cells]
            if any(trimmed):
                rows.append(Row(line, trimmed))
            line = reader.line_num + 1
    except csv.Error:
        raise BadExport(f"Line {line} has a very long cell, or a quote that is not closed. Export it again.") from None
    return rows
