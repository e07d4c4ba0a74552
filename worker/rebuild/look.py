"""What NATS holds for one account at one moment."""

from typing import NamedTuple

from backends.origin import origin_of, same_backend
from runtime.clocks import Clocks
from runtime.tasks import together
from schemas.events import EventMark
from schemas.rules.freshness import from_the_future
from schemas.snapshot import Snapshot
from snapshot_store import Store, Stored
from worker.state import AccountState


class Look(NamedTuple):
    """The bucket's snapshot and the stream's last event. Both were asked for after `began`, by the monotonic clock."""

    began: float
    stored: Stored[Snapshot]
    last_event: EventMark | None


async def look_at(account: AccountState, store: Store, clocks: Clocks) -> Look:
    """A snapshot that this worker must not use counts as missing."""
    began = clocks.monotonic()
    # The last event is asked of the server, not taken from a delivery, so that one rebuild covers a backlog.
    stored, last_event = await together(store.read(account.id), store.last_event(account.id))
    if stored.value and not _usable(stored.value, account, clocks.wall()):
        stored = Stored(stored.revision, None)
    return Look(began, stored, last_event)


def _usable(snapshot: Snapshot, account: AccountState, now: float) -> bool:
    if from_the_future(snapshot.freshness, now):
        return False
    origin = snapshot.freshness.origin
    return origin is None or same_backend(origin, origin_of(account.config.backend.server)) is not False
