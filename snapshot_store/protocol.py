"""What the worker and the service layer may ask of the store: `NatsStore`, or the simulation's."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from schemas.account_ref import AccountRef
from schemas.database_notes import DatabaseNotes
from schemas.events import Event, EventMark
from schemas.held_orders import HeldOrders
from schemas.leases import CheckedCredentials, Handovers, Lease
from schemas.refresh import RefreshRequest, RefreshResult
from schemas.snapshot import Snapshot

T = TypeVar("T")

RefreshHandler = Callable[[bytes, str], Awaitable[None]]
"""Takes a refresh request's body and its reply subject, which is empty if no reply is wanted."""


class Stored(NamedTuple, Generic[T]):
    """A key's revision (0 if it has none) and value (None if it has none that can be read)."""

    revision: int
    value: T | None


class SnapshotTooLarge(Exception):
    """A snapshot does not fit in one NATS message."""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__(
            f"The snapshot is {size:,} bytes and NATS takes less than {limit:,}. Raise `max_payload` in nats-server's "
            "configuration, or in the NATS account's limits and then restart the workers. "
            "Until then each read calls the backend directly, and subscribers get nothing new."
        )


class Store(Protocol):
    """Events, snapshots, leases and refresh requests, by account id.

    A method that waits for an answer raises `NatsUnavailable` when none comes.
    """

    async def publish(self, event: Event) -> None:
        """Return once the stream has the event."""

    async def last_event(self, account_id: str) -> EventMark | None:
        """The account's newest event, as the stream's leader knows it."""

    async def read(self, account_id: str) -> Stored[Snapshot]: ...

    async def write(self, snapshot: Snapshot, revision: int) -> bool:
        """Replace the snapshot of that revision. False if another has replaced it first. Raises `SnapshotTooLarge`."""

    def encode(self, snapshot: Snapshot) -> bytes:
        """The snapshot as the body of one message. Raises `SnapshotTooLarge`."""

    def watch(self, account_id: str) -> AsyncGenerator[Snapshot]:
        """The current snapshot and each later one, through any outage, until the store closes. One may come twice."""

    async def read_lease(self, key: str) -> Stored[Lease]: ...

    async def write_lease(self, key: str, lease: Lease, revision: int) -> bool:
        """Replace the lease of that revision. False if another has replaced it first."""

    async def read_handovers(self) -> Stored[Handovers]: ...

    async def write_handovers(self, handovers: Handovers, revision: int) -> bool:
        """Replace the record of that revision. False if another has replaced it first."""

    def watch_handovers(self) -> AsyncGenerator[Handovers]:
        """The record as it is, and again shortly after it changes, through any outage. A version may be skipped."""

    async def read_checked_credentials(self, fingerprint: str) -> CheckedCredentials | None: ...

    async def write_checked_credentials(self, fingerprint: str, checked: CheckedCredentials) -> None: ...

    async def read_database_notes(self) -> DatabaseNotes:
        """What the workers have noted of their databases, lapsed notes included."""

    async def read_held_orders(self, account: AccountRef) -> HeldOrders | None:
        """The copy of what the database holds. None if there is no copy."""

    async def copy_held_orders(self, account: AccountRef, held: HeldOrders) -> bool:
        """False if the copy has that version already, or a later one."""

    async def refresh(self, account_id: str, request: RefreshRequest, timeout: float) -> RefreshResult:
        """Ask one of the account's workers for a snapshot. Raises `NatsUnavailable` if it has none."""

    async def keep_warm(self, account_id: str) -> None:
        """Tell a worker that the account was read. The message may be lost."""

    async def serve_refresh(self, account_id: str, handler: RefreshHandler) -> None:
        """From now on, take a share of the account's refresh requests."""

    async def stop_serving_refresh(self, account_id: str) -> None: ...

    async def reply(self, subject: str, body: bytes = b"") -> None:
        """Answer a request. An empty reply to a delivered event acknowledges it. The message may be lost."""
