"""Snapshots to and from JSON, without doing the same one twice in a row."""

from typing import NamedTuple

import msgspec

from schemas import wire
from schemas.snapshot import Snapshot


class _Encoded(NamedTuple):
    snapshot: Snapshot
    body: bytes


class SnapshotCodec:
    """Remembers the last snapshot that it encoded.

    A worker writes a snapshot, sends it to a reader, and reads it back before the next rebuild. With thousands of
    positions each of those takes milliseconds. Only the very same bytes are recognized, so the result is never old.
    """

    def __init__(self) -> None:
        self._last: _Encoded | None = None

    def encode(self, snapshot: Snapshot) -> bytes:
        if self._last is None or self._last.snapshot is not snapshot:
            self._last = _Encoded(snapshot, wire.encode(snapshot))
        return self._last.body

    def decode(self, body: bytes) -> Snapshot | None:
        """None if it is not a snapshot."""
        if self._last is not None and self._last.body == body:
            return self._last.snapshot
        try:
            return wire.decode(body, Snapshot)
        except msgspec.DecodeError:
            return None
