"""Reads the accounts of an Interactive Brokers activity statement."""

import re
from dataclasses import replace
from datetime import time
from decimal import Decimal

from backends.holdings_file.parsing.accounts import Contents
from backends.holdings_file.parsing.cash import unreadable_cash
from backends.holdings_file.parsing.columns import plain
from backends.holdings_file.parsing.completeness import NO_LINE_BREAK
from backends.holdings_file.parsing.dates import find_moment
from backends.holdings_file.parsing.entries import Rates, enter_cash, enter_holding, leave_unread, rates_to_dollars
from backends.holdings_file.parsing.lots import repeating_lines
from backends.holdings_file.parsing.numbers import about_equal, find_decimal_mark
from backends.holdings_file.parsing.problems import BadExport, cut_in_line, cut_short, quoted
from backends.holdings_file.parsing.records import Record, figure_cells
from backends.holdings_file.parsing.rows import Sheet
from backends.holdings_file.parsing.sections import Statement, row_type, split_statements
from backends.holdings_file.parsing.totals import RunningSum, difference

_ROWS_SEARCHED_FOR_A_SECTION = 20
_CLOSE = time(16)
_CURRENCY_CODE = re.compile("[A-Z]{3}")
_CASH = ("cash", "barmittel", "trésorerie", "liquidités")
_TOTAL = ("total", "gesamt")
_ACCRUED = re.compile("accrual|aufgelaufen|abgrenzung|couru|cumul")
_DOWNLOAD = "Download the default Activity statement as CSV, in English."


def is_statement(sheet: Sheet) -> bool:
    rows = sheet.rows[:_ROWS_SEARCHED_FOR_A_SECTION]
    return any(row_type(row) == "header" or (row.cell(0), row_type(row)) == ("Statement", "data") for row in rows)


def read_statements(sheet: Sheet) -> Contents:
    contents = Contents()
    statements = split_statements(sheet.rows)
    _check_last_row(sheet, statements[-1], contents)
    for statement in statements:
        _StatementReader(statement, sheet.delimiter, contents).read()
    return contents


def _check_last_row(sheet: Sheet, statement: Statement, contents: Contents) -> None:
    if sheet.ends_with_line_break:
        return
    row = sheet.rows[-1]
    last = statement.last
    if last is None or last.row is not row or len(row.cells) < last.header.width:
        raise cut_in_line(row.line)
    if row.cells[-1] and last in [*statement.ending_cash[-1:], *statement.rates[-1:], *statement.positions[-1:]]:
        contents.remark(row.line, NO_LINE_BREAK)


