"""Simulated prices: a function of symbol and time alone, offline and always open."""

import hashlib
import math
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from paper_backend.accounts import PriceKind
from schemas.errors import Failure
from schemas.instruments import OPTION_TYPES, Instrument
from schemas.market import Chain, ChainRequest, Contract, Expiration, MarketSession, Price, Quote
from schemas.rules.black_scholes import Valuation, valuation
from schemas.rules.holdings import CENT
from schemas.times import NEW_YORK, Clock, NewYorkTime, new_york_midnight

LISTED_WEEKS = 13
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

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        now = self._clock()
        return {symbol: self._quote(symbol, now) for symbol in symbols}

    async def chain(self, request: ChainRequest) -> Chain:
        """Fridays are listed, but any day that has not passed has a chain and can be traded."""
        now, symbol = self._clock(), request.symbol
        today = NewYorkTime.at(now).date()
        fridays = (today + timedelta(days=(4 - today.weekday()) % 7, weeks=week) for week in range(LISTED_WEEKS))
        listed = [friday for friday in fridays if self.expires_at(friday) > now]
        if self.expires_at(expiration := request.expiration or listed[0]) <= now:
            raise Failure("rejected", f"The options of {expiration} have expired. The nearest expire on {listed[0]}.")
        price = rounded(spot(symbol, now))
        step = Decimal(5 if price > 400 else "2.5" if price > 150 else 1 if price > 60 else "0.5")
        lowest = max(1, round(price / step) - request.strike_count // 2)
        strikes = [step * n for n in range(lowest, lowest + request.strike_count)]
        sides = (
            [self._contract(Instrument(symbol, kind, k, expiration), now) for k in strikes] for kind in OPTION_TYPES
        )
        return Chain(
            symbol=symbol,
            underlying_price=price,
            as_of=NewYorkTime.at(int(now)),
            expirations={expiration: Expiration(*sides)},
            available_expirations=None if request.expiration else listed,
        )

    def session(self, now: float) -> MarketSession:
        return "OPEN"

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

    def _quote(self, symbol: str, now: float) -> Quote:
        price = self._price(Instrument(symbol), now)
        assert price.mark and price.previous_close
        change = price.mark - price.previous_close
        return Quote(
            symbol=symbol,
            last=price.mark,
            bid=price.bid,
            ask=price.ask,
            volume=int((now - self.day_began(now)) * (20 + _traits(symbol)[8])),
            change=change,
            change_pct=round(100 * change / price.previous_close, 2),
            as_of=NewYorkTime.at(int(now)),
            source=self.name,
        )

    def _contract(self, option: Instrument, now: float) -> Contract:
        assert option.strike
        price, rho = self._price(option, now), self._valuation(option, now).rho
        interest = int(200_000 * (price.gamma or 0))  # most at the money, as in a real chain
        return Contract(
            strike=option.strike,
            bid=price.bid,
            ask=price.ask,
            last=price.mark,
            volume=interest // 4,
            open_interest=interest,
            iv=rounded(volatility(option.symbol)),
            delta=price.delta,
            gamma=price.gamma,
            theta=price.theta,
            vega=price.vega,
            rho=rounded(rho, 4),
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
