"""The cash that must stand behind short positions in an account that cannot borrow.

The figures include the proceeds of the sale, because those are in the cash too.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from schemas.instruments import OPTION_TYPES, SHARES_PER_CONTRACT, Instrument, OptionType
from schemas.rules.holdings import cents

SHORT_STOCK_RATE = Decimal("1.5")

Quantities = Mapping[Instrument, Decimal]
"""What is held of one underlying and its options. A short position is negative."""


class OptionCollateral(NamedTuple):
    """What the options on one underlying need."""

    dollars: Decimal = Decimal("0.00")
    uncovered_calls: Decimal = Decimal(0)
    """The written calls that nothing covers. Their risk has no limit, and is no part of `dollars`."""


class _Contracts(NamedTuple):
    option_type: OptionType
    strike: Decimal
    quantity: Decimal


def short_stock_collateral(value: Decimal) -> Decimal:
    return cents(SHORT_STOCK_RATE * abs(value))


def option_collateral(quantities: Quantities) -> OptionCollateral:
    """The most that the written options can cost at expiry, less what their covers are then worth.

    One rule gives a put's strike, nothing for a covered call, and the width of a credit spread or of an iron condor.
    A long option covers a short one of its type that expires no later, and 100 shares cover as a call of strike 0 does.
    The price may differ from one expiration to the next, so the worst case of each is added.
    """
    if not any(quantity < 0 and instrument.is_option for instrument, quantity in quantities.items()):
        return OptionCollateral()

    shares: list[_Contracts] = []
    by_expiration: dict[date, list[_Contracts]] = defaultdict(list)
    for (_, option_type, strike, expiration), quantity in quantities.items():
        if option_type and strike and expiration:
            by_expiration[expiration].append(_Contracts(option_type, strike, quantity))
        elif quantity > 0:
            shares.append(_Contracts("call", Decimal(0), quantity // SHARES_PER_CONTRACT))
    latest_first = [by_expiration[expiration] for expiration in sorted(by_expiration, reverse=True)]

    # Shares are the best cover. But if a later spread takes them, an earlier covered call is left with a worse one.
    with_best_covers = _collateral(shares, latest_first, keeps_spreads_whole=False)
    if not with_best_covers.dollars or len(latest_first) == 1:
        return with_best_covers
    return min(with_best_covers, _collateral(shares, latest_first, keeps_spreads_whole=True))


def _collateral(
    shares: list[_Contracts], latest_first: list[list[_Contracts]], *, keeps_spreads_whole: bool
) -> OptionCollateral:
    """Each expiration takes its covers, and leaves the rest to the earlier ones.

    With `keeps_spreads_whole` it uses up its own long options before it takes shares or later ones.
    """
    spare = shares
    dollars = Decimal(0)
    uncovered_calls = Decimal(0)
    for rows in latest_first:
        own = [row for row in rows if row.quantity > 0]
        shorts = [row for row in rows if row.quantity < 0]
        longs = _deepest_first(own) + _deepest_first(spare)
        if not keeps_spreads_whole:
            longs = _deepest_first(longs)
        spare = []
        at_risk = []
        for option_type in OPTION_TYPES:
            written = _count(shorts, option_type)
            covers, unused = _take(longs, option_type, written)
            spare += unused
            at_risk += covers
            if option_type == "call":
                uncovered_calls += written - _count(covers, "call")
                written = _count(covers, "call")
            at_risk += _take(_deepest_first(shorts), option_type, written)[0]
        dollars += _largest_loss(at_risk)
    return OptionCollateral(cents(dollars * SHARES_PER_CONTRACT), uncovered_calls)


def _count(rows: list[_Contracts], option_type: OptionType) -> Decimal:
    return sum((abs(row.quantity) for row in rows if row.option_type == option_type), Decimal(0))


def _deepest_first(rows: list[_Contracts]) -> list[_Contracts]:
    """Of each type, those that are deepest in the money come first."""
    return sorted(rows, key=lambda row: row.strike if row.option_type == "call" else -row.strike)


def _take(
    rows: list[_Contracts], option_type: OptionType, wanted: Decimal
) -> tuple[list[_Contracts], list[_Contracts]]:
    """The first `wanted` contracts of that type, or as many as there are, and the rest of that type."""
    taken = []
    rest = []
    for row in rows:
        if row.option_type != option_type:
            continue
        part = min(wanted, abs(row.quantity)).copy_sign(row.quantity)
        wanted -= abs(part)
        if part:
            taken.append(row._replace(quantity=part))
        if part != row.quantity:
            rest.append(row._replace(quantity=row.quantity - part))
    return taken, rest


def _largest_loss(rows: list[_Contracts]) -> Decimal:
    """Per share. The payoff is a straight line between strikes, so it is lowest at one of them or at a price of 0."""
    puts = [row for row in rows if row.option_type == "put"]
    payoff = sum((row.quantity * row.strike for row in puts), Decimal(0))
    slope = -sum((row.quantity for row in puts), Decimal(0))
    lowest = payoff
    price = Decimal(0)
    for row in sorted(rows, key=lambda row: row.strike):
        payoff += slope * (row.strike - price)
        lowest = min(lowest, payoff)
        price = row.strike
        slope += row.quantity  # above its strike a call begins to gain, and a put stops losing
    return max(-lowest, Decimal(0))
