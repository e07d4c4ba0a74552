"""Reads an ordinary file: one table of positions, or one for each account."""

import re
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from statistics import median_low

from backends.holdings_file.parsing.accounts import Account, Contents
from backends.holdings_file.parsing.cash import doubt_about_cash, is_cash, is_pending, unreadable_cash
from backends.holdings_file.parsing.columns import FIGURES
from backends.holdings_file.parsing.completeness import check_end, check_missing_total, check_percentages
from backends.holdings_file.parsing.dates import find_moment
from backends.holdings_file.parsing.entries import Rates, enter, leave_unread, rates_to_dollars
from backends.holdings_file.parsing.kinds import TICKER
from backends.holdings_file.parsing.lots import is_dated_in_place_of_a_symbol, repeating_lines
from backends.holdings_file.parsing.numbers import DecimalMark, find_decimal_mark, is_number
from backends.holdings_file.parsing.options import parse_option
from backends.holdings_file.parsing.outline import Outline, Table, outline_of
from backends.holdings_file.parsing.problems import BadExport, quoted
from backends.holdings_file.parsing.records import Record, figure_cells
from backends.holdings_file.parsing.repeats import refuse_repeats
from backends.holdings_file.parsing.rows import Sheet
from backends.holdings_file.parsing.totals import RunningSum, difference, is_sum_of, is_total, may_be_a_fund

_TRADES = {"BUY", "SELL", "BOUGHT", "SOLD", "BOT", "SLD", "WITHDRAWAL"}
_WORDS_IN_A_SENTENCE = 4
_WORDS_IN_LEGAL_TEXT = 10
_DECORATION = re.compile(r"[-=_*`$%,. ]+")


def read_tables(sheet: Sheet) -> Contents:
    return _TablesReader(sheet, outline_of(sheet)).read()


class _TablesReader:
    def __init__(self, sheet: Sheet, outline: Outline) -> None:
        self._sheet = sheet
        self._outline = outline
        self._ending = outline.ending
        self._contents = Contents()
        self._whole_file = RunningSum()
        cells = (cell for table in outline.tables for cell in figure_cells(table.header, table.rows))
        self._mark: DecimalMark | None = find_decimal_mark(cells, sheet.delimiter)

    def read(self) -> Contents:
        tables = [(table, self._records_of(table)) for table in self._outline.tables]
        refuse_repeats(tables, is_from_a_broker=self._ending is not None)
        check_end(self._sheet, self._outline, tables[-1][1], self._contents)
        for table, records in tables:
            has_total = self._read_table(table, records)
            check_percentages(self._outline, records, self._contents)
            if self._ending == "totals" and not has_total and not self._matches_summary():
                check_missing_total(self._sheet, self._outline, table, records, self._contents)
        self._check_summaries()
        if self._outline.made_at:
            line, text = self._outline.made_at
            self._contents.as_of = find_moment(text)
            if self._contents.as_of is None:
                self._contents.remark(line, f"the file's date {quoted(text.strip())} cannot be read.")
        return self._contents

    def _records_of(self, table: Table) -> list[Record]:
        """Leaves out the lines of text. Each gets a remark, unless it is a comment or a broker's footer."""
        records: list[Record] = []
        notes = []
        for row in table.rows:
            if _DECORATION.fullmatch(row.text):
                continue
            record = Record(row, table.header, self._mark)
            if _is_text(record):
                notes.append(row)
            else:
                _refuse_a_trade(record)
                records.append(record)
        for row in notes:
            in_footer = self._ending and records and row.line > records[-1].line
            if not in_footer and not row.text.startswith("#"):
                self._contents.remark(row.line, f"{quoted(row.text)} is only text, and is left out.")
        return records

    def _read_table(self, table: Table, records: list[Record]) -> bool:
        """Returns whether it has a row of totals."""
        lots = repeating_lines(records)
        rates = _rates_of(records)
        usual_width = median_low([len(record.row.cells) for record in records] or [0])
        since_total = RunningSum()
        in_table = RunningSum()
        account = None
        for record in records:
            if record.line in lots:
                continue
            if is_total(record) or is_sum_of(record, in_table, is_last=record is records[-1]):
                self._check_total(record, account or self._account_of(record, table), since_total, in_table)
                since_total = RunningSum()
                continue
            account = self._account_of(record, table)
            amount = self._enter(record, account, rates, usual_width)
            for running in (since_total, in_table, self._whole_file):
                running.add(amount)
        if account and table.header.has("bare_cost") and not table.header.has("price", "value", "unit_cost"):
            self._contents.remark(
                table.header.line, '"cost" is read as per share. To be clear, name it "average cost" or "total cost".'
            )
        return any(is_total(record) for record in records)

    def _account_of(self, record: Record, table: Table) -> Account:
        number = record.text("account_number")
        name = record.text("account_name")
        if number or name:
            return self._contents.account(number, name)
        return self._contents.labelled(table.label)

    def _enter(self, record: Record, account: Account, rates: Rates, usual_width: int) -> Decimal | None:
        problem = self._fault_in_shape(record, usual_width)
        if not problem:
            doubt = "" if self._ending else doubt_about_cash(record)
            if doubt:
                account.remark(record.line, doubt)
            return enter(record, account, rates)
        if is_cash(record) or record.name == "CASH":
            raise unreadable_cash(record)
        leave_unread(record.row, account, problem)
        return None

    def _fault_in_shape(self, record: Record, usual_width: int) -> str:
        """Why the row's cells may not stand under their columns. It is empty if they do."""
        cells = record.row.cells
        header = record.header
        if any(cells[header.width :]) and not is_pending(record):
            return "it has more cells than the header"
        if (
            self._sheet.delimiter == ","
            and len(cells) > max(len(header.names), usual_width)
            and _splits_a_number(cells)
        ):
            return "a comma in one of its numbers may have split the number in two"
        if any("\n" in cell and cell.count(self._sheet.delimiter) >= header.width - 1 for cell in cells):
            return "a stray quote joins it to the next lines"
        if self._ending and len(cells) <= header.index.get("value", 0) and not is_pending(record):
            return "it has fewer cells than the header"
        if is_dated_in_place_of_a_symbol(record):
            return "it seems to be a lot, but the lots do not add up to the position above"
        return ""

    def _check_total(self, record: Record, account: Account, since_total: RunningSum, in_table: RunningSum) -> None:
        """A total may be of the rows since the last one, of its table, or of the whole file."""
        stated = record.amount("value")
        if stated is None or any(each.equals(stated) for each in (since_total, in_table, self._whole_file)):
            return
        if may_be_a_fund(record):
            leave_unread(record.row, account, "it has no quantity, and is not the sum of the rows above")
            return
        rows = since_total if since_total.rows else in_table
        if rows.known:
            account.remark(record.line, f"{difference(stated, rows.amount)}.")

    def _stated_value(self) -> Decimal | None:
        """The net value of the accounts, if the file has a summary above its positions."""
        summaries = [replace(summary, decimal_mark=self._mark) for summary in self._outline.summaries]
        values = [value for value in (summary.amount("account_value") for summary in summaries) if value is not None]
        return sum(values, Decimal(0)) if values else None

    def _matches_summary(self) -> bool:
        return self._whole_file.equals(self._stated_value())

    def _check_summaries(self) -> None:
        stated = self._stated_value()
        rows = self._whole_file
        if stated is not None and rows.known and not rows.equals(stated):
            self._contents.remark(self._outline.summaries[0].line, f"{difference(stated, rows.amount)}.")


