"""Reads a positions export."""

import csv
import io
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

from backends.holdings_file.export import Export, ExportedHolding, HoldingKind, UnreadRow
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.times import UtcTime

_COLUMNS = {
    "account": ("account number",),
    "symbol": ("symbol",),
    "quantity": ("quantity", "qty (quantity)", "shares"),
    "price": ("price", "last price", "last price $", "share price", "close price"),
    "value": ("value", "value $", "current value", "total value", "market value", "mkt val (market value)"),
    "cost": ("cost basis", "cost basis total"),
    "unit_cost": ("average cost", "price paid $"),
}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_OPTIONS = (
    r"-(?P<root>[A-Z]+)(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)(?P<type>[CP])(?P<strike>[\d.]+)",
    r"(?P<root>[A-Z]+) *(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)(?P<type>[CP])0*(?P<strike>\d+)000",
    r"(?P<root>\S+) (?P<m>\d\d)/(?P<d>\d\d)/20(?P<y>\d\d) (?P<strike>[\d.]+) (?P<type>[CP])",
    r"(?P<root>\S+) (?P<m>[A-Z]{3}) (?P<d>\d\d) '(?P<y>\d\d) \$(?P<strike>[\d.]+) (?P<type>[CP])[A-Z]+",
    r"(?P<root>\S+) (?P<d>\d\d)(?P<m>[A-Z]{3})(?P<y>\d\d) (?P<strike>[\d.]+) (?P<type>[CP])",
)


def read_export(path: Path, part: str | None = None) -> Export:
    """One account of the file, or all of them as one. It blocks, and raises `Failure`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        modified_at = UtcTime.at(path.stat().st_mtime)
    except OSError as error:
        raise Failure("backend_unavailable", f"{path} cannot be opened: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Failure("bad_backend_reply", f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    header: dict[str, int] = {}
    holdings, unread, cash, accounts = [], [], [], {}
    for line, cells in enumerate(csv.reader(io.StringIO(text)), 1):
        names = [cell.strip().lower() for cell in cells]
        found = {key: names.index(name) for key, known in _COLUMNS.items() for name in known if name in names}
        if "trade date" in names:
            break
        if names[2:4] == ["ending cash", "base currency summary"]:
            cash.append(Decimal(cells[4]))
        if "symbol" in found and "quantity" in found:
            header = found
            continue
        row = {key: cells[index].strip().upper() for key, index in header.items() if index < len(cells)}
        if len(row) < 2 or not row.get("symbol") or "TOTAL" in row["symbol"]:
            continue
        if "account" in row:
            accounts[row["account"]] = True
        if part and not row.get("account", "").endswith(part.upper()):
            continue
        try:
            if re.search(r"CASH|PENDING|\*\*|VMFXX", row["symbol"]):
                cash.append(Decimal(re.sub("[$,]", "", row.get("value") or row["quantity"])))
            else:
                holdings.append(_holding(line, row))
        except (ArithmeticError, KeyError, ValueError):
            unread.append(UnreadRow(line=line, problem="its figures cannot be read"))
    if not holdings and not cash:
        raise Failure("bad_backend_reply", f"{path} has no table of positions. Export the positions again.")
    return Export(
        holdings=tuple(holdings),
        cash=sum(cash, Decimal(0)) if cash else None,
        unread=tuple(unread),
        remarks=(),
        as_of=None,
        modified_at=modified_at,
        accounts=tuple(accounts),
    )


def _holding(line: int, row: dict[str, str]) -> ExportedHolding:
    figures = {
        key: Decimal(re.sub("[$,]", "", text))
        for key, text in row.items()
        if key not in ("account", "symbol") and text not in ("", "--", "N/A")
    }
    instrument = Instrument(row["symbol"])
    kind: HoldingKind = "bond" if row["symbol"][0].isdigit() else "stock"
    for pattern in _OPTIONS:
        match = re.fullmatch(pattern, row["symbol"])
        if match:
            month = int(match["m"]) if match["m"].isdigit() else _MONTHS.index(match["m"]) + 1
            day = date(2000 + int(match["y"]), month, int(match["d"]))
            strike = Decimal(match["strike"])
            instrument = Instrument(match["root"], "call" if match["type"] == "C" else "put", strike, day)
            kind = "option"
    quantity = figures["quantity"]
    for total, unit in (("value", "price"), ("cost", "unit_cost")):
        if total not in figures and unit in figures:
            figures[total] = figures[unit] * quantity * instrument.multiplier
    return ExportedHolding(
        line=line,
        instrument=instrument,
        kind=kind,
        quantity=quantity,
        price=figures.get("price"),
        value=figures.get("value"),
        cost=figures["cost"].copy_sign(quantity) if "cost" in figures else None,
    )
