"""The arithmetic of stock splits, and how to tell one from prices alone.

A ratio is the new shares for each old one: 4 for a 4:1 split, and 1/10 for a 1:10 reverse split.
"""

import math
import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from schemas.instruments import Instrument
from schemas.market import Price
from schemas.orders import SHARE_FRACTION
from schemas.rules.holdings import cents, tidy

JUMP = 1.38
"""The least factor between two prices that may be a split: a 3:2, on a day when the stock also gains 8%."""
RISE = 1.75
"""The same for a reverse split, of which the smallest usual one is 1:2."""
NEAR = 1.03
CRASH = 2.5
"""A fall by a factor under `CRASH`, and not within `NEAR` of a usual ratio, is real if the feed reports no split.

Any other jump is still suspected, because a feed can be late, and a stop that sells at a split's price is not undone.
"""

_MULTIPLES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 75, 100, 150, 200, 250)
_USUAL_RATIOS = (Fraction(3, 2), *(Fraction(n) for n in _MULTIPLES), *(Fraction(1, n) for n in _MULTIPLES))
_RATIO = re.compile(r"([1-9][0-9]{0,3})(?::|-for-)([1-9][0-9]{0,3})")


class Split(NamedTuple):
    """A split as a feed reports it. From `ex_date` on, the stock trades at the new price."""

    symbol: str
    ex_date: date
    ratio: Fraction


class Close(NamedTuple):
    """A stock's last price on one day."""

    day: date
    price: Decimal


def parse_ratio(text: str) -> Fraction:
    """Raises `ValueError` unless it is written as `4:1` or `4-for-1`."""
    parts = _RATIO.fullmatch(text.strip().lower())
    if parts is None:
        raise ValueError(
            "A ratio is new shares to old, in whole numbers from 1 to 9999, such as 4:1, 4-for-1 or 1:10. "
            "1:1 says that there was no split"
        )
    return Fraction(int(parts[1]), int(parts[2]))


def written(ratio: Fraction) -> str:
    return f"{ratio.numerator}:{ratio.denominator}"


def times(amount: Decimal, ratio: Fraction) -> Decimal:
    return amount * ratio.numerator / ratio.denominator


def shares_after(quantity: Decimal, ratio: Fraction) -> Decimal:
    return tidy(times(quantity, ratio).quantize(SHARE_FRACTION))


def option_after(option: Instrument, ratio: Fraction) -> Instrument | None:
    """What each contract becomes `ratio` of. None if it would no longer deliver 100 shares."""
    assert option.strike
    strike = cents(times(option.strike, 1 / ratio))
    if ratio.denominator != 1 or not strike:
        return None
    return option._replace(strike=strike)


def factor_between(one: Decimal, other: Decimal) -> float:
    """The higher of two prices over the lower."""
    return float(max(one, other) / min(one, other))


def likely_ratio(before: Decimal, after: Decimal) -> Fraction | None:
    """The usual ratio that is nearest to the move, or None if the move is too small for a split."""
    fall = float(before / after)
    if 1 / RISE < fall < JUMP:
        return None
    return min(_USUAL_RATIOS, key=lambda ratio: abs(math.log(fall / ratio)))


def likely_split(closes: Sequence[Close], *, is_denied: bool) -> tuple[Fraction, date] | None:
    """The ratio that the jumps between neighbours come to, and the day of the last jump. A slow drift has none.

    The first price is one that was seen at the time. If the feed has since adjusted its history for a split, the jump
    is from that price to the next, and otherwise it is on the ex-date. `is_denied` is whether a feed that reports
    splits has none.
    """
    jumps = [(before, after) for before, after in pairwise(closes) if factor_between(before.price, after.price) >= JUMP]
    fall = math.prod((before.price / after.price for before, after in jumps), start=Decimal(1))
    ratio = likely_ratio(fall, Decimal(1))
    if ratio is None:
        return None
    if is_denied and 1 < fall < CRASH and factor_between(fall, times(Decimal(1), ratio)) > NEAR:
        return None
    return ratio, jumps[-1][1].day


def straddles_a_jump(price: Price) -> bool:
    """Whether the last trade is a jump away from the bid and the ask, as when only one side has seen a split."""
    if not price.mark:
        return False
    is_above = bool(price.ask and price.mark / price.ask >= JUMP)
    is_below = bool(price.bid and price.bid / price.mark >= JUMP)
    return is_above or is_below


def close_before_split(price: Price, ratio: Fraction) -> Decimal | None:
    """On an ex-date, the previous close of one new share. A feed may or may not have adjusted the one that it gives.

    None unless the present price leaves no doubt which of the two it is.
    """
    size = float(max(ratio, 1 / ratio))
    if not price.previous_close or not price.mark or size < JUMP:
        return None
    for close in (price.previous_close, times(price.previous_close, 1 / ratio)):
        if factor_between(close, price.mark) <= size**0.25:
            return close
    return None
