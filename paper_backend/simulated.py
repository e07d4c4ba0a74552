"""Simulated prices: a function of symbol and time alone, offline and always open."""

import hashlib
import math
from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from paper_backend.prices import PriceSource, Timeline
from paper_backend.repository.accounts import PriceKind
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Contract, Expiration, MarketSession, Price, Quote
from schemas.rules.black_scholes import Valuation, valuation
from schemas.rules.holdings import CENT
from schemas.rules.matching import Trigger
from schemas.symbols import symbol_key
from schemas.times import NEW_YORK, Clock, NewYorkTime, new_york_midnight

LISTED_WEEKS = 13
INTEREST_RATE = 0.04
YEAR_SECONDS = 365 * 86_400
_FRIDAY = 4

# Well-known symbols get a familiar price level; any other gets one from its hash.
_LEVELS = {"SPY": 540, "QQQ": 470, "IWM": 210, "DIA": 400, "AAPL": 215, "MSFT": 430, "NVDA": 125, "TSLA": 250}
# The first release hashed a symbol as it was spelled. These keep that hash, so that holdings of them do not jump.
_HASHED_SPELLINGS = {"BRKA": "BRK.A", "BRKB": "BRK.B", "BFA": "BF.A", "BFB": "BF.B"}
# A price is its level moved by sine waves of (period in seconds, amplitude). The shortest shows in a live view, and
# the longest takes months.
_WAVES = ((47, 0.0002), (613, 0.0006), (9_001, 0.002), (200_003, 0.008), (1_900_009, 0.02), (11_000_027, 0.04))

# Each trait of a symbol is read from a byte of its hash. The waves' phases take one byte each.
_LEVEL_BYTE = 0
_VOLATILITY_BYTE = 1
_FIRST_PHASE_BYTE = 2
_VOLUME_BYTE = 8


@lru_cache(maxsize=4096)
def _symbol_hash(symbol: str) -> bytes:
    key = symbol_key(symbol)
    return hashlib.sha256(_HASHED_SPELLINGS.get(key, key).encode()).digest()


def spot(symbol: str, at: float) -> float:
    """The stock's price at that time."""
    digest = _symbol_hash(symbol)
    level = _LEVELS.get(symbol_key(symbol), 20 + digest[_LEVEL_BYTE] * 1.5)
    waves = []
    for index, (period, amplitude) in enumerate(_WAVES):
        phase = digest[_FIRST_PHASE_BYTE + index] / 256
        waves.append(amplitude * math.sin(math.tau * (at / period + phase)))
    return level * math.exp(sum(waves))


def volatility(symbol: str) -> float:
    return round(0.15 + _symbol_hash(symbol)[_VOLATILITY_BYTE] / 1000, 2)


def rounded(value: float, places: int = 2) -> Decimal:
    return Decimal(f"{value:.{places}f}")


def _strike_step(price: Decimal) -> Decimal:
    if price > 400:
        return Decimal(5)
    if price > 150:
        return Decimal("2.5")
    if price > 60:
        return Decimal(1)
    return Decimal("0.5")


