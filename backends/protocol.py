"""What the worker and the gateway may ask of one account's backend."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from schemas.assembly import History, Holdings
from schemas.market import Chain, ChainRequest, Pulse, Quote
from schemas.trading import Cancellation, Execution, Order, Plan


class MarketData(Protocol):
    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        """A symbol that has no quote is left out."""

    async def chain(self, request: ChainRequest) -> Chain: ...


class Backend(MarketData, Protocol):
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

    async def history(self) -> History: ...

    async def pulse(self) -> Pulse: ...


@runtime_checkable
class TradingBackend(Protocol):
    """Each method sends its request at most once, and fails with `outcome_unknown` if it may have taken effect."""

    async def plan(self, order: Order, timeout: float) -> Plan: ...

    async def confirm(self, trade_id: str, timeout: float) -> Execution: ...

    async def cancel(self, trade_id: str, timeout: float) -> Cancellation: ...
