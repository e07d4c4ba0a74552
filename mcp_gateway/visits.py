"""How a request finds its account: on stdio there is one, and over HTTP the bearer token has selected it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mcp.server import ServerRequestContext

from portfolio.deadline import Deadline
from portfolio.options import ServiceOptions
from schemas.times import Clock

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

Context = ServerRequestContext[Any, Any]


class Reception(Protocol):
    def call(self, context: Context) -> Deadline:
        """The time that the request has."""

    def read_only(self, context: Context) -> bool: ...

    async def desk(self, context: Context, call: Deadline) -> "Desk": ...


class OneAccount:
    def __init__(
        self, find_desk: Callable[[Deadline], Awaitable["Desk"]], policy: ServiceOptions, clock: Clock
    ) -> None:
        self._find_desk, self._policy, self._clock = find_desk, policy, clock

    def call(self, context: Context) -> Deadline:
        return Deadline.starting(self._clock(), self._policy.timeout)

    def read_only(self, context: Context) -> bool:
        return self._policy.read_only

    async def desk(self, context: Context, call: Deadline) -> "Desk":
        return await self._find_desk(call)


class Visit(NamedTuple):
    """What authentication leaves in an HTTP request's scope."""

    desk: "Desk"
    call: Deadline


class ByToken:
    KEY = "foliocast.visit"

    def call(self, context: Context) -> Deadline:
        return self._visit(context).call

    def read_only(self, context: Context) -> bool:
        return self._visit(context).desk.read_only

    async def desk(self, context: Context, call: Deadline) -> "Desk":
        return self._visit(context).desk

    def _visit(self, context: Context) -> Visit:
        assert context.request
        visit: Visit = context.request.scope[self.KEY]
        return visit
