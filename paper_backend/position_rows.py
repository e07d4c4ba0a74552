"""A holding at a price, as a row of positions. `value` is what it is worth, or None if it has no price."""

from decimal import Decimal

from schemas.market import Price
from schemas.rules.figures import percent
from schemas.rules.holdings import Holding
from schemas.snapshot import OptionPosition, StockPosition


def stock_row(holding: Holding, price: Price, value: Decimal | None, day_pl: Decimal | None = None) -> StockPosition:
    gain = None if value is None else value - holding.cost
    return StockPosition(
        symbol=holding.instrument.symbol,
        quantity=holding.quantity,
        avg_price=holding.avg_price,
        current_price=price.mark,
        market_value=value,
        unrealized_pl=gain,
        unrealized_pl_pct=percent(gain, abs(holding.cost)),
        day_pl=day_pl,
    )


def option_row(
    holding: Holding,
    price: Price,
    value: Decimal | None,
    underlying_price: Decimal | None,
    day_pl: Decimal | None = None,
) -> OptionPosition:
    symbol, option_type, strike, expiration = holding.instrument
    assert option_type and strike and expiration
    return OptionPosition(
        symbol=symbol,
        option_type=option_type,
        strike=strike,
        expiration=expiration,
        quantity=holding.quantity,
        avg_price=holding.avg_price,
        current_price=price.mark,
        market_value=value,
        unrealized_pl=None if value is None else value - holding.cost,
        delta=price.delta,
        gamma=price.gamma,
        theta=price.theta,
        vega=price.vega,
        day_pl=day_pl,
        iv=price.iv,
        underlying_price=underlying_price,
    )
