"""An option's price and greeks, from the last that was recorded of it and of its underlying."""

from decimal import Decimal
from typing import Any, NamedTuple

from foliocast.recordings.contents import GREEKS, PriceChange
from paper_backend.simulated.listing import expiry_of
from paper_backend.simulated.model import YEAR_SECONDS
from paper_backend.simulated.quoting import greek
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.black_scholes import Valuation, american_valuation
from schemas.rules.holdings import CENT, cents

INTEREST_RATE = 0.04
_LOWEST_SPOT = 1e-9
_VOLATILITIES = (1e-4, 20.0)
"""The range in which an implied volatility is looked for."""


class Moment(NamedTuple):
    """All that an option's value depends on, apart from its volatility."""

    time: float
    underlying_price: Decimal


def as_recorded(recorded: PriceChange) -> Price:
    """With no greeks but those that were given."""
    price = recorded.price
    return Price(bid=price, ask=price, mark=price, iv=recorded.iv, **_given_greeks(recorded))


def at_moment(recorded: PriceChange, then: Moment, now: Moment) -> Price:
    """With an `iv` the option follows its underlying and the clock. Without one it keeps its price."""
    option = Instrument.of(recorded)
    price = recorded.price
    given = _given_greeks(recorded)
    volatility = _implied_volatility(option, price, then) if recorded.iv is None else float(recorded.iv)
    if volatility is None:
        return as_recorded(recorded)
    valuation = _valuation(option, now, volatility)
    if recorded.iv is not None and now != then:
        price = cents(Decimal(valuation.value))
        given = {}
    computed: dict[str, Any] = {name: greek(getattr(valuation, name)) for name in GREEKS}
    iv = recorded.iv
    if iv is None and volatility > _VOLATILITIES[0]:
        iv = greek(volatility)
    return Price(bid=price, ask=price, mark=price, iv=iv, **(computed | given))


def _given_greeks(recorded: PriceChange) -> dict[str, Any]:
    return {name: getattr(recorded, name) for name in GREEKS if getattr(recorded, name) is not None}


def _implied_volatility(option: Instrument, price: Decimal, moment: Moment) -> float | None:
    """None if no volatility gives that price. A price at the option's floor gets the lowest."""
    low, high = _VOLATILITIES
    if not _valuation(option, moment, low).value - float(CENT) <= price <= _valuation(option, moment, high).value:
        return None
    if price <= _valuation(option, moment, low).value:
        return low
    while high - low > 1e-6:
        middle = (low + high) / 2
        if _valuation(option, moment, middle).value < price:
            low = middle
        else:
            high = middle
    return high


def _valuation(option: Instrument, moment: Moment, volatility: float) -> Valuation:
    assert option.strike and option.expiration
    return american_valuation(
        call=option.option_type == "call",
        spot=max(float(moment.underlying_price), _LOWEST_SPOT),
        strike=float(option.strike),
        years=(expiry_of(option.expiration) - moment.time) / YEAR_SECONDS,
        volatility=volatility,
        rate=INTEREST_RATE,
    )
