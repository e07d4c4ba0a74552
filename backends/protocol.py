"""What the worker and the gateway may ask of one account's backend."""

from collections.abc import AsyncGenerator, Collection, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple, Protocol, runtime_checkable

from schemas.events import EventData, Step
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Pulse, Quote
from schemas.rules.assembly import Holdings, RecentTrades
from schemas.times import UtcTime
from schemas.trading import Cancellation, Execution, Order, Plan


class QuoteSource(Protocol):
    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        """A symbol that has no quote is left out."""

    async def chain(self, request: ChainRequest) -> Chain: ...


class Backend(QuoteSource, Protocol):
    @property
    def cost(self) -> int:
        """The requests that `holdings` and `history` take together, out of the account's rate limit."""

    @property
    def fingerprint(self) -> str:
        """Equal for equal credentials, and of no use in finding them."""

    @property
    def forwards_token(self) -> bool:
        """Whether a client's bearer token is the backend's own credential, rather than a secret of the operator's."""

    async def identify(self) -> str:
        """The id of the account that the credentials select."""

    async def holdings(self) -> Holdings:
        """Account, stocks, options and pending trades, asked for at once."""

    async def history(self) -> RecentTrades: ...

    async def pulse(self) -> Pulse: ...


@runtime_checkable
class TradingBackend(Protocol):
    """Each method sends its request at most once, and fails with `outcome_unknown` if it may have taken effect."""

    async def plan(self, order: Order, timeout: float) -> Plan: ...

    async def confirm(self, trade_id: str, timeout: float) -> Execution: ...

    async def cancel(self, trade_id: str, timeout: float) -> Cancellation: ...


class StreamUpdate(NamedTuple):
    """A backend's word that an account has changed."""

    account_id: str | None = None
    """None for every account on the stream."""
    trade: tuple[Step, EventData] | None = None
    time: UtcTime | None = None
    connected: bool = False
    """The stream has just opened, and anything may have happened while it was closed."""


@runtime_checkable
class StreamingBackend(Protocol):
    @property
    def stream_key(self) -> str | None:
        """After `identify`: equal for the accounts that share a stream, and None if streaming is off."""

    def signals(self) -> AsyncGenerator[StreamUpdate]:
        """One connection. It begins with a `connected` signal and ends in a `Failure`."""


class PriceFeed(QuoteSource, Protocol):
    """A broker as the paper ledger's source of prices."""

    @property
    def name(self) -> str: ...

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]: ...

    async def close(self, symbol: str, day: date) -> Decimal | None: ...
