"""How instruments, amounts and times are stored in columns."""

import json
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from schemas.instruments import Instrument, OptionType
from schemas.rules.holdings import Holding
from schemas.times import UtcTime

_EPOCH = UtcTime.at(0)
_MICROSECOND = timedelta(microseconds=1)


def instrument_to_columns(instrument: Instrument) -> tuple[str, str, str, str]:
    """symbol, option_type, strike and expiration. A strike has one spelling, because it is part of a position's key."""
    symbol, option_type, strike, expiration = instrument
    if option_type is None:
        return symbol, "", "", ""
    return symbol, option_type, f"{strike.normalize():f}" if strike else "", str(expiration or "")


def instrument_from_columns(
    symbol: str, option_type: OptionType | Literal[""], strike: str, expiration: str
) -> Instrument:
    if not option_type:
        return Instrument(symbol)
    return Instrument(symbol, option_type, Decimal(strike), date.fromisoformat(expiration))


def holdings_to_column(holdings: Iterable[Holding]) -> str:
    """A JSON list, in which each holding has the columns of a position."""
    return json.dumps(
        [[*instrument_to_columns(each.instrument), str(each.quantity), str(each.exact_cost)] for each in holdings]
    )


def holdings_from_column(text: str) -> list[Holding]:
    return [
        Holding.at_exact_cost(instrument_from_columns(*columns), Decimal(quantity), Decimal(cost))
        for *columns, quantity, cost in json.loads(text)
    ]


def amount_to_column(amount: Decimal | None) -> str | None:
    return None if amount is None else str(amount)


def amount_from_column(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


def time_to_column(seconds: float) -> int:
    """Microseconds since the epoch, rounded as the times in answers are, so that a trade has one time everywhere."""
    return (UtcTime.at(seconds) - _EPOCH) // _MICROSECOND


def time_from_column(microseconds: int) -> UtcTime:
    return _EPOCH + timedelta(microseconds=microseconds)


def seconds_from_column(microseconds: int) -> float:
    return microseconds / 1_000_000