def _strikes_around(price: Decimal, count: int) -> list[Decimal]:
    step = _strike_step(price)
    lowest = max(1, round(price / step) - count // 2)
    return [step * multiple for multiple in range(lowest, lowest + count)]


class SimulatedPrices:
    """The `PriceSource` that computes its prices, so that every process agrees on them without a network."""

    name = "simulated"
    kind: PriceKind = "simulated"

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    @property
    def timeline(self) -> Timeline | None:
        return self

    def for_market(self, market: int) -> PriceSource:
        return self

    def price_at(self, instrument: Instrument, at: float) -> Price:
        return self._price(instrument, at)

    def first_reach(self, trigger: Trigger, start: int, end: int) -> int | None:
        for second in range(start, end + 1):
            if trigger.is_reached({instrument: self._price(instrument, second) for instrument, _ in trigger.basket}):
                return second
        return None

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
        now = self._clock()
        symbol = request.symbol
        listed = self._listed_expirations(now)
        expiration = request.expiration or listed[0]
        if self.expires_at(expiration) <= now:
            raise Failure("rejected", f"The options of {expiration} have expired. The nearest expire on {listed[0]}.")
        price = rounded(spot(symbol, now))
        strikes = _strikes_around(price, request.strike_count)
        calls = [self._contract(Instrument(symbol, "call", strike, expiration), now) for strike in strikes]
        puts = [self._contract(Instrument(symbol, "put", strike, expiration), now) for strike in strikes]
        return Chain(
            symbol=symbol,
            underlying_price=price,
            as_of=NewYorkTime.at(int(now)),
            expirations={expiration: Expiration(calls=calls, puts=puts)},
            available_expirations=None if request.expiration else listed,
        )

    def session(self, now: float) -> MarketSession:
        return "OPEN"

    def check_open(self, now: float) -> None:
        """This market never closes."""

    def day_began(self, now: float) -> float:
        return new_york_midnight(now)

    def session_began(self, now: float) -> float:
        return self.day_began(now)

    def day_order_ends(self, now: float) -> float:
        tomorrow = NewYorkTime.at(now).date() + timedelta(days=1)
        return datetime.combine(tomorrow, time(0), NEW_YORK).timestamp()

    def expires_at(self, expiration: date) -> float:
        return datetime.combine(expiration, time(16), NEW_YORK).timestamp()

    def _listed_expirations(self, now: float) -> list[date]:
        today = NewYorkTime.at(now).date()
        first_friday = today + timedelta(days=(_FRIDAY - today.weekday()) % 7)
        fridays = [first_friday + timedelta(weeks=week) for week in range(LISTED_WEEKS)]
        return [friday for friday in fridays if self.expires_at(friday) > now]

    def _price(self, instrument: Instrument, now: float) -> Price:
        midnight = self.day_began(now)
        if not instrument.is_option:
            mark = rounded(spot(instrument.symbol, now))
            close = rounded(spot(instrument.symbol, midnight))
            return Price(bid=mark - CENT, ask=mark + CENT, mark=mark, previous_close=close)
        option = self._valuation(instrument, now)
        mark = rounded(option.value)
        half_spread = max(CENT, rounded(option.value / 200))
        return Price(
            bid=max(mark - half_spread, Decimal("0.00")),
            ask=mark + half_spread,
            mark=mark,
            previous_close=rounded(self._valuation(instrument, midnight).value),
            delta=rounded(option.delta, 4),
            gamma=rounded(option.gamma, 4),
            theta=rounded(option.theta, 4),
            vega=rounded(option.vega, 4),
            iv=rounded(volatility(instrument.symbol)),
        )

    def _quote(self, symbol: str, now: float) -> Quote:
        price = self._price(Instrument(symbol), now)
        assert price.mark and price.previous_close
        change = price.mark - price.previous_close
        shares_per_second = 20 + _symbol_hash(symbol)[_VOLUME_BYTE]
        return Quote(
            symbol=symbol,
            last=price.mark,
            bid=price.bid,
            ask=price.ask,
            volume=int((now - self.day_began(now)) * shares_per_second),
            change=change,
            change_pct=round(100 * change / price.previous_close, 2),
            as_of=NewYorkTime.at(int(now)),
            source=self.name,
        )

    def _contract(self, option: Instrument, now: float) -> Contract:
        assert option.strike
        price = self._price(option, now)
        rho = self._valuation(option, now).rho
        # Gamma is highest at the money, and in a real chain so is open interest.
        open_interest = int(200_000 * (price.gamma or 0))
        return Contract(
            strike=option.strike,
            bid=price.bid,
            ask=price.ask,
            last=price.mark,
            volume=open_interest // 4,
            open_interest=open_interest,
            iv=price.iv,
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
            years=(expiry - at) / YEAR_SECONDS,
            volatility=volatility(option.symbol),
            rate=INTEREST_RATE,
        )
