"""Reading all of a Schwab account's transactions, a window of time at a time, and later only the newest.

Schwab has no pages. It answers for at most a year, unsorted, and cuts the answer off without saying so. So a pass walks
from its start to the present in windows, and asks for a shorter one where an answer is full. The next pass overlaps it,
since a row may be listed days after its time.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from backends.api_client import Reply
from backends.brokerage.cursors import DAY, LONGEST_PENDING, read_cursor, write_cursor
from backends.brokerage.entries import UnplacedTransfer, oldest_first
from backends.brokerage.rows import Row
from backends.schwab.client import MAX_ROWS, SchwabClient, query_time
from backends.schwab.entries import entries_of, is_pending, time_of
from backends.schwab.kinds import TYPES
from schemas.activity import ActivityPage
from schemas.times import Clock

DAYS_BACK = (3650, 1825, 1460, 1095, 730, 364, 59)
"""Where the first pass tries to start. Sources differ on how far back Schwab goes, so a refusal leads to the next."""
LONGEST_WINDOW = 360 * DAY
OVERLAP = 14 * DAY


class _Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """The next window of a pass. Times are seconds since the epoch."""

    start: float
    length: float = LONGEST_WINDOW
    type_index: int | None = None
    """Which of `TYPES` is next, if Schwab has refused to list them together."""
    oldest_pending: float | None = None


class ActivityPages:
    """One account's transactions. It keeps nothing between calls, so any worker can go on from a cursor."""

    def __init__(self, client: SchwabClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock

    async def page(self, path: str, cursor: str | None) -> ActivityPage:
        """It takes one request, and a second to find out why the first was refused."""
        now = self._clock()
        place = read_cursor(cursor, _Cursor) or _Cursor(start=now - DAYS_BACK[0] * DAY)
        reply = await self._ask(path, place, now)
        if reply.status == 400 and place.type_index is None:
            # Schwab's specification promises only one type at a time. If that is refused too, the window is at fault.
            place = replace(place, type_index=0)
            reply = await self._ask(path, place, now)
        later_start = _later_start(place.start, now)
        if reply.status == 400 and place.type_index == 0 and later_start:
            return _empty_page(replace(place, start=later_start, type_index=None))

        rows = [Row(fields) for fields in self._client.api.decode(reply, list[Any])]
        if len(rows) >= MAX_ROWS:
            length = (_end(place, now) - place.start) // 4
            if length < 1:
                raise self._client.api.bad_reply(reply.route, f"a few seconds have over {MAX_ROWS:,} transactions")
            return _empty_page(replace(place, length=length))
        try:
            fills, movements = oldest_first(entries_of(rows))
        except UnplacedTransfer as error:
            raise self._client.api.bad_reply(reply.route, str(error)) from None
        following, more = _following(place, rows, now)
        return ActivityPage(fills=fills, movements=movements, cursor=write_cursor(following), more=more)

    async def _ask(self, path: str, place: _Cursor, now: float) -> Reply:
        types = ",".join(TYPES) if place.type_index is None else TYPES[place.type_index]
        query = {"types": types, "startDate": query_time(place.start), "endDate": query_time(_end(place, now))}
        return await self._client.get_reply(path, query)


def _empty_page(place: _Cursor) -> ActivityPage:
    return ActivityPage(cursor=write_cursor(place), more=True)


def _end(place: _Cursor, now: float) -> float:
    """The last window ends tomorrow, so that no difference between clocks hides the newest row."""
    return min(place.start + place.length, max(place.start, now) + DAY)


def _later_start(refused: float, now: float) -> float | None:
    starts = [now - days * DAY for days in DAYS_BACK]
    return next((start for start in starts if start > refused + DAY), None)


def _following(place: _Cursor, rows: Sequence[Row], now: float) -> tuple[_Cursor, bool]:
    """What to ask for after these rows, and whether that is still the same pass."""
    times = [time_of(row) for row in rows if is_pending(row)]
    pending = [time.timestamp() for time in times if time and now - time.timestamp() < LONGEST_PENDING]
    if place.oldest_pending is not None:
        pending.append(place.oldest_pending)
    place = replace(place, oldest_pending=min(pending, default=None))

    end = _end(place, now)
    if place.type_index is not None and place.type_index + 1 < len(TYPES):
        # The next type gets the very same window, however much later it is asked for.
        return replace(place, length=end - place.start, type_index=place.type_index + 1), True
    if end > now:
        return _Cursor(start=min([now - OVERLAP, *pending]) - 1), False
    length = min(2 * place.length, LONGEST_WINDOW) if len(rows) < MAX_ROWS // 2 else place.length
    # Windows overlap by a millisecond, since Schwab does not say whether an end is included.
    return replace(place, start=end - 0.001, length=length, type_index=None if place.type_index is None else 0), True
