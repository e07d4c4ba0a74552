"""Which rows are cash, and how much."""

import re
from decimal import Decimal

from backends.holdings_file.parsing.columns import FIGURES, FOREIGN_CURRENCY, MONEY
from backends.holdings_file.parsing.numbers import Number
from backends.holdings_file.parsing.problems import BadExport, quoted
from backends.holdings_file.parsing.records import Record

_CASH = re.compile(
    r"CASH (&|AND) (CASH INVESTMENTS|CASH EQUIVALENTS|MONEY MARKET|SWEEP VEHICLE)|(USD|PENDING|SWEEP) CASH"
    r"|CASH (BALANCE|SWEEP|USD|\(USD\))|SETTLEMENT FUND|US DOLLARS?|\$CASH|\$|FCASH|VMFXX"
)
_FUTURES = ("FUTURES CASH", "FUTURES POSITIONS MARKET VALUE")
"""The second is the futures' gain or loss of the day, which is settled in cash that night."""
_CORE_POSITION = re.compile(r"\w*\*\*")
_PENDING = "PENDING ACTIVITY"
_ALSO_TICKERS = ("CASH", "USD")
_FOREIGN_CASH = re.compile(rf"(?:CASH )?\(?({FOREIGN_CURRENCY})\)?(?: CASH)?")
_MONEY_MARKET_FUND = re.compile("[A-Z]{3}XX")
_LABELS = ("symbol", "cusip", "description", "account_number", "account_name")


def is_pending(record: Record) -> bool:
    return _PENDING in (record.upper("symbol"), record.upper("description"))


def is_of_futures(record: Record) -> bool:
    return record.name in _FUTURES


def is_cash(record: Record) -> bool:
    name = record.name
    if _CASH.fullmatch(name) or is_pending(record) or is_of_futures(record):
        return True
    if name in _ALSO_TICKERS or _CORE_POSITION.fullmatch(name):
        return not _is_priced_as_a_security(record)
    if _FOREIGN_CASH.fullmatch(name):  # A currency's bare code can be a ticker, as NOK is.
        is_marked = "CASH" in f"{name} {record.upper('asset_type')}" or record.upper("currency") == name
        return (is_marked or not record.text("quantity")) and not _is_priced_as_a_security(record)
    if not record.text("quantity") and record.text("value"):
        return bool(_MONEY_MARKET_FUND.fullmatch(name)) or record.upper("asset_type").startswith("CASH")
    return False


def doubt_about_cash(record: Record) -> str:
    """What to tell the author of a plain table whose row could be either cash or the stock of that name."""
    name = record.name
    if name not in _ALSO_TICKERS or any(record.text(role) for role in ("asset_type", "type", "description")):
        return ""
    if is_cash(record):
        if record.header.has(*MONEY):
            return ""
        return f"{name} is read as dollars. Write $CASH to confirm that, or add the stock's price."
    if record.amount("quantity") == 1:
        raise BadExport(
            f"Line {record.line} can be cash, or one share of the stock {name}. For cash, give the amount as the "
            'quantity, with no price. For the stock, add a column "type" that says "stock".'
        )
    return f"{name} has a price or a cost, so it is read as the stock of that name. For dollars, write $CASH."


def cash_amount(record: Record) -> tuple[Decimal, str]:
    """The amount and its currency."""
    number = _find_amount(record)
    if number is None:
        raise unreadable_cash(record)
    foreign = _FOREIGN_CASH.fullmatch(record.name)
    if foreign and not record.text("currency"):
        return number.amount, foreign[1]
    return number.amount, number.currency or record.currency


def unreadable_cash(record: Record) -> BadExport:
    return BadExport(
        f"Line {record.line} is cash, and its amount cannot be read: {quoted(record.row.text)}. "
        "Correct the amount, or export the file again."
    )


def _is_priced_as_a_security(record: Record) -> bool:
    if not record.text("quantity"):
        return False
    if re.search("STOCK|EQUITY|ETF|STK", f"{record.upper('asset_type')} {record.upper('type')}"):
        return True
    for role in ("price", "unit_cost"):
        if record.amount(role):
            return record.amount(role) != 1
    amounts = [record.amount(role) for role in ("value", "total_cost", "bare_cost")]
    quantity = record.amount("quantity")
    return quantity not in (0, 1) and any(amount not in (None, 0, 1, quantity) for amount in amounts)


def _find_amount(record: Record) -> Number | None:
    if record.text("value"):
        return record.parse(record.text("value"))
    if record.text("quantity"):
        return record.parse(record.text("quantity"))
    if is_pending(record):  # Its amount can stand in a neighbouring column.
        labels = {record.header.index.get(role) for role in _LABELS}
        cells = [cell for position, cell in enumerate(record.row.cells) if position not in labels]
    elif record.header.has("value"):
        return None
    else:
        cells = [record.text(role) for role in FIGURES]
    figures = [cell for cell in cells if re.search("[0-9]", cell)]
    return record.parse(figures[0]) if len(figures) == 1 else None
