"""Simulated prices: a function of symbol and time alone, offline and always open.

`source` is the way in. A `model` gives a stock's price and an option's implied volatility: `wave_market` is market 1,
and `factor_market` is market 2. `pricing` turns those into bids and asks, and `search` finds when an order is reached.
A copy of a real account has an `anchored_market` of its own, whose anchors come from `fitting`.

Accounts keep their market, so the prices of a released market must never change. Different prices need a new market.
"""

from paper_backend.simulated.source import SimulatedPrices

__all__ = ["SimulatedPrices"]
