"""Who is behind an MCP request. On stdio there is one account, and over HTTP the bearer token has selected it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcp.server import ServerRequestContext

from portfolio.deadline import Deadline
from schemas.account_kind import AccountKind

if TYPE_CHECKING:
    from portfolio.service import AccountService

Context = ServerRequestContext[Any, Any]
FindService = Callable[[Deadline], Awaitable["AccountService"]]


@dataclass(frozen=True, slots=True)
class Caller:
    """One request's account, and the time that the request has."""

    deadline: Deadline
    read_only: bool
    """Known without the service, so that listing the tools need not wait for NATS."""
    has_database: bool
    account_kind: AccountKind
    """What is known when the request begins. Listing the tools never waits to learn more."""
    find_service: FindService
    find_again: Callable[[], Awaitable["AccountService"]]
    """For a stream that outlives its service, which is replaced when the embedded stack is started anew."""

    async def service(self) -> "AccountService":
        """On stdio, the first request may have to wait here for the embedded stack to start."""
        return await self.find_service(self.deadline)


CallerOf = Callable[[Context], Caller]


def one_account(
    find_service: FindService,
    *,
    read_only: bool,
    has_database: bool = False,
    account_kind: Callable[[], AccountKind],
    timeout: float,
) -> CallerOf:
    """For a server whose every request is for the same account."""

    async def find_again() -> "AccountService":
        return await find_service(Deadline.after(timeout))

    def caller_of(context: Context) -> Caller:
        return Caller(Deadline.after(timeout), read_only, has_database, account_kind(), find_service, find_again)

    return caller_of
