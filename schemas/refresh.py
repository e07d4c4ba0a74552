"""A request to a worker for a current snapshot, and what can come back."""

import enum
from typing import Annotated

import msgspec

from schemas import wire
from schemas.errors import ErrorReply, Problem
from schemas.events import EventMark
from schemas.snapshot import Snapshot

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Poll(msgspec.Struct, frozen=True, kw_only=True):
    """Private: one of the requests that a gateway sends for one read.

    The worker answers each one promptly, even if only to say that it is still working, so that the gateway can tell
    a slow backend from a frozen worker. Each repeats what the read needs, because the next may reach another worker.
    Times are durations, which hosts agree on whatever their clocks say.
    """

    event: EventMark | None
    """The account's last event when the read began."""
    waited: Seconds
    """How long ago the read began."""
    patience: Seconds
    """How much longer the read can wait."""
    hold: Seconds
    """How long the worker may keep this request before it answers."""


class RefreshRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """An empty body is a request too."""

    max_age_s: Seconds | None = None
    poll: Poll | None = msgspec.field(default=None, name="_poll")
    # Private, for `doctor`: a snapshot that could be built but not stored is an error.
    must_store: bool = msgspec.field(default=False, name="_must_store")


class NotReady(enum.Enum):
    """A worker's answer to a `Poll` whose snapshot is not built yet. The values are the replies' bodies."""

    WORKING = b'{"working":true}'
    WAITING_FOR_BUDGET = b'{"working":true,"paced":true}'
    NATS_REFUSES = b'{"working":false}'
    """The worker cannot rebuild, because NATS fails its requests. The gateway must read the backend itself."""

    @property
    def body(self) -> bytes:
        body: bytes = self.value
        return body


class NoReply(enum.Enum):
    """Why a refresh request brought nothing from a worker."""

    TIMED_OUT = enum.auto()
    UNREADABLE = enum.auto()


RefreshResult = Snapshot | Problem | NotReady | NoReply


def read_refresh_reply(body: bytes) -> RefreshResult:
    for status in NotReady:
        if body == status.value:
            return status
    try:
        if body.startswith(b'{"error"'):
            return wire.decode(body, ErrorReply).error
        return wire.decode(body, Snapshot)
    except msgspec.DecodeError:
        return NoReply.UNREADABLE
