"""The body of a refresh request."""

from typing import Annotated

import msgspec

from schemas.events import EventMark

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]

WORKING = b'{"working":true}'
"""The reply to a `Poll` whose snapshot is not ready yet."""
PACED = b'{"working":true,"paced":true}'
"""The same, when the read has had to wait for the request budget."""


class Poll(msgspec.Struct, frozen=True, kw_only=True):
    """Private: one of the requests that a gateway sends for one read.

    Each is answered within `hold`, so that the gateway can tell a slow backend from a frozen worker, and each
    repeats what the read needs. Times are durations, which hosts agree on whatever their clocks say.
    """

    event: EventMark | None
    waited: Seconds
    patience: Seconds
    hold: Seconds


class RefreshRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """An empty body is a request too."""

    max_age_s: Seconds | None = None
    poll: Poll | None = msgspec.field(default=None, name="_poll")
