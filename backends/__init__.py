"""Where the truth about an account lives: one `Backend` protocol and an adapter for each broker.

Every way in which a backend can fail leaves this package as a `Failure`. The brokers' adapters are imported from
their own modules, so that a process that needs none does not load OAuth and WebSockets.
"""

from backends.cache import Cache
from backends.fanout import fetch, fetch_in_order
from backends.http import HttpPool
from backends.platform import PlatformBackend, Routes
from backends.protocol import Backend, PriceFeed, QuoteSource, StreamingBackend, StreamUpdate, TradingBackend

__all__ = [
    "Backend",
    "Cache",
    "HttpPool",
    "PlatformBackend",
    "PriceFeed",
    "QuoteSource",
    "Routes",
    "StreamUpdate",
    "StreamingBackend",
    "TradingBackend",
    "fetch",
    "fetch_in_order",
]