def _is_text(record: Record) -> bool:
    """Whether the row is a caption, a note or legal text, which holds no money."""
    row = record.row
    if row.filled[0].startswith("#") and not any(map(is_number, row.filled)):
        return True
    if len(row.filled) > 1 and any(is_number(record.text(role)) for role in FIGURES):
        return False
    if TICKER.fullmatch(record.upper("symbol")) or is_cash(record) or is_total(record) or parse_option(record.name):
        return False
    if len(row.filled[0].split()) >= _WORDS_IN_LEGAL_TEXT:
        return True
    if len(row.filled) == 1 and not re.search("[0-9]", row.text):
        return True
    has_label = len(row.filled) > 1 and record.name and len(row.filled[0].split()) < _WORDS_IN_A_SENTENCE
    words = re.findall(r"\b[^\W\d]{2,}(?= )", f"{row.text} ")
    return len(words) >= _WORDS_IN_A_SENTENCE and not has_label and not any(map(is_number, row.filled))


def _refuse_a_trade(record: Record) -> None:
    for role in ("side", "type", "transaction_if_dated"):
        if record.upper(role) in _TRADES:
            raise BadExport(
                f"It is a history of transactions ({quoted(record.text(role))} on line {record.line}), not a "
                "positions export. Export the broker's page of positions or holdings."
            )


def _splits_a_number(cells: list[str]) -> bool:
    return any(
        re.fullmatch(r"[-$(]*[0-9]{1,3}", first) and re.fullmatch(r"[0-9]{3}(\.[0-9]+)?\)?", second)
        for first, second in pairwise(cells)
    )


def _rates_of(records: list[Record]) -> Rates:
    """The rates are to the account's base currency, which is not named. A row in dollars relates that to dollars."""
    to_base = {}
    for record in records:
        rate = record.amount("rate_to_base")
        if rate and rate > 0:
            to_base[record.currency] = rate
    return rates_to_dollars(to_base)
