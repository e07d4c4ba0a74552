"""Finding the first second at which a trigger is reached, without looking at every second."""

import math
from collections import defaultdict
from itertools import pairwise

from paper_backend.simulated.bounds import Term, least_sum
from paper_backend.simulated.model import VOLATILITY_SECONDS, MarketModel
from paper_backend.simulated.pricing import option_of, price_in_ticks
from schemas.instruments import Instrument
from schemas.rules.matching import Trigger
from schemas.symbols import symbol_key

_SCANNED_SECONDS = 6
"""A window this short is cheaper to scan than to bound."""


def first_reach(model: MarketModel, trigger: Trigger, start: int, end: int) -> int | None:
    """The window is cut at each expiry, because an option's price stands still from then on."""
    expiries = {option_of(model, instrument).expiry for instrument, _ in trigger.basket if instrument.is_option}
    cuts = [start, *sorted(expiry for expiry in expiries if start < expiry <= end), end + 1]
    for first, after_last in pairwise(cuts):
        found = _Search(model, trigger, first).first_in(first, after_last - 1)
        if found is not None:
            return found
    return None


class _Search:
    """Halves a window that begins at `start` and holds no later expiry, and skips each part that a bound rules out.

    A trigger that waits for a rise has its signs turned, so that a sum always has to fall to a target. The sum is
    in the smallest tick of its instruments.
    """

    def __init__(self, model: MarketModel, trigger: Trigger, start: int) -> None:
        self._model = model
        self._sign = 1 if trigger.direction == "down" else -1
        tick = min(model.grid(instrument.symbol).tick for instrument, _ in trigger.basket)
        self._target = math.floor(self._sign * trigger.level / tick)
        self._moving: list[tuple[Instrument, int]] = []
        self._terms: dict[str, list[Term]] = defaultdict(list)
        for instrument, quantity in trigger.basket:
            weight = quantity * int(model.grid(instrument.symbol).tick / tick)
            option = option_of(model, instrument) if instrument.is_option else None
            if option and option.expiry <= start:
                self._target -= self._signed_cost(instrument, weight, start)
                continue
            self._moving.append((instrument, weight))
            self._terms[symbol_key(instrument.symbol)].append(Term(option, self._sign * weight, at_ask=weight > 0))

    def first_in(self, start: int, end: int) -> int | None:
        if end - start < _SCANNED_SECONDS:
            return next((second for second in range(start, end + 1) if self._is_reached(second)), None)
        if self._is_ruled_out(start, end):
            return None
        middle = _middle(start, end)
        found = self.first_in(start, middle - 1)
        return self.first_in(middle, end) if found is None else found

    def _is_ruled_out(self, start: int, end: int) -> bool:
        least = sum(least_sum(self._model, symbol, terms, start, end) for symbol, terms in self._terms.items())
        return least > self._target

    def _is_reached(self, second: int) -> bool:
        return sum(self._signed_cost(instrument, weight, second) for instrument, weight in self._moving) <= self._target

    def _signed_cost(self, instrument: Instrument, weight: int, second: int) -> int:
        price = price_in_ticks(self._model, instrument, second)
        return self._sign * weight * (price.ask if weight > 0 else price.bid)


def _middle(start: int, end: int) -> int:
    """Where the second half begins: at a revision of implied volatility if possible, as bounds are closest between."""
    first_period = start // VOLATILITY_SECONDS
    last_period = end // VOLATILITY_SECONDS
    if first_period == last_period:
        return (start + end + 1) // 2
    return (first_period + last_period + 1) // 2 * VOLATILITY_SECONDS
