"""Simulated prices: a function of symbol and time alone, offline and always open."""

import hashlib
import math
from collections.abc import Collection
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache

from paper_backend.accounts import PriceKind
from paper_backend.black_scholes import Valuation, valuation
from paper_backend.books import CENT
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.times import NEW_YORK, Clock, new_york_midnight

RATE = 0.04
YEAR = 365 * 86_400
# Well-known symbols get a familiar size; any other gets one from its hash.
_LEVELS = {"SPY": 540, "QQQ": 470, "IWM": 210, "DIA": 400, "AAPL": 215, "MSFT": 430, "NVDA": 125, "TSLA": 250}
# Waves of (period in seconds, size), from a flutter that shows in a live view to a swing over months.
_WAVES = ((47, 0.0002), (613, 0.0006), (9_001, 0.002), (200_003, 0.008), (1_900_009, 0.02), (11_000_027, 0.04))


@lru_cache(maxsize=4096)
def _traits(symbol: str) -> bytes:
    return hashlib.sha256(symbol.encode()).digest()


def spot(symbol: str, at: float) -> float:
    traits = _traits(symbol)
    level = _LEVELS.get(symbol) or 20 + traits[0] * 1.5
    swing = sum(
        size * math.sin(math.tau * (at / period + traits[2 + n] / 256)) for n, (period, size) in enumerate(_WAVES)
    )
    return level * math.exp(swing)


def volatility(symbol: str) -> float:
    return round(0.15 + _traits(symbol)[1] / 1000, 2)


def rounded(value: float, places: int = 2) -> Decimal:
    return Decimal(f"{value:.{places}f}")


class SimulatedPrices:
    name = "simulated"
    kind: PriceKind = "simulated"

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        now = self._clock()
        return {instrument: self._price(instrument, now) for instrument in instruments}

    async def close(self, symbol: str, day: date) -> Decimal | None:
        return rounded(spot(symbol, self.expires_at(day)))

    def check_open(self, now: float) -> None:
        """This market never closes."""

    def day_began(self, now: float) -> float:
        return new_york_midnight(now)

    def expires_at(self, expiration: date) -> float:
        return datetime.combine(expiration, time(16), NEW_YORK).timestamp()

    def _price(self, instrument: Instrument, now: float) -> Price:
        midnight = self.day_began(now)
        if not instrument.is_option:
            mark, close = (rounded(spot(instrument.symbol, at)) for at in (now, midnight))
            return Price(bid=mark - CENT, ask=mark + CENT, mark=mark, previous_close=close)
        option = self._valuation(instrument, now)
        mark, half_spread = rounded(option.value), max(CENT, rounded(option.value / 200))
        return Price(
            bid=max(mark - half_spread, 0 * CENT),
            ask=mark + half_spread,
            mark=mark,
            previous_close=rounded(self._valuation(instrument, midnight).value),
            delta=rounded(option.delta, 4),
            gamma=rounded(option.gamma, 4),
            theta=rounded(option.theta, 4),
            vega=rounded(option.vega, 4),
        )

    def _valuation(self, option: Instrument, at: float) -> Valuation:
        assert option.strike and option.expiration
        expiry = self.expires_at(option.expiration)
        return valuation(
            call=option.option_type == "call",
            spot=spot(option.symbol, min(at, expiry)),
            strike=float(option.strike),
            years=(expiry - at) / YEAR,
            volatility=volatility(option.symbol),
            rate=RATE,
        )
