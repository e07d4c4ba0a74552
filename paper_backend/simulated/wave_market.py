"""Market 1, that of the first release: each price is a level moved by sine waves, and unrelated to any other."""

import hashlib
import math
from functools import lru_cache
from typing import NamedTuple

from paper_backend.simulated.model import CENTS, Grid, Range
from schemas.symbols import symbol_key

# Well-known symbols get a familiar price level; any other gets one from its hash.
_LEVELS = {"SPY": 540, "QQQ": 470, "IWM": 210, "DIA": 400, "AAPL": 215, "MSFT": 430, "NVDA": 125, "TSLA": 250}
# The first release hashed a symbol as it was spelled. These keep that hash, so that holdings of them do not jump.
_HASHED_SPELLINGS = {"BRKA": "BRK.A", "BRKB": "BRK.B", "BFA": "BF.A", "BFB": "BF.B"}
# Each is (period in seconds, amplitude). The shortest shows in a live view, and the longest takes months.
_WAVES = ((47, 0.0002), (613, 0.0006), (9_001, 0.002), (200_003, 0.008), (1_900_009, 0.02), (11_000_027, 0.04))
# A range is widened by this part of the price, which is far more than floating point can lose in a sine.
_MARGIN = 1e-9

# Each trait of a symbol is read from a byte of its hash. The waves' phases take one byte each.
_LEVEL_BYTE = 0
_VOLATILITY_BYTE = 1
_FIRST_PHASE_BYTE = 2
_VOLUME_BYTE = 8


class _Traits(NamedTuple):
    level: float
    waves: tuple[tuple[int, float, float], ...]
    """Each wave's period, amplitude and phase."""
    volatility: float
    shares_per_second: int


@lru_cache(maxsize=16_384)
def _traits(symbol: str) -> _Traits:
    key = symbol_key(symbol)
    digest = hashlib.sha256(_HASHED_SPELLINGS.get(key, key).encode()).digest()
    return _Traits(
        level=100 * _LEVELS.get(key, 20 + digest[_LEVEL_BYTE] * 1.5),
        waves=tuple((*wave, digest[_FIRST_PHASE_BYTE + index] / 256) for index, wave in enumerate(_WAVES)),
        volatility=round(0.15 + digest[_VOLATILITY_BYTE] / 1000, 2),
        shares_per_second=20 + digest[_VOLUME_BYTE],
    )


def _sine_range(first_turn: float, last_turn: float) -> Range:
    """The sine peaks a quarter of the way through each turn, and is lowest at three quarters."""
    ends = math.sin(math.tau * first_turn), math.sin(math.tau * last_turn)
    has_trough = math.ceil(first_turn - 0.75) <= last_turn - 0.75
    has_peak = math.ceil(first_turn - 0.25) <= last_turn - 0.25
    return -1 if has_trough else min(ends), 1 if has_peak else max(ends)


class WaveMarket:
    """The `MarketModel` of market 1. All of a symbol's options have one implied volatility, which never changes."""

    interest_rate = 0.04
    quote_error = 0.5

    def grid(self, symbol: str) -> Grid:
        return CENTS

    def spot(self, symbol: str, second: int) -> float:
        traits = _traits(symbol)
        move = 0.0
        for period, amplitude, phase in traits.waves:
            move += amplitude * math.sin(math.tau * (second / period + phase))
        return traits.level * math.exp(move)

    def spot_range(self, symbol: str, start: int, end: int) -> Range:
        traits = _traits(symbol)
        lowest = -_MARGIN
        highest = _MARGIN
        for period, amplitude, phase in traits.waves:
            low, high = _sine_range(start / period + phase, end / period + phase)
            lowest += amplitude * low
            highest += amplitude * high
        return traits.level * math.exp(lowest), traits.level * math.exp(highest)

    def volatility(self, symbol: str, strike: float, expiry: int, second: int) -> float:
        return _traits(symbol).volatility

    def volatility_range(self, symbol: str, strike: float, expiry: int, start: int, end: int) -> Range:
        volatility = _traits(symbol).volatility
        return volatility, volatility

    def shares_per_second(self, symbol: str) -> int:
        return _traits(symbol).shares_per_second
