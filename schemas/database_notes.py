"""The private record in NATS of which database each worker uses, and what it tells another process."""

from enum import Enum

import msgspec

LASTS_SECONDS = 20.0
"""How long a note counts without being renewed, and so how long a killed worker's does."""


class DatabaseNote(msgspec.Struct, frozen=True):
    """What one worker last said of its database. The time is in seconds since the epoch."""

    noted_at: float
    identity: str | None = None
    """None until it has reached the database."""
    failing: bool = False
    notifies: tuple[str, ...] | None = None
    """The digest of each URL in its FOLIOCAST_NOTIFY. None from a worker too old to say."""


class DatabaseNotes(msgspec.Struct, frozen=True):
    """A worker that has no database makes no note."""

    by_worker: dict[str, DatabaseNote] = {}

    def current(self, now: float) -> dict[str, DatabaseNote]:
        # A note from the future is from before the clock was set back.
        return {worker: note for worker, note in self.by_worker.items() if abs(now - note.noted_at) < LASTS_SECONDS}

    def nobody_notifies(self, digest: str, now: float) -> bool:
        return all(note.notifies is not None and digest not in note.notifies for note in self.current(now).values())


class Mismatch(Enum):
    """Why a database that this process can use is not kept up to date. The value is the message."""

    OTHER = (
        "A worker uses another database than this process, so history and alerts here are incomplete. Give the workers "
        "and the gateways of a namespace the same FOLIOCAST_DATABASE_URL, and restart those that you change. For the "
        "embedded stack that is `foliocast down`."
    )
    NONE = (
        "No worker with a database is running, so no history is recorded and no alert is checked. Run `foliocast "
        "worker` with the same NATS_URL, namespace and FOLIOCAST_DATABASE_URL, in place of any worker that has no "
        "database. If NATS_URL is not set, run `foliocast down` instead, so that the stack starts anew."
    )
    FAILING = (
        "The workers cannot use their database, so no history is recorded and no alert is checked. Their log says why."
    )


def find_mismatch(identity: str, notes: DatabaseNotes, now: float) -> Mismatch | None:
    current = notes.current(now).values()
    if not current:
        return Mismatch.NONE
    working = [note for note in current if not note.failing]
    if not working:
        return Mismatch.FAILING
    if any(note.identity not in (identity, None) for note in working):
        return Mismatch.OTHER
    return None