class _StatementReader:
    def __init__(self, statement: Statement, delimiter: str, contents: Contents) -> None:
        cells = [cell for record in statement.positions for cell in figure_cells(record.header, [record.row])]
        cells += [record.row.cell(4) for record in statement.ending_cash]
        cells += [record.row.cell(3) for record in statement.rates]
        cells += [cell for _, cell in statement.net_values]
        self._mark = find_decimal_mark(cells, delimiter)
        self._statement = statement
        self._contents = contents
        self._positions = [replace(record, decimal_mark=self._mark) for record in statement.positions]
        self._account = contents.account(statement.text("account").partition(" (")[0], statement.text("alias"))
        self._base = self._find_base_currency()
        self._rates = self._find_rates()

    def read(self) -> None:
        if self._account.holdings or self._account.cash:
            raise BadExport(f"A second statement of one account begins on line {self._statement.first_line}. Keep one.")
        self._read_positions()
        self._read_cash()
        self._check_completeness()
        self._read_date()

    def _read_date(self) -> None:
        """The file's date is the end of its statements' earliest period."""
        period = self._statement.text("period")
        if period:
            row = self._statement.fields["period"]
            as_of = find_moment(", ".join(row.filled[3:]).rpartition(" - ")[2], _CLOSE)
            if as_of is None:
                self._contents.remark(row.line, f"the file's date {quoted(period)} cannot be read.")
            elif self._contents.as_of is None or as_of < self._contents.as_of:
                self._contents.as_of = as_of

    def _amount(self, record: Record, cell: str) -> Decimal | None:
        number = replace(record, decimal_mark=self._mark).parse(cell)
        return number.amount if number else None

    def _find_base_currency(self) -> str:
        """Empty if the statement does not show it."""
        stated = self._statement.text("base_currency").upper()
        if stated:
            return stated
        for first, second in self._pairs_of_totals():
            if first.currency != second.currency:
                return second.currency
        currencies = {record.currency for record in self._positions}
        currencies.update(code for code, _ in self._cash_by_currency())
        return "USD" if currencies == {"USD"} else ""

    def _pairs_of_totals(self) -> list[tuple[Record, Record]]:
        """The total of a currency's positions is followed by the same total in the base currency."""
        pairs = []
        rows = self._positions
        for previous, first, second in zip(rows, rows[1:], rows[2:], strict=False):
            if [row_type(each.row) for each in (previous, first, second)] == ["data", "total", "total"]:
                pairs.append((first, second))
        return pairs

    def _find_rates(self) -> Rates:
        to_base = {}
        for first, second in self._pairs_of_totals():
            rate = _ratio(first, second, "value")
            rate_of_cost = _ratio(first, second, "total_cost")
            # Totals whose values and costs give different rates are not one total in two currencies.
            if rate and second.currency == self._base and abs((rate_of_cost or rate) / rate - 1) < Decimal("0.01"):
                to_base[first.currency] = rate
        for record in self._statement.rates:
            rate = self._amount(record, record.row.cell(3))
            if rate and rate > 0:
                to_base[record.row.cell(2).upper()] = rate
        to_base[self._base] = Decimal(1)
        return rates_to_dollars(to_base)

    def _read_positions(self) -> None:
        lots = repeating_lines([record for record in self._positions if row_type(record.row) == "data"])
        block = RunningSum()
        for record in self._positions:
            if not record.header.of_positions or not record.header.has("currency"):
                raise BadExport(f"The columns of the position on line {record.line} are not known. {_DOWNLOAD}")
            if row_type(record.row) == "total":
                stated = record.amount("value")
                if block.rows and block.known and stated is not None and not block.equals(stated):
                    self._account.remark(record.line, f"{_in_currency(difference(stated, block.amount), record)}.")
                block = RunningSum()
            elif record.line not in lots:
                block.add(record.amount("value"))
                self._enter(record)
        for row in self._statement.stray_rows:
            leave_unread(row, self._account, "it belongs to no section")

    def _enter(self, record: Record) -> None:
        cells = record.row.cells
        if any(cells[record.header.width :]) or len(cells) <= record.header.index.get("value", 0):
            leave_unread(record.row, self._account, "its cells do not match the header")
        else:
            enter_holding(record, self._account, self._rates)

    def _cash_by_currency(self) -> list[tuple[str, Record]]:
        rows = [(record.row.cell(3).upper(), record) for record in self._statement.ending_cash]
        return [(code, record) for code, record in rows if _CURRENCY_CODE.fullmatch(code)]

    def _read_cash(self) -> None:
        """The sum in the base currency if that can be had in dollars, and otherwise each currency's own row."""
        by_currency = self._cash_by_currency()
        own_rows = {record.line for _, record in by_currency}
        sums = [(each, each.row.cell(4)) for each in self._statement.ending_cash if each.line not in own_rows]
        sums += [(each, cell) for each, cell in self._statement.net_values if plain(each.row.cell(2)) in _CASH]
        if sums and self._base in self._rates:
            self._enter_cash(*sums[0], self._base)
        elif by_currency:
            for code, record in by_currency:
                self._enter_cash(record, record.row.cell(4), code)
        elif sums and not self._base and any(record.currency == "USD" for record in self._positions):
            self._account.remark(sums[0][0].line, "the file names no base currency, so this cash is taken as dollars.")
            self._enter_cash(*sums[0], "USD")
        elif sums:
            currency = quoted(self._base) if self._base else "a currency that it does not name"
            raise BadExport(
                f"The cash on line {sums[0][0].line} is in {currency}, and it has no rate to dollars. {_DOWNLOAD}"
            )
        elif self._statement.has_trades and not self._positions:
            raise BadExport(f"It has trades, and no open positions or cash that can be read. {_DOWNLOAD}")
        elif self._statement.has_cash_report:
            raise cut_short("its Cash Report has no Ending Cash", _DOWNLOAD)
        elif not self._positions or (self._statement.fields and self._ends_on_a_position()):
            raise BadExport(f"It has no Cash Report, so it is incomplete or in another language. {_DOWNLOAD}")
        else:
            self._account.remark(self._positions[-1].line, f"no Cash Report follows, so cash is left out. {_DOWNLOAD}")

    def _ends_on_a_position(self) -> bool:
        return not self._statement.has_later_section and row_type(self._positions[-1].row) == "data"

    def _enter_cash(self, record: Record, cell: str, currency: str) -> None:
        amount = self._amount(record, cell)
        if amount is None:
            raise unreadable_cash(record)
        enter_cash(record.line, amount, currency, self._account, self._rates)

    def _net_value(self) -> tuple[int, Decimal] | None:
        """Its line, and the stated net value in dollars without accrued interest and dividends, which no row holds."""
        accrued = Decimal(0)
        for record, cell in self._statement.net_values:
            name = plain(record.row.cell(2))
            amount = self._amount(record, cell)
            if amount is not None and _ACCRUED.search(name):
                accrued += amount
            if amount is not None and name in _TOTAL and self._base in self._rates:
                return record.line, (amount - accrued) * self._rates[self._base]
        return None

    def _check_completeness(self) -> None:
        net_value = self._net_value()
        total = self._account.total()
        if net_value and total is not None:
            line, stated = net_value
            # A rate has few digits, so converted amounts are a little off.
            slack = abs(stated) / 10_000 if len(self._rates) > 1 else 0
            if about_equal(total, stated, rows=len(self._positions)) or abs(total - stated) <= slack:
                return
            if not self._statement.has_later_section:
                raise cut_short(f"on line {line}, {difference(stated, total)}", _DOWNLOAD)
            self._account.remark(line, f"{difference(stated, total)}.")
        elif not self._positions:
            raise cut_short("it has no section Open Positions", _DOWNLOAD)
        elif not self._statement.has_later_section:
            last = self._positions[-1]
            has_totals = any(row_type(record.row) == "total" for record in self._positions)
            if has_totals and self._ends_on_a_position():
                raise cut_short(f"the row of totals that should follow line {last.line} is missing")
            self._account.remark(last.line, "nothing follows the positions, so more of them may be missing.")


def _ratio(first: Record, second: Record, role: str) -> Decimal | None:
    before = first.amount(role)
    after = second.amount(role)
    if before and after and after / before > 0:
        return after / before
    return None


def _in_currency(text: str, record: Record) -> str:
    if record.currency == "USD":
        return text
    return f"{text.replace('$', '')}, in {quoted(record.currency)}"
