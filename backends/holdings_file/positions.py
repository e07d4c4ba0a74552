"""An export's rows as the positions of a snapshot."""

from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage.positions import GREEKS
from backends.holdings_file.export import ExportedHolding
from backends.holdings_file.quoting import can_be_quoted
from schemas.errors import printable
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import CENT, Holding, cents, worth
from schemas.rules.option_model import DAY_SECONDS, LOWEST_VOLATILITY, Moment, OptionModel, expiry_of, greek
from schemas.rules.what_if.position_kinds import price_per_share
from schemas.rules.what_if.volatility import fit
from schemas.snapshot import MAX_ID_LENGTH, OptionPosition, Position, StockPosition

SHORTEST_MODELLED = 3 * DAY_SECONDS
"""A file's prices may be a weekend older than its date. Nearer to expiry than this, that would decide the greeks."""
_PER_HUNDRED = 100
_DUST = Decimal("1E-9")
"""A smaller quantity is left over from a spreadsheet's arithmetic, and has no meaningful price."""


def shown_symbol(holding: ExportedHolding) -> str:
    return printable(holding.instrument.symbol)[:MAX_ID_LENGTH]


def at_file_price(holding: ExportedHolding) -> Position:
    return _position(holding, holding.price, holding.value)


def at_broker_price(holding: ExportedHolding, price: Price, *, held_overnight: bool) -> Position:
    """Without `held_overnight`, it may have been bought today, so its gain since the last close is not the owner's."""
    assert holding.quantity is not None and price.mark is not None
    position = _position(holding, price.mark, worth(holding.instrument, holding.quantity, price.mark))
    if held_overnight and price.previous_close is not None:
        gain = worth(holding.instrument, holding.quantity, price.mark - price.previous_close)
        position = replace(position, day_pl=gain + 0)  # adding 0 turns -0.00 into 0.00
    if isinstance(position, OptionPosition):
        return replace(position, **{name: getattr(price, name) for name in (*GREEKS, "iv", "underlying_price")})
    return position


def with_computed_greeks(option: OptionPosition, moment: Moment) -> OptionPosition:
    """They stay null unless the option's price implies a volatility. `moment` is that of the file's prices."""
    price = price_per_share(option) or option.current_price
    if not price or expiry_of(option.expiration) - moment.time < SHORTEST_MODELLED:
        return option
    model = OptionModel.at(Instrument.of(option), moment)
    fitted = fit(model, float(price), None)
    if fitted is None or fitted.volatility == LOWEST_VOLATILITY:
        return option
    valuation = model._replace(rate=fitted.rate).valuation(fitted.volatility)
    return replace(option, iv=greek(fitted.volatility), **{name: greek(getattr(valuation, name)) for name in GREEKS})


def _position(holding: ExportedHolding, price: Decimal | None, value: Decimal | None) -> Position:
    gain = None
    gain_pct = None
    if value is not None and holding.cost is not None:
        gain = cents(value - holding.cost) + 0  # adding 0 turns -0.00 into 0.00
        if abs(holding.cost) >= CENT:
            gain_pct = cents(100 * gain / abs(holding.cost))
    stock = StockPosition(
        symbol=shown_symbol(holding),
        quantity=holding.quantity,
        avg_price=_avg_price(holding),
        current_price=price,
        market_value=value,
        unrealized_pl=gain,
        unrealized_pl_pct=gain_pct,
    )
    option = holding.instrument
    if option.option_type is None or option.strike is None or option.expiration is None:
        return stock
    return OptionPosition(
        symbol=stock.symbol,
        option_type=option.option_type,
        strike=option.strike,
        expiration=option.expiration,
        quantity=stock.quantity,
        avg_price=stock.avg_price,
        current_price=price,
        market_value=value,
        unrealized_pl=gain,
    )


def _avg_price(holding: ExportedHolding) -> Decimal | None:
    """In the unit of the row's price, and None where that unit is not known."""
    if holding.quantity is None or holding.cost is None or abs(holding.quantity) < _DUST:
        return None
    if holding.kind == "bond":
        return Holding(holding.instrument, holding.quantity / _PER_HUNDRED, holding.cost).avg_price
    if holding.kind == "stock" or can_be_quoted(holding):
        return Holding(holding.instrument, holding.quantity, holding.cost).avg_price
    return None
