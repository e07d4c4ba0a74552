"""A market's prices as the ledger takes them: in dollars, with the previous close and the greeks."""

from collections.abc import Collection
from decimal import Decimal

from paper_backend.simulated.model import MarketModel
from paper_backend.simulated.pricing import option_of, price_in_ticks, volatility_and_greeks
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.option_model import greek
from schemas.times import new_york_midnight

_MAX_CACHED = 50_000


class Quoter:
    """Gives one market's `Price`s. It keeps those of the present second, and the present day's previous closes."""

    def __init__(self, model: MarketModel) -> None:
        self._model = model
        self._second: int | None = None
        self._prices: dict[Instrument, Price] = {}
        self._midnight = 0
        self._closes: dict[Instrument, Decimal] = {}

    def present_prices(self, instruments: Collection[Instrument], second: int) -> dict[Instrument, Price]:
        self._move_to(second)
        found = {}
        for instrument in instruments:
            price = self._prices.get(instrument)
            if price is None:
                previous_close = self._closes.get(instrument)
                if previous_close is None:
                    previous_close = self.mark_at(instrument, self._midnight)
                    self._closes[instrument] = previous_close
                price = self._price(instrument, second, previous_close)
                self._prices[instrument] = price
            found[instrument] = price
        return found

    def price_at(self, instrument: Instrument, second: int) -> Price:
        """For any time. It leaves what is kept for the present alone."""
        return self._price(instrument, second, self.mark_at(instrument, int(new_york_midnight(second))))

    def mark_at(self, instrument: Instrument, second: int) -> Decimal:
        return price_in_ticks(self._model, instrument, second).mark * self._model.grid(instrument.symbol).tick

    def _move_to(self, second: int) -> None:
        if second == self._second and len(self._prices) < _MAX_CACHED:
            return
        self._second = second
        self._prices = {}
        midnight = int(new_york_midnight(second))
        if midnight != self._midnight or len(self._closes) >= _MAX_CACHED:
            self._midnight = midnight
            self._closes = {}

    def _price(self, instrument: Instrument, second: int, previous_close: Decimal) -> Price:
        tick, half_spread = self._model.grid(instrument.symbol)
        if instrument.option_type is None:
            # The same as `price_in_ticks`, but quicker, for a read of thousands of stocks.
            mark = round(self._model.spot(instrument.symbol, second)) * tick
            to_quote = half_spread * tick
            return Price(bid=mark - to_quote, ask=mark + to_quote, mark=mark, previous_close=previous_close)
        ticks = price_in_ticks(self._model, instrument, second)
        volatility, greeks = volatility_and_greeks(self._model, option_of(self._model, instrument), second)
        return Price(
            bid=ticks.bid * tick,
            ask=ticks.ask * tick,
            mark=ticks.mark * tick,
            previous_close=previous_close,
            delta=greek(greeks.delta),
            gamma=greek(greeks.gamma),
            theta=greek(greeks.theta),
            vega=greek(greeks.vega),
            iv=Decimal(str(round(volatility, 4))),
        )
