"""Numbers as brokers, spreadsheets and people write them."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from backends.holdings_file.parsing.columns import FOREIGN_CURRENCY

DecimalMark = Literal[".", ","]

_BLANKS = {"", "-", "--", "---", "\u2013", "\u2014", "n/a", "na", "#n/a", "null", "none", "incomplete", "unknown"}
_CURRENCY = re.compile(rf"US ?\$|USD|{FOREIGN_CURRENCY}|[A-Z]{{1,2}}\$|[$€£¥₹₩₪]", re.I)
_SIGNED = re.compile(r"\((?P<enclosed>[^()+-]+)\)|(?P<sign>[+-]?) *(?P<body>[^()]+?)(?P<trailing>-?)")
_BARE = re.compile(r"\$?[0-9]{1,12}(\.[0-9]{1,12})?")
"""Most numbers, which need no further look."""
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,2})?"
_DIGITS = {
    ".": re.compile(rf"(?:[1-9][0-9]{{0,2}}(?:[, '\u2019][0-9]{{3}})+|[0-9]*)(?:\.[0-9]*)?{_EXPONENT}"),
    ",": re.compile(rf"(?:[1-9][0-9]{{0,2}}(?:[. '\u2019][0-9]{{3}})+|[0-9]*)(?:,[0-9]+)?{_EXPONENT}"),
}
_SPACES_AND_MINUSES = str.maketrans("\u00a0\u202f\u2009\u2212\u2013", "   --")
_LONGEST = 50
LARGEST = Decimal(10) ** 13
_SMALLEST = Decimal(10) ** -18


class Number(NamedTuple):
    amount: Decimal
    currency: str
    """The sign or code of a foreign currency that was written with it. Otherwise it is empty."""


def is_blank(text: str) -> bool:
    """Whether the cell says that its figure is unknown."""
    return text.casefold() in _BLANKS


def parse_number(text: str, mark: DecimalMark) -> Number | None:
    return _parse(text, mark) if 0 < len(text) <= _LONGEST else None


@lru_cache(maxsize=256)  # Each cell of a row is asked for several times.
def _parse(text: str, mark: DecimalMark) -> Number | None:
    if mark == "." and _BARE.fullmatch(text):
        return Number(Decimal(text.replace("$", "")), "")
    text = text.translate(_SPACES_AND_MINUSES)
    currency = ""
    stated = _CURRENCY.search(text)
    if stated:
        before, after = text[: stated.start()], text[stated.end() :]
        if re.search("[0-9]", before) and re.search("[0-9]", after):
            return None
        text = (before + after).strip()
        if stated[0].upper() not in ("$", "USD", "US$", "US $"):
            currency = stated[0].upper()
    parts = _SIGNED.fullmatch(text)
    if parts is None or (parts["sign"] and parts["trailing"]):
        return None
    digits = (parts["enclosed"] or parts["body"]).strip()
    if not _DIGITS[mark].fullmatch(digits) or not re.match("[.,]?[0-9]", digits):
        return None
    amount = Decimal(re.sub(f"[^0-9eE+{mark}-]", "", digits).replace(",", "."))
    if amount and not _SMALLEST <= amount < LARGEST:
        return None
    if parts["enclosed"] or parts["trailing"] or parts["sign"] == "-":
        amount = -amount
    return Number(amount, currency)


def is_number(text: str) -> bool:
    return bool(parse_number(text, ".") or parse_number(text, ","))


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> DecimalMark | None:
    """The mark of most of the cells that can be read in only one way. None if nothing settles it."""
    points_less_commas = 0
    for cell in cells:
        if "." in cell or "," in cell:
            points_less_commas += bool(parse_number(cell, ".")) - bool(parse_number(cell, ","))
    if points_less_commas < 0:
        return ","
    if points_less_commas > 0 or delimiter == ",":
        return "."
    return None


def as_money(amount: Decimal) -> Decimal:
    """With cents, and with further decimals only if they are not zeros."""
    in_cents = Decimal(f"{amount:.2f}") + 0  # adding 0 turns -0.00 into 0.00
    return in_cents if in_cents == amount else amount.normalize()


def dollars(amount: Decimal) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.2f}"


def about_equal(total: Decimal, stated: Decimal, *, rows: int) -> bool:
    """Each row may have been rounded by a cent."""
    return abs(total - stated) <= Decimal("0.01") * (rows + 1)
