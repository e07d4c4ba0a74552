"""What the service layer returns, beyond the structs of `schemas`."""

from typing import Generic, Literal, NamedTuple, TypeVar

from schemas.account_kind import FileShare
from schemas.errors import Failure
from schemas.groups import GroupSnapshot
from schemas.snapshot import OptionPosition, PendingTrade, Snapshot, StockPosition
from schemas.trading import AwaitingApproval, Outcome, Plan, PlanEffect

T = TypeVar("T")
ReadSource = Literal["snapshot", "direct", "stale", "history"]
TradeAnswer = Plan | Outcome


class SnapshotRead(NamedTuple):
    """A snapshot as one read got it. Reads that got the same snapshot share the object."""

    snapshot: Snapshot
    source: ReadSource
    age_ms: int


class GroupRead(NamedTuple):
    """The same for a group. Its age is that of the oldest member."""

    snapshot: GroupSnapshot
    source: ReadSource
    age_ms: int


AnyRead = SnapshotRead | GroupRead


class Answered(NamedTuple, Generic[T]):
    """An answer, and the read of the present that it rests on."""

    answer: T
    read: SnapshotRead


class GroupAnswered(NamedTuple, Generic[T]):
    """The same for a group."""

    answer: T
    read: GroupRead


class PositionsPage(NamedTuple):
    """Some of a snapshot's positions. `next_offset` is None on the last page."""

    stock_positions: list[StockPosition]
    option_positions: list[OptionPosition]
    next_offset: int | None
    not_held: list[str]
    """The symbols that were asked for and match no position, on any page."""


class PendingPage(NamedTuple):
    """Some of a snapshot's pending trades. `next_offset` is None on the last page."""

    pending_trades: list[PendingTrade]
    next_offset: int | None


class TradeResult(NamedTuple):
    """The answer to a plan, a confirm or a cancel."""

    answer: TradeAnswer | AwaitingApproval
    announced: bool
    """Whether its event is in the stream already. If not, other gateways may not show the trade yet."""
    effect: PlanEffect | None = None
    """Of a plan that has passed the gate."""


def no_database() -> Failure:
    message = "This needs a database. Set FOLIOCAST_DATABASE_URL to the same one for the workers and the gateways."
    return Failure("unsupported", message)


def read_only_account(files: FileShare) -> Failure:
    message = "This account or group is read-only here, so no trade can be placed through it."
    if files != "all":
        message += " At a broker, its owner can change that with FOLIOCAST_ORDERS."
    if files != "none":
        message += (
            " A positions export can never be traded. Its owner can open a paper copy of it with "
            "`foliocast account new --from FILE`, and what_if tries trades on it as it is."
        )
    return Failure("unsupported", message)
