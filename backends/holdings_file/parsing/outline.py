"""Sorts the rows of an ordinary file into titles, tables of positions, and footers."""

import re
from dataclasses import dataclass, field
from typing import Literal

from backends.holdings_file.parsing.columns import (
    FIGURES,
    Header,
    count_known,
    plain,
    read_header,
    refuse_repeated_columns,
)
from backends.holdings_file.parsing.numbers import is_number
from backends.holdings_file.parsing.problems import BadExport, cut_short
from backends.holdings_file.parsing.records import Record
from backends.holdings_file.parsing.rows import Row, Sheet

Ending = Literal["totals", "download_date", "transactions"]
"""What follows the positions in a broker's complete file."""

_TITLE = re.compile(r"Positions for (?:account (?P<account>.+)|.+) as of (?P<time>.+)", re.I)
_BROKERS_TIME = re.compile(r"\bET\b", re.I)
"""A title without it was typed by a person, and promises no row of totals."""
_DATE_OF_FILE = re.compile(r"(?:Date downloaded|Generated at)\b(?P<time>.*)", re.I)
_MASKED_LABEL = re.compile(r".{0,200}(\.\.\.|XXXX-)[0-9]{3,4}\b", re.I)
_LONGEST_TITLE = 300


@dataclass
class Table:
    """A header of positions and all rows under it, with any lines of text."""

    header: Header
    label: str
    """Its account, if that is named above it."""
    rows: list[Row] = field(default_factory=list)


@dataclass
class Outline:
    """The parts of a file."""

    tables: list[Table] = field(default_factory=list)
    summaries: list[Record] = field(default_factory=list)
    """The rows above the positions that state an account's net value."""
    transactions: Header | None = None
    """The last header of transactions."""
    titled: bool = False
    """It has the title of a broker whose tables end with a row of totals."""
    lists_accounts: bool = False
    """Each table has its account's label on the row above it."""
    made_at: tuple[int, str] | None = None
    """The line and the text that say when the file was made."""
    has_download_date: bool = False

    @property
    def ending(self) -> Ending | None:
        """None for a plain table, which promises nothing."""
        if self.titled or self.summaries:
            return "totals"
        header = self.tables[0].header
        names = {plain(name) for name in header.names}
        if {"currentvalue", "lastprice", "description"} <= names and header.has("account_number", "account_name"):
            return "download_date"
        if "totalvalue" in names and ({"investmentname", "accountnumber"} <= names or "plannumber" in names):
            return "transactions"
        return None


def outline_of(sheet: Sheet) -> Outline:
    outline = Outline()
    table: Table | None = None
    summary: Header | None = None
    nearest: Header | None = None
    label = ""
    loose_rows: list[Row] = []
    previous: Row | None = None
    for row in sheet.rows:
        header = _as_header(row, table)
        title = _TITLE.fullmatch(row.text[:_LONGEST_TITLE])
        date_of_file = _DATE_OF_FILE.match(row.text)
        if title:
            outline.titled = bool(_BROKERS_TIME.search(title["time"]))
            outline.lists_accounts = outline.titled and title["account"] is None
            outline.made_at = (row.line, title["time"])
            label = title["account"] or ""
        elif date_of_file:
            outline.made_at = (row.line, date_of_file["time"])
            outline.has_download_date = True
        elif header and header.of_positions:
            refuse_repeated_columns(header)
            if plain(header.name_of("detail")) == "datadiscriminator":
                raise BadExport(f"Line {row.line} is from a statement whose columns were moved. Export it again.")
            above = table.rows if table else loose_rows
            label = _take_label(above, required=outline.lists_accounts) or label
            loose_rows.clear()
            table = Table(header, label)
            outline.tables.append(table)
        elif header and header.of_transactions:
            outline.transactions = header
            table = None
        elif header and header.has("account_value"):
            summary = header
            table = None
        elif table:
            table.rows.append(row)
        elif summary and previous and previous.line == summary.line and len(row.filled) > 1:
            outline.summaries.append(Record(row, summary))
            label = outline.summaries[-1].text("account_number")
        else:
            outline.titled |= row.text.casefold().startswith("view summary")
            nearest = header or nearest
            loose_rows.append(row)
        previous = row
    if not outline.tables:
        raise _no_positions(outline, nearest)
    return outline


def _as_header(row: Row, table: Table | None) -> Header | None:
    if table and is_number(row.cell(table.header.index["quantity"])):
        return None
    if count_known(row.cells) < 2 or any(is_number(cell) for cell in row.cells):
        return None
    return read_header(row.line, row.cells)


def _take_label(above: list[Row], *, required: bool) -> str:
    """Removes an account's label from the end of the rows above a header, and returns it."""
    start = len(above)
    while start and len(above[start - 1].filled) <= 3 and not any(map(is_number, above[start - 1].filled[1:])):
        start -= 1
    for position in reversed(range(start, len(above))):
        masked = _MASKED_LABEL.match(above[position].text)
        if masked:
            del above[position]
            return masked[0]
    if required and start < len(above):
        return above.pop().text
    return ""


def _no_positions(outline: Outline, nearest: Header | None) -> BadExport:
    if outline.transactions:
        line = outline.transactions.line
        if "transcode" in map(plain, outline.transactions.names):
            return BadExport(
                f"It is Robinhood's activity report (line {line}), not a positions export. Robinhood has none, "
                "so type the holdings into a table with the columns symbol and quantity."
            )
        return BadExport(
            f"It is a history of transactions or orders (line {line}), not a positions export. "
            "Export the broker's page of positions or holdings."
        )
    if outline.titled or outline.summaries:
        return cut_short("no header with a symbol and a quantity follows its title", "Export it again with both.")
    missing = "No row names the columns symbol and quantity"
    if nearest and nearest.has("symbol", *FIGURES):
        missing = f"The header on line {nearest.line} has no {'symbol' if nearest.has('quantity') else 'quantity'}"
    return BadExport(f"It is not a positions export. {missing}. Export the positions as CSV, or add that header.")
