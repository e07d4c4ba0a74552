"""Reading an amount of dollars as a person types it."""

import re
from decimal import Decimal

from schemas.errors import printable

MAX_AMOUNT = Decimal(1_000_000_000)

_WHOLE = r"0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+"
"""It takes no leading zero, because a shell turns an unquoted $500 into 00."""
_AMOUNT = re.compile(rf"\$?(?=\.?[0-9])(?P<whole>{_WHOLE})?(?:\.(?P<fraction>[0-9]+))?")


def parse_amount(text: str) -> Decimal:
    """From 0 to `MAX_AMOUNT`, with two decimals. Raises `ValueError`, whose message is for the user."""
    text = text.strip()
    shown = repr(printable(text, 40))
    if text.startswith(("-", "$-", "\N{MINUS SIGN}")) and re.search("[0-9]", text):
        raise ValueError(f"{shown} is negative. Give the amount without a sign.")
    parts = _AMOUNT.fullmatch(text)
    if not parts:
        raise ValueError(
            f"{shown} is not an amount like 25000, 25,000.50 or '$25,000'. "
            "A comma separates thousands, a point comes before the cents, and a $ needs single quotes."
        )
    whole = parts["whole"] or "0"
    fraction = parts["fraction"] or ""
    # Even zeros are refused there, because in much of the world 25.000 is twenty-five thousand.
    if len(fraction) > 2:
        raise ValueError(f"{shown} has more than two decimals. A point comes before the cents, as in 25,000.50.")
    amount = Decimal(f"{whole.replace(',', '')}.{fraction:0<2}")
    if amount > MAX_AMOUNT:
        raise ValueError(f"{shown} is more than the maximum, {MAX_AMOUNT:,}.")
    return amount
