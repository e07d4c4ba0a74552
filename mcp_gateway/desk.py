"""Everything that a call needs for one token's account."""

from collections.abc import Callable

from backends.protocol import Backend, TradingBackend
from mcp_gateway import metrics
from mcp_gateway.announcer import Announcer
from mcp_gateway.answers import Reading
from mcp_gateway.identity import Identity
from mcp_gateway.markets import Markets
from mcp_gateway.reader import Reader
from mcp_gateway.trader import Trader
from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas.errors import Failure
from schemas.times import Clock
from snapshot_store import Store


class Services:
    """What the desks of one gateway share."""

    def __init__(self, store: Store, policy: ServiceOptions, clock: Clock) -> None:
        self.store, self.policy, self.clock = store, policy, clock
        self.announcer, self.markets = Announcer(store), Markets(policy, clock)


class Desk:
    def __init__(self, backend: Backend, services: Services, admit: Callable[[], None] | None = None) -> None:
        self.backend, self.store, self.policy, self.clock = backend, services.store, services.policy, services.clock
        self.markets, self._announcer = services.markets, services.announcer
        self.identity = Identity(backend, self.store, self.policy, self.clock, admit)
        self._trading = backend if isinstance(backend, TradingBackend) else None
        self._reader: Reader | None = None

    @property
    def read_only(self) -> bool:
        return self.policy.read_only or self._trading is None

    async def read(self, call: Deadline) -> Reading:
        try:
            account_id = await self.identity.account_id(call)
            if self._reader is None or self._reader.account_id != account_id:
                self._reader = Reader(account_id, self.backend, self.store, self.policy, self.clock)
            reading = await self._reader.read(call, direct=self._announcer.behind(account_id))
        except Failure as failure:
            metrics.FAILED_READS.labels(failure.code).inc()
            raise
        metrics.READS_BY_SOURCE[reading.source].inc()
        metrics.AGE_AT_READ.observe(reading.age_ms / 1000)
        return reading

    async def trader(self, call: Deadline) -> Trader:
        assert self._trading, "a read-only desk is offered no trades"
        return Trader(await self.identity.account_id(call), self._trading, self._announcer, self.clock)
