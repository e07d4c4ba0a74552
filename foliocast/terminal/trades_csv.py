"""Trades as CSV, in which no cell can be taken for a formula."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from schemas.errors import printable
from schemas.history import PastTrade

COLUMNS = (
    "executed_at",
    "trade_id",
    "order_id",
    "symbol",
    "option_type",
    "strike",
    "expiration",
    "side",
    "quantity",
    "price",
    "realized_pl",
)
UNKNOWN = "unknown"
"""An empty `realized_pl` means that the trade reduced nothing, and a spreadsheet adds it up as 0."""

_FORMULA_START = re.compile(r"""(^|[,;])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
"""A spreadsheet that is set to another separator begins a cell after that one too."""


def text(trades: Iterable[PastTrade], *, of_a_group: bool = False) -> str:
    columns = (*COLUMNS, "account") if of_a_group else COLUMNS
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(columns)
    for trade in trades:
        cells = {name: _cell(getattr(trade, name)) for name in columns}
        if trade.realized_pl is None:
            cells["realized_pl"] = UNKNOWN
        writer.writerow(cells.values())
    return output.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", printable(value, len(value)))
    return ""
