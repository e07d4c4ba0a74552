"""Who is behind an MCP request. On stdio the settings name an account or a group. Over HTTP the token does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp.server import ServerRequestContext

from portfolio.deadline import Deadline
from schemas.account_kind import AccountKind, FileShare

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup

Context = ServerRequestContext[Any, Any]
FindService = Callable[[Deadline], Awaitable["AccountOrGroup"]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """One request's account or group, and the time that the request has."""

    deadline: Deadline
    read_only: bool
    """Whether the account cannot trade. Known without the service, so that listing the tools need not wait for NATS."""
    files: FileShare = "none"
    """It decides what a caller that is read-only is advised."""
    token_may_write: bool = True
    """If not, the caller may change nothing at all: no order, and no alert either."""
    has_database: bool
    account_kind: AccountKind
    """What is known when the request begins. Listing the tools never waits to learn more."""
    find_service: FindService
    find_again: Callable[[], Awaitable["AccountOrGroup"]]
    """For a stream that outlives its service, which is replaced when the embedded stack is started anew."""
    access_version: Callable[[], object] = lambda: None
    """A value that changes whenever `find_again` may give another answer: at a reload, or when the token expires."""
    member_names: tuple[str, ...] = ()
    """The names of a group's accounts. Empty for one account."""
    reached_by: str = "on stdio"
    """For the audit trail, so it holds no secret."""

    async def service(self) -> "AccountOrGroup":
        """On stdio, the first request may have to wait here for the embedded stack to start."""
        return await self.find_service(self.deadline)


CallerOf = Callable[[Context], Caller]


class ScopeOutline(NamedTuple):
    """What is known of an account or a group without its service. `Caller` says what each means."""

    read_only: bool
    has_database: bool
    account_kind: AccountKind
    member_names: tuple[str, ...] = ()
    token_may_write: bool = True
    files: FileShare = "none"


def one_scope(
    find_service: FindService,
    outline: Callable[[], ScopeOutline],
    *,
    timeout: float,
    reloads: Callable[[], int] = lambda: 0,
) -> CallerOf:
    """For a server whose every request is for the same account or group. `reloads` counts changes of the settings."""

    async def find_again() -> "AccountOrGroup":
        return await find_service(Deadline.after(timeout))

    def caller_of(context: Context) -> Caller:
        deadline = Deadline.after(timeout)
        return Caller(
            deadline=deadline,
            find_service=find_service,
            find_again=find_again,
            access_version=reloads,
            **outline()._asdict(),
        )

    return caller_of
