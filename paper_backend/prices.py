"""Where the paper ledger gets its prices, and when it may trade on them."""

from collections.abc import Collection
from datetime import date
from typing import Protocol

from backends.protocol import QuoteSource
from paper_backend.repository.accounts import PriceKind
from schemas.instruments import Instrument
from schemas.market import MarketSession, Price
from schemas.rules.matching import Trigger

NO_PRICE = Price(bid=None, ask=None, mark=None)


class Timeline(Protocol):
    """Prices that are known for every moment, past and future. They change only at whole seconds."""

    def price_at(self, instrument: Instrument, at: float) -> Price: ...

    def first_reach(self, trigger: Trigger, start: int, end: int) -> int | None:
        """The first second from `start` up to and including `end` at whose prices the trigger is reached."""


class PriceSource(QuoteSource, Protocol):
    """A market for paper accounts: its prices and its hours."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> PriceKind: ...

    @property
    def timeline(self) -> Timeline | None:
        """None if only the present prices can be known."""

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        """An instrument that has no price is left out. Raises `Failure` if the source cannot be asked."""

    def session(self, now: float) -> MarketSession: ...

    def check_open(self, now: float) -> None:
        """Raises `RequestRefused`, with the time of the next open, while the market is closed."""

    def day_began(self, now: float) -> float:
        """When the current trading day began. Trades since then came after each price's `previous_close`."""

    def session_began(self, now: float) -> float:
        """When the market last opened. No resting order fills on an earlier quote."""

    def day_order_ends(self, now: float) -> float:
        """When a day order that is placed now expires."""

    def expires_at(self, expiration: date) -> float:
        """When the options of that date stop trading."""
