"""The cursor of a broker's past. No broker has one of its own, so it is our place in the broker's lists, as JSON."""

from typing import TypeVar

import msgspec

T = TypeVar("T", bound=msgspec.Struct)

DAY = 86_400
LONGEST_PENDING = 30 * DAY
"""For this many seconds a pending row is read again, to see whether it has been booked."""


def write_cursor(place: msgspec.Struct) -> str:
    return msgspec.json.encode(place).decode()


def read_cursor(cursor: str | None, kind: type[T]) -> T | None:
    """None also for a cursor that cannot be read. The past is then read from its start, which only repeats rows."""
    if cursor is None:
        return None
    try:
        return msgspec.json.decode(cursor, type=kind)
    except msgspec.DecodeError:
        return None
