"""The snapshot and the prices that an order is judged by."""

from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from backends.protocol import Backend
from portfolio.deadline import Deadline
from portfolio.market_data import MarketData
from portfolio.prices import fetch_prices
from runtime.tasks import together
from schemas.errors import Failure
from schemas.gated_orders import GatedOrder
from schemas.market import Chain, ChainRequest, Quote, Quotes
from schemas.orders import Order
from schemas.rules.gate import limits, terms
from schemas.rules.what_if.prices import MarketPrices, PricesNeeded
from schemas.snapshot import Snapshot
from schemas.times import Clock

if TYPE_CHECKING:
    from portfolio.service import AccountService

PRICE_PATIENCE = 3.0
"""An order that reduces needs no price, so it is not kept waiting longer for one."""


class Facts(NamedTuple):
    """What was read for one order."""

    read: Snapshot | Failure
    """A fresh snapshot, or why there is none."""
    prices: MarketPrices = MarketPrices()

    @property
    def snapshot(self) -> Snapshot | None:
        return None if isinstance(self.read, Failure) else self.read

    def market_cost(self, order: GatedOrder) -> Decimal | None:
        locked = terms.locked_cost(order)
        return terms.market_cost(order.order, self.prices.found) if locked is None else locked

    def check_can_size(self, order: Order) -> None:
        """An `amount` needs a price. With no snapshot either, the backend is away, and the order is not at fault."""
        if order.amount is not None and not self.prices.found and isinstance(self.read, Failure):
            raise limits.no_snapshot(self.read)


NOT_READ = Facts(Failure("backend_unavailable", "None was read."))
"""For an order that nothing binds."""


class FactReader:
    """Its prices are never from the cache, since a limit must not rest on one that is seconds old."""

    def __init__(self, service: "AccountService", backend: Backend, clock: Clock) -> None:
        self._service = service
        self._backend = backend
        self._market_data = MarketData(replace(service.options, quote_ttl=0, chain_ttl=0), clock)

    async def gather(self, order: Order, deadline: Deadline, *, with_prices: bool) -> Facts:
        """It raises no `Failure`. Whether an order can go without what is missing is for the rules."""
        if not with_prices:
            return Facts(await self.snapshot(deadline))
        return Facts(*await together(self.snapshot(deadline), self.prices(order, deadline)))

    async def prices(self, order: Order, deadline: Deadline) -> MarketPrices:
        instruments = [part.instrument for part in terms.parts_of(order)]
        needed = PricesNeeded(
            symbols=[instrument.symbol for instrument in instruments if not instrument.is_option],
            options=[instrument for instrument in instruments if instrument.is_option],
        )
        return await fetch_prices(self, needed, deadline.within(PRICE_PATIENCE))

    async def snapshot(self, deadline: Deadline) -> Snapshot | Failure:
        try:
            read = await self._service.read(deadline.from_now())
        except Failure as failure:
            return failure
        if read.source == "stale":
            return Failure("backend_unavailable", "The backend is failing, and only an old snapshot is at hand.")
        return read.snapshot

    async def quotes(self, symbols: list[str], deadline: Deadline) -> Quote | Quotes:
        return await self._market_data.quotes(self._backend, symbols, deadline)

    async def chain(self, request: ChainRequest, deadline: Deadline) -> Chain:
        return await self._market_data.chain(self._backend, request, deadline)
