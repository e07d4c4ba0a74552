"""An option's price and greeks, from the last that was recorded of it and of its underlying."""

from decimal import Decimal
from typing import Any

from foliocast.recordings.contents import GREEKS, PriceChange
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import CENT, cents
from schemas.rules.option_model import LOWEST_VOLATILITY, Moment, OptionModel, greek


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
    valuation = OptionModel.at(option, now).valuation(volatility)
    if recorded.iv is not None and now != then:
        price = cents(Decimal(valuation.value))
        given = {}
    computed: dict[str, Any] = {name: greek(getattr(valuation, name)) for name in GREEKS}
    iv = recorded.iv
    if iv is None and volatility > LOWEST_VOLATILITY:
        iv = greek(volatility)
    return Price(bid=price, ask=price, mark=price, iv=iv, **(computed | given))


def _given_greeks(recorded: PriceChange) -> dict[str, Any]:
    return {name: getattr(recorded, name) for name in GREEKS if getattr(recorded, name) is not None}


def _implied_volatility(option: Instrument, price: Decimal, moment: Moment) -> float | None:
    """None if no volatility gives that price. A price at the option's floor gets the lowest."""
    model = OptionModel.at(option, moment)
    if price < model.lowest_value() - float(CENT):
        return None
    return model.implied_volatility(float(price))
