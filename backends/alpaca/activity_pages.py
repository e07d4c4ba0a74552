"""Reading all of an Alpaca account's activities, a page at a time, and later only those that are new.

The last id is no cursor. Alpaca orders its list by id, and the id of anything but a fill is its booking day and a
random part, so a new row can appear before rows that were read long ago. But `after` filters by the time of creation.

So the list is read in passes. A pass asks for all that was created after some time, and follows `page_token` to the
end. The next pass overlaps it, since a row may be listed later than it was created. Fills and other activities are read
apart, because fills are many and late by seconds, while the others are few and may be late by days.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from backends.alpaca.activities import ACTIVITIES_PATH, ACTIVITIES_PER_PAGE, query_time, read_activity
from backends.alpaca.client import AlpacaClient
from backends.alpaca.entries import entries_of_fill, entries_of_other, times_of
from backends.brokerage.cursors import DAY, LONGEST_PENDING, read_cursor, write_cursor
from backends.brokerage.entries import UnplacedTransfer, oldest_first
from backends.brokerage.rows import Row
from runtime.tasks import together
from schemas.activity import ActivityPage
from schemas.times import Clock, UtcTime

OVERLAP = 14 * DAY
"""Seconds of one pass that the next reads again, unless they hold so many rows that it would take a second request."""
INTERRUPTED_AFTER = 600
"""A pass that took more seconds is followed by another at once, for what was listed behind it meanwhile."""


class _Category(NamedTuple):
    name: str
    least_overlap: float
    """Seconds that are read again, however many rows they hold."""


_FILLS = _Category("trade_activity", least_overlap=15 * 60)
_OTHERS = _Category("non_trade_activity", least_overlap=2 * DAY)


class _Pass(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one category has been read. Times are seconds since the epoch."""

    after: float | None = None
    page_token: str | None = None
    finished: bool = False
    repeat_from: float = 0
    """The rows that were read after this time fit on one page."""
    oldest_pending: float | None = None

    def following(self, began: float, category: _Category) -> "_Pass":
        """The next pass, if this one began at that time."""
        after = min(max(self.repeat_from, began - OVERLAP), began - category.least_overlap)
        if self.oldest_pending is not None:
            after = min(after, self.oldest_pending - 1)
        return _Pass(after=after, repeat_from=self.repeat_from)


class _Cursor(msgspec.Struct, frozen=True):
    fills: _Pass
    others: _Pass
    opened_at: float | None
    began: float | None = None
    """When these passes read their first page. None until they have."""


class ActivityPages:
    """One account's activities. It keeps nothing between calls, so any worker can go on from a cursor."""

    def __init__(self, client: AlpacaClient, clock: Clock) -> None:
        self._client = client
        self._clock = clock

    async def page(self, cursor: str | None) -> ActivityPage:
        """It takes two requests, and without a cursor a third."""
        place = read_cursor(cursor, _Cursor) or await self._start()
        began = place.began or self._clock()
        (fill_rows, fills), (other_rows, others) = await together(
            self._read(_FILLS, place.fills), self._read(_OTHERS, place.others)
        )
        more = not (fills.finished and others.finished)
        if more:
            place = replace(place, fills=fills, others=others, began=began)
        else:
            place = _Cursor(fills.following(began, _FILLS), others.following(began, _OTHERS), place.opened_at)
            more = self._clock() - began > INTERRUPTED_AFTER

        entries = [entry for row in fill_rows for entry in entries_of_fill(row)]
        try:
            entries += [entry for row in other_rows for entry in entries_of_other(row)]
        except UnplacedTransfer as error:
            raise self._client.trading.bad_reply(f"GET {ACTIVITIES_PATH}", str(error)) from None
        page_fills, movements = oldest_first(entries)
        opened_at = None if place.opened_at is None else UtcTime.at(place.opened_at)
        return ActivityPage(
            fills=page_fills, movements=movements, cursor=write_cursor(place), more=more, opened_at=opened_at
        )

    async def _start(self) -> _Cursor:
        created = (await self._client.get_object("/v2/account")).time("created_at", UtcTime)
        return _Cursor(_Pass(), _Pass(), opened_at=created.timestamp() if created else None)

    async def _read(self, category: _Category, before: _Pass) -> tuple[list[Row], _Pass]:
        """The next rows of a pass, and the pass after them."""
        if before.finished:
            return [], before
        query: dict[str, str | int] = {"category": category.name, "direction": "asc", "page_size": ACTIVITIES_PER_PAGE}
        if before.after is not None:
            query["after"] = query_time(UtcTime.at(before.after))
        if before.page_token:
            query["page_token"] = before.page_token
        rows = [Row(fields) for fields in await self._client.get_list(ACTIVITIES_PATH, query)]

        finished = len(rows) < ACTIVITIES_PER_PAGE
        page_token = next((row.text("id") for row in reversed(rows) if row.text("id")), before.page_token)
        if not finished and page_token == before.page_token:
            raise self._client.trading.bad_reply(f"GET {ACTIVITIES_PATH}", "its pages do not advance")
        pending = self._pending_since(rows)
        if before.oldest_pending is not None:
            pending.append(before.oldest_pending)
        repeat_from = max(before.repeat_from, _half_a_page_from_the_end(rows))
        return rows, _Pass(before.after, page_token, finished, repeat_from, min(pending, default=None))

    def _pending_since(self, rows: Sequence[Row]) -> list[float]:
        times = _creation_times([row for row in rows if read_activity(row).is_pending])
        return [time for time in times if self._clock() - time < LONGEST_PENDING]


def _half_a_page_from_the_end(rows: Sequence[Row]) -> float:
    """The time of that row, or 0 if there are fewer. With a shorter page that follows, the rest is under one page."""
    times = _creation_times(rows)
    count = ACTIVITIES_PER_PAGE // 2
    return times[-count] if len(times) >= count else 0


def _creation_times(rows: Sequence[Row]) -> list[float]:
    """Oldest first."""
    times = [_created_at(row) for row in rows]
    return sorted(time.timestamp() for time in times if time)


def _created_at(row: Row) -> UtcTime | None:
    activity = read_activity(row)
    return row.time("transaction_time", UtcTime) or activity.created_at or min(times_of(activity), default=None)
