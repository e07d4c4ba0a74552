"""Everything that a call needs for one token's account."""

from collections.abc import Callable

from backends import Backend, TradingBackend
from mcp_gateway import metrics
from mcp_gateway.announcer import Announcer
from mcp_gateway.answers import Reading
from mcp_gateway.identity import Identity
from mcp_gateway.policy import Call, Policy
from mcp_gateway.reader import Reader
from mcp_gateway.trader import Trader
from schemas.errors import Failure
from schemas.times import Clock
from snapshot_store import Store


class Desk:
    def __init__(
        self,
        backend: Backend,
        store: Store,
        announcer: Announcer,
        policy: Policy,
        clock: Clock,
        admit: Callable[[], None] | None = None,
    ) -> None:
        self.backend, self.store, self.policy, self.clock, self._announcer = backend, store, policy, clock, announcer
        self.identity = Identity(backend, store, policy, clock, admit)
        self._reader: Reader | None = None

    async def read(self, call: Call) -> Reading:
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

    async def trader(self, call: Call) -> Trader:
        if not isinstance(self.backend, TradingBackend):
            raise Failure("unsupported", "This account's backend is read-only. Place orders at the broker itself.")
        return Trader(await self.identity.account_id(call), self.backend, self._announcer, self.clock)
