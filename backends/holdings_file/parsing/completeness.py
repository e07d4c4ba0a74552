"""Tells half of an ordinary file from a whole one, as far as its layout allows."""

import re
from collections import defaultdict
from decimal import Decimal

from backends.holdings_file.parsing.accounts import Contents
from backends.holdings_file.parsing.cash import is_cash, is_pending
from backends.holdings_file.parsing.columns import FIGURES
from backends.holdings_file.parsing.numbers import parse_number
from backends.holdings_file.parsing.outline import Outline, Table
from backends.holdings_file.parsing.problems import cut_in_line, cut_short
from backends.holdings_file.parsing.records import Record
from backends.holdings_file.parsing.rows import Sheet
from backends.holdings_file.parsing.totals import is_total

NO_LINE_BREAK = "the file ends here with no line break, so it may be cut short. If it is whole, add one."
_ROWS_THAT_SHOW_A_PATTERN = 2


def check_end(sheet: Sheet, outline: Outline, records: list[Record], contents: Contents) -> None:
    """`records` are those of the last table."""
    last = sheet.rows[-1]
    table = outline.tables[-1]
    transactions = outline.transactions
    if transactions and transactions.line < table.header.line:
        transactions = None  # they do not follow the last table
    if not records and last.line <= (table.rows[-1].line if table.rows else table.header.line):
        raise cut_short(f"no row follows the header on line {table.header.line}")
    if records and records[-1].row is last:
        _check_last_record(sheet, outline, records, contents)
    elif outline.ending and _ends_in_half_a_row(sheet, table):
        raise cut_in_line(last.line)
    elif transactions:
        if not sheet.ends_with_line_break and len(last.cells) < transactions.width:
            raise cut_in_line(last.line)
    elif outline.lists_accounts:
        if not sheet.ends_with_line_break:
            raise cut_in_line(last.line)
        contents.remark(last.line, "if this names an account, its rows are missing.")
    if outline.ending == "download_date" and not outline.has_download_date:
        contents.remark(last.line, 'the closing line "Date downloaded" is missing, so later rows may be missing too.')
    if outline.ending == "transactions" and not transactions:
        contents.remark(last.line, "the usual table of transactions does not follow, so later rows may be missing too.")


def _ends_in_half_a_row(sheet: Sheet, table: Table) -> bool:
    """A row that is cut before its figures looks like text. Unlike a footer, it has an account number in its column."""
    last = sheet.rows[-1]
    if sheet.ends_with_line_break or last not in table.rows[-1:]:
        return False
    return bool(re.fullmatch(r"[A-Z]?[0-9-]+", Record(last, table.header).text("account_number")))


def check_missing_total(
    sheet: Sheet, outline: Outline, table: Table, records: list[Record], contents: Contents
) -> None:
    """For a table that lacks the row of totals with which its broker ends one. `records` are the table's."""
    if outline.has_download_date:
        return
    line = records[-1].line if records else table.header.line
    if not records or not _is_closing_cash(sheet, records[-1]):
        raise cut_short(f"the row of totals that should follow line {line} is missing")
    contents.remark(line, "the usual row of totals does not follow, so later rows may be missing too.")


def _is_closing_cash(sheet: Sheet, record: Record) -> bool:
    """These brokers list an account's cash last, so no holding comes after a whole row of it."""
    if not (record.name.startswith("CASH") and is_cash(record)):
        return False
    cells_follow_amount = len(record.row.cells) > record.header.index.get("value", record.header.width) + 1
    return sheet.ends_with_line_break or cells_follow_amount


def check_percentages(outline: Outline, records: list[Record], contents: Contents) -> None:
    """Each account's rows should make up all of it. A row of totals is the better check, where there is one."""
    if not records or not records[0].header.has("percent") or any(is_total(record) for record in records):
        return
    by_account = defaultdict(list)
    for record in records:
        by_account[record.text("account_number") or record.text("account_name")].append(record)
    for rows in by_account.values():
        covered = _percentage_covered(rows)
        if covered is None:
            continue
        evidence = f"the rows of the account that ends on line {rows[-1].line} make up only {covered:.2f}% of it"
        if rows[-1] is records[-1] and not outline.has_download_date:
            raise cut_short(evidence, "Export it again. If you deleted rows, delete the column of percentages too.")
        contents.remark(rows[-1].line, f"the rows of the account that ends here make up only {covered:.2f}% of it.")


def _percentage_covered(records: list[Record]) -> Decimal | None:
    """None if it is all of the account, or if that cannot be told."""
    covered = listed = unlisted = Decimal(0)
    for record in records:
        cell = record.text("percent")
        percent = parse_number(cell.removesuffix("%").strip(), "," if "," in cell else ".")
        value = record.amount("value") or Decimal(0)
        if cell.endswith("%") and percent:
            covered += percent.amount
            listed += value
        else:
            unlisted += abs(value)
    if covered <= 0:
        return None
    allowance = Decimal("0.05") + Decimal("0.01") * len(records)
    if listed > 0:
        allowance += covered * unlisted / listed
    return covered if covered < 100 - allowance else None


def _check_last_record(sheet: Sheet, outline: Outline, records: list[Record], contents: Contents) -> None:
    last = records[-1]
    header = last.header
    cells = last.row.cells
    # In a layout that has no totals, "Total" is what is left of a fund's name.
    if is_total(last) and outline.ending in ("totals", None):
        return
    if is_pending(last) and not cells[-1] and len(cells) > header.index.get("value", 0):
        return
    usual_width = min(len(record.row.cells) for record in records[:-1]) if len(records) > 1 else len(header.names)
    if outline.ending:
        if sheet.ends_with_line_break:
            needed = 1 + max(header.index.get(role, 0) for role in FIGURES)
        else:
            needed = max(header.width, min(len(header.names), usual_width))
        may_be_short = sheet.ends_with_line_break and (is_pending(last) or is_total(last))
        if len(cells) < needed and not may_be_short:
            raise cut_in_line(last.line)
        return
    if sheet.ends_with_line_break:
        return
    if len(cells) < min(header.width, usual_width) and not is_cash(last):
        raise cut_in_line(last.line, "If that line is whole, end it with a line break.")
    if _last_cell_looks_cut(records):
        contents.remark(last.line, NO_LINE_BREAK)


def _last_cell_looks_cut(records: list[Record]) -> bool:
    """Whether it breaks off at a decimal mark, or lacks the decimals that each of the cells above it has."""
    cells = records[-1].row.cells
    if re.fullmatch(r".*[0-9][.,]", cells[-1]):
        return True
    above = [record.row.cell(len(cells) - 1) for record in records[:-1]]
    if len(above) < _ROWS_THAT_SHOW_A_PATTERN or is_cash(records[-1]):
        return False
    decimals_above = {_count_decimals(cell) for cell in above}
    return len(decimals_above) == 1 and _count_decimals(cells[-1]) < min(decimals_above)


def _count_decimals(cell: str) -> int:
    decimals = re.search(r"[.,]([0-9]+)$", cell)
    return len(decimals[1]) if decimals else 0
