"""Compares a file's own totals with its rows."""

import re
from dataclasses import dataclass
from decimal import Decimal

from backends.holdings_file.parsing.cash import is_cash
from backends.holdings_file.parsing.numbers import about_equal, dollars
from backends.holdings_file.parsing.records import Record

_TOTAL = re.compile(r"((ACCOUNT|POSITIONS|PORTFOLIO|GRAND|SUB)[ -]?)?TOTALS?:?|SUM:?")
_NAMED_TOTAL = re.compile(r"(SUB)?TOTALS? .*|.* (SUB)?TOTALS?:?")


@dataclass
class RunningSum:
    """The rows since some point."""

    amount: Decimal = Decimal(0)
    rows: int = 0
    known: bool = True

    def add(self, amount: Decimal | None) -> None:
        self.rows += 1
        if amount is None:
            self.known = False
        else:
            self.amount += amount

    def equals(self, stated: Decimal | None) -> bool:
        return self.known and stated is not None and about_equal(self.amount, stated, rows=self.rows)


def is_total(record: Record) -> bool:
    name = record.name or record.row.filled[0].upper()
    if _TOTAL.fullmatch(name):
        return not (name == "SUM" and record.text("quantity"))  # SUM is a ticker too.
    # A fund's name can begin with "Total", and then it has a quantity.
    return bool(_NAMED_TOTAL.fullmatch(name)) and not record.text("quantity")


def is_sum_of(record: Record, rows_above: RunningSum, *, is_last: bool) -> bool:
    """For a total that is not called one. A spreadsheet's row of sums adds up the quantities too, and has no price."""
    if not rows_above.equals(record.amount("value")):
        return False
    if not record.name and not record.text("quantity"):
        return True
    lacks_a_price = not record.text("price") and (record.header.has("price") or record.name in ("SUM", "ALL"))
    return is_last and rows_above.rows > 1 and lacks_a_price and not is_cash(record)


def may_be_a_fund(total: Record) -> bool:
    """Whether a row that `is_total` has a name of its own, such as "Total Market Index"."""
    return bool(total.name) and not _TOTAL.fullmatch(total.name)


def difference(stated: Decimal, total: Decimal) -> str:
    return f"the file states a total of {dollars(stated)}, but its rows add up to {dollars(total)}"
