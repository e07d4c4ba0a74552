"""One position under a scenario."""

from decimal import Decimal
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from schemas.instruments import Instrument
from schemas.rules.holdings import CENT, cents, worth
from schemas.rules.option_model import DAY_SECONDS, LOWEST_VOLATILITY, Moment, OptionModel, expiry_of, greek
from schemas.rules.payoff import intrinsic_value
from schemas.rules.what_if import position_kinds
from schemas.rules.what_if.notices import Remark
from schemas.rules.what_if.scenario import Scenario, moved
from schemas.rules.what_if.volatility import HALF_CENT, Fit, fit
from schemas.snapshot import OptionPosition, StockPosition
from schemas.symbols import is_bond

P = TypeVar("P", StockPosition, OptionPosition, covariant=True)


class Repriced(NamedTuple, Generic[P]):
    """A position with the price, the value and the greeks that it would have. Its other figures are not updated."""

    position: P
    gain: Decimal | None
    """None if it cannot be repriced. One of the `remarks` then says why."""
    remarks: tuple[Remark, ...] = ()
    has_expired: bool = False


def reprice_stock(
    stock: StockPosition, scenario: Scenario, *, is_unreadable_option: bool, doubt: Remark | None = None
) -> Repriced[StockPosition]:
    """The market value is moved, not the price times the quantity, because a bond's price is in percent of face."""
    if is_unreadable_option and scenario.changes_anything:
        return _unknown_stock(stock, Remark.NOT_STANDARD)
    is_named = scenario.move_of(stock.symbol) is not None
    if doubt is Remark.UNREAD_ROW and scenario.changes_anything:
        return _unknown_stock(stock, doubt)
    if doubt is Remark.NOT_A_STOCK and scenario.changes_anything and not is_named:
        return _unknown_stock(stock, doubt)
    change_pct = scenario.change_pct_of(stock.symbol)
    if not change_pct or stock.quantity == 0:
        return Repriced(stock, Decimal(0))
    if not is_named and position_kinds.is_cash_like(stock):
        return Repriced(stock, Decimal(0), (Remark.CASH_LIKE,))
    if stock.quantity is None:
        return _unknown_stock(stock, Remark.NO_QUANTITY)
    if stock.market_value is None:
        return _unknown_stock(stock, Remark.NO_PRICE)
    value = cents(moved(stock.market_value, change_pct))
    price = None if stock.current_price is None else _shown(moved(stock.current_price, change_pct))
    remark = Remark.BOND if is_bond(stock.symbol) else doubt
    remarks = (remark,) if remark and not is_named else ()
    return Repriced(replace(stock, current_price=price, market_value=value), value - stock.market_value, remarks)


class OptionRepricer:
    """One option position. Its volatility is solved for once, however many scenarios follow."""

    def __init__(
        self, position: OptionPosition, *, now: float, spot: Decimal | None, rate: float, doubt: Remark | None
    ) -> None:
        """`spot` is the underlying's present price. `doubt` is why a contract may not be for 100 shares."""
        self._position = position
        self._option = Instrument.of(position)
        self._now = now
        self._spot = spot
        self._rate = rate
        self._doubt = doubt
        self._price = None if doubt else position_kinds.price_per_share(position)

    def under(self, scenario: Scenario) -> Repriced[OptionPosition]:
        position = self._position
        if not scenario.changes_options_on(position.symbol) or position.quantity == 0:
            return Repriced(position, Decimal(0))
        time = self._now + float(scenario.days) * DAY_SECONDS
        has_expired = time >= expiry_of(position.expiration)
        obstacle = self._obstacle()
        if obstacle is not None:
            return self._unknown(obstacle, has_expired=has_expired)
        assert self._spot is not None
        if self._now >= expiry_of(position.expiration):
            # A broker lists an option until it has booked its expiry, which may take a weekend. No move reaches it.
            return self._settled(Moment(self._now, self._spot))
        then = Moment(time, moved(self._spot, scenario.change_pct_of(position.symbol)))
        if has_expired:
            return self._settled(then)
        if self._fit is None:
            return self._unknown(Remark.IMPOSSIBLE_PRICE, has_expired=False)
        return self._modelled(then, self._fit, float(scenario.vol_change_points) / 100)

    def _obstacle(self) -> Remark | None:
        position = self._position
        if position.quantity is None:
            return Remark.NO_QUANTITY
        if position.market_value is None or position.current_price is None:
            return Remark.NO_PRICE
        if self._price is None:
            return self._doubt or Remark.NOT_STANDARD
        if self._spot is None:
            return Remark.NO_UNDERLYING_PRICE
        if self._price < 0 or position.strike <= 0:
            return Remark.IMPOSSIBLE_PRICE
        return None

    @cached_property
    def _fit(self) -> Fit | None:
        assert self._spot is not None and self._price is not None
        model = OptionModel.at(self._option, Moment(self._now, self._spot), self._rate)
        return fit(model, float(self._price), self._position.iv)

    @cached_property
    def _is_under_exercise_value(self) -> bool:
        assert self._spot is not None and self._price is not None
        return self._price <= intrinsic_value(self._option, self._spot) - CENT

    def _settled(self, then: Moment) -> Repriced[OptionPosition]:
        price = intrinsic_value(self._option, then.underlying_price)
        return self._at_price(self._position, price, [Remark.EXPIRED])._replace(has_expired=True)

    def _modelled(self, then: Moment, fitted: Fit, volatility_change: float) -> Repriced[OptionPosition]:
        assert self._price is not None
        remarks = []
        volatility = fitted.volatility + volatility_change
        if fitted.volatility == LOWEST_VOLATILITY:
            remarks.append(Remark.NO_VOLATILITY)
        elif volatility < 0:
            remarks.append(Remark.VOLATILITY_AT_ZERO)
        valuation = OptionModel.at(self._option, then, fitted.rate).valuation(max(volatility, LOWEST_VOLATILITY))
        # Options are priced in cents. One that is valued between two of them must not gain by mere rounding.
        price = self._price
        if abs(valuation.value - float(price)) > HALF_CENT:
            price = cents(Decimal(valuation.value))
        with_greeks = replace(
            self._position,
            delta=greek(valuation.delta),
            gamma=greek(valuation.gamma),
            theta=greek(valuation.theta),
            vega=greek(valuation.vega),
        )
        return self._at_price(with_greeks, max(price, intrinsic_value(self._option, then.underlying_price)), remarks)

    def _at_price(self, position: OptionPosition, price: Decimal, remarks: list[Remark]) -> Repriced[OptionPosition]:
        assert position.quantity is not None and position.market_value is not None
        if self._is_under_exercise_value:
            remarks.append(Remark.UNDER_EXERCISE_VALUE)
        value = worth(self._option, position.quantity, price)
        after = replace(position, current_price=_shown(price), market_value=value)
        return Repriced(after, value - position.market_value, tuple(remarks))

    def _unknown(self, why: Remark, *, has_expired: bool) -> Repriced[OptionPosition]:
        blank = replace(
            self._position, current_price=None, market_value=None, delta=None, gamma=None, theta=None, vega=None
        )
        return Repriced(blank, None, (why,), has_expired)


def _unknown_stock(stock: StockPosition, why: Remark) -> Repriced[StockPosition]:
    return Repriced(replace(stock, current_price=None, market_value=None), None, (why,))


def _shown(price: Decimal) -> Decimal:
    """To the cent, or with the further digits that it has. A coin can cost a millionth of a dollar."""
    price = round(price, 4 if price >= 1 else 10)
    return cents(price) if price == cents(price) else price.normalize()
