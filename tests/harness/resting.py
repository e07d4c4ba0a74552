"""Limit orders that simulated prices reach at a known second."""

import time
from decimal import Decimal
from typing import NamedTuple

from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument


class ComingLow(NamedTuple):
    """A buy of `symbol` with `ask` as its limit fills at `second`, at that very price."""

    symbol: str
    ask: Decimal
    second: int


def coming_low(start, lead):
    """An ask that is lower than any since `start`, and comes from `lead` to `lead` + 2 seconds after it."""
    prices = SimulatedPrices(time.time)
    start = int(start)
    for number in range(26 * 26):
        stock = Instrument(f"Q{chr(65 + number // 26)}{chr(65 + number % 26)}")
        asks = [prices.price_at(stock, second).ask for second in range(start, start + lead + 3)]
        if min(asks[lead:]) < min(asks[:lead]):
            return ComingLow(stock.symbol, min(asks), start + asks.index(min(asks)))
    raise AssertionError("no simulated price falls")


async def place_limit(http, symbol, limit):
    """Buy one share, good till cancelled. Returns the confirm's answer."""
    terms = {"symbol": symbol, "side": "buy", "quantity": 1, "limit_price": str(limit), "time_in_force": "gtc"}
    plan = await http.post("/orders", json=terms)
    plan.raise_for_status()
    confirmed = await http.post(f"/trades/{plan.json()['trade_id']}/confirm")
    return confirmed.json()
