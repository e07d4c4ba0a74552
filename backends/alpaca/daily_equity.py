"""An Alpaca account's equity at each past close, from its portfolio history."""

import contextlib
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from backends.alpaca.activities import (
    ACTIVITIES_PATH,
    ACTIVITIES_PER_PAGE,
    LISTED_TRANSFERS,
    query_time,
    read_activity,
)
from backends.alpaca.client import AlpacaClient
from backends.alpaca.entries import times_of
from backends.api_client import Query
from backends.brokerage import calendar
from backends.brokerage.rows import Row
from runtime.tasks import together
from schemas.activity import Valuation, ValuationPage
from schemas.times import NewYorkTime, UtcTime

HISTORY_PATH = "/v2/account/portfolio/history"
BEFORE_ANY_ACCOUNT = UtcTime.parse("2015-01-01T00:00:00Z")
BOOKED_WITHIN = timedelta(days=5)
"""How long after a transfer is made its booking day may begin."""
_DAY = timedelta(days=1)


class _Transfer(NamedTuple):
    """The two times of a transfer: when it was made, and when its booking day began. Either may be the earlier.

    Alpaca does not say which of them its daily equity follows, so a close between them may hold the transfer or not.
    """

    earlier: UtcTime
    later: UtcTime


async def daily_equity(client: AlpacaClient, after: UtcTime | None, before: UtcTime, now: float) -> ValuationPage:
    """`ActivityBackend.valuations`. It takes at most three requests."""
    account = await client.get_object("/v2/account")
    opened_at = account.time("created_at", UtcTime) or BEFORE_ANY_ACCOUNT
    after = max(after or opened_at, opened_at)
    before = min(before, UtcTime.at(now))
    if after >= before:
        return ValuationPage()
    # A day's point is stamped some hours after its close, so the query is a day wider than what is wanted.
    query = {
        "timeframe": "1D",
        "start": query_time(after - _DAY),
        "end": query_time(min(before + _DAY, UtcTime.at(now))),
    }
    history, (transfers, known_until) = await together(
        client.get_object(HISTORY_PATH, query), _transfers(client, after - BOOKED_WITHIN)
    )

    last_day = _last_final_day(account, now)
    valuations = []
    for day, equity in sorted(dict(_points(client, history)).items()):
        close = UtcTime.of(calendar.closes_at(day))
        is_doubtful = any(transfer.earlier <= close < transfer.later for transfer in transfers)
        if after < close < before and day <= last_day and not is_doubtful:
            valuations.append(Valuation(at=close, equity=equity))
    checked = [valuation for valuation in valuations if known_until is None or valuation.at < known_until]
    return ValuationPage(valuations=checked, more=0 < len(checked) < len(valuations))


def _last_final_day(account: Row, now: float) -> date:
    """A day's point appears in the evening, but repeats the day before until Alpaca has closed its books."""
    return account.day("balance_asof") or calendar.previous_trading_day(calendar.trading_day_began(now).date())


def _points(client: AlpacaClient, history: Row) -> Iterator[tuple[date, Decimal]]:
    """Each session's equity. A 0 is left out: it is what Alpaca writes for the days before an account was funded.

    Alpaca's specification says that a stamp begins its window, but its examples stamp a session at 20:00 in New York,
    which is the next day in UTC. In New York both are the session's own day.
    """
    stamps = history.fields.get("timestamp")
    equities = history.fields.get("equity")
    if not (isinstance(stamps, list) and isinstance(equities, list) and len(stamps) == len(equities)):
        raise client.trading.bad_reply(f"GET {HISTORY_PATH}", "`timestamp` and `equity` are not lists of one length")
    if history.text("timeframe") != "1D":
        raise client.trading.bad_reply(f"GET {HISTORY_PATH}", "its `timeframe` is not 1D")
    for stamp, value in zip(stamps, equities, strict=True):
        point = Row({"stamp": stamp, "equity": value})
        day = _day_of_stamp(point.count("stamp"))
        equity = point.number("equity")
        if day and equity and calendar.is_trading_day(day):
            yield day, equity


def _day_of_stamp(seconds: int | None) -> date | None:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        return NewYorkTime.at(seconds).date() if seconds else None
    return None


async def _transfers(client: AlpacaClient, after: datetime) -> tuple[list[_Transfer], datetime | None]:
    """One page of those made after that time. If more follow, also the time up to which these are all that matter."""
    query: Query = {
        "activity_types": ",".join(LISTED_TRANSFERS),
        "after": query_time(after),
        "direction": "asc",
        "page_size": ACTIVITIES_PER_PAGE,
    }
    rows = await client.get_list(ACTIVITIES_PATH, query)
    transfers = []
    reached = after
    for activity in (read_activity(Row(fields)) for fields in rows):
        times = times_of(activity)
        if not times:
            continue
        reached = min(times)
        if activity.is_booked:
            transfers.append(_Transfer(min(times), max(times)))
    if len(rows) < ACTIVITIES_PER_PAGE:
        return transfers, None
    return transfers, reached - BOOKED_WITHIN
