"""A played account's prices, as the answers for a quote and for an option chain."""

from collections.abc import Mapping

from foliocast.recordings.contents import GREEKS
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Contract, Expiration, Price, Quote
from schemas.rules.figures import percent
from schemas.rules.option_model import expiry_of
from schemas.times import NewYorkTime


def quote(symbol: str, price: Price, now: float, source: str) -> Quote:
    assert price.mark is not None
    change = None if price.previous_close is None else price.mark - price.previous_close
    return Quote(
        symbol=symbol,
        last=price.mark,
        bid=price.bid,
        ask=price.ask,
        change=change,
        change_pct=percent(change, price.previous_close),
        as_of=NewYorkTime.at(int(now)),
        source=source,
    )


def chain(request: ChainRequest, underlying: Price | None, options: Mapping[Instrument, Price], now: float) -> Chain:
    """`options` are all those on the underlying that have a price. Raises `Failure` if none is of the expiration."""
    days = {option.expiration for option in options if option.expiration}
    listed = sorted(day for day in days if expiry_of(day) > now)
    expiration = request.expiration or min(listed, default=None)
    if expiration is None or expiration not in listed:
        others = f"Those of {', '.join(map(str, listed))} have." if listed else "A `price.changed` line gives one."
        raise Failure("rejected", f"No such option on {request.symbol} has a recorded price. {others}")
    spot = None if underlying is None else underlying.mark
    of_day = [option for option in options if option.expiration == expiration]
    strikes = {option.strike for option in of_day if option.strike}
    nearest_strikes = sorted(strikes, key=lambda strike: abs(strike - (spot or 0)))[: request.strike_count]
    shown = sorted(option for option in of_day if option.strike in nearest_strikes)
    calls = [_contract(option, options[option]) for option in shown if option.option_type == "call"]
    puts = [_contract(option, options[option]) for option in shown if option.option_type == "put"]
    return Chain(
        symbol=request.symbol,
        underlying_price=spot,
        as_of=NewYorkTime.at(int(now)),
        expirations={expiration: Expiration(calls=calls, puts=puts)},
        available_expirations=None if request.expiration else listed,
    )


def _contract(option: Instrument, price: Price) -> Contract:
    assert option.strike
    greeks = {name: getattr(price, name) for name in GREEKS}
    return Contract(strike=option.strike, bid=price.bid, ask=price.ask, last=price.mark, iv=price.iv, **greeks)
