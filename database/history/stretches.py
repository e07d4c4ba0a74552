"""The return between two records, from stored summaries of the distant past and from the records at either end."""

from decimal import Decimal

from sqlalchemy import Connection, bindparam, select

from database.history import entries, records
from database.history.entries import RealizedTotal
from database.history.records import HAS_EQUITY, POINT_COLUMNS, Record
from database.history.tables import RECORDS, STRETCHES
from schemas import wire
from schemas.rules.history.returns import Point, Stretch
from schemas.rules.history.thinning import TIERS
from schemas.times import UtcTime

RECORDS_IN_A_STRETCH = 200
SUMMARIZED_AFTER = TIERS[-1].age + TIERS[-1].longest_slot
"""By then thinning has dropped all that it will."""
MOST_POINTS = 60

_BETWEEN = (
    select(*POINT_COLUMNS)
    .where(RECORDS.c.account == bindparam("key"), RECORDS.c.is_settled)
    .where(RECORDS.c.at > bindparam("after"), RECORDS.c.at <= bindparam("until"))
    .order_by(RECORDS.c.at)
)
_VALUED = _BETWEEN.where(HAS_EQUITY)

_OTHER = RECORDS.alias()
_LAST_BY = [
    select(_OTHER.c.at)
    .where(_OTHER.c.account == bindparam("key"), _OTHER.c.is_settled, _OTHER.c.equity.is_not(None))
    .where(_OTHER.c.at <= bindparam(f"time_{place}"))
    .order_by(_OTHER.c.at.desc())
    .limit(1)
    .scalar_subquery()
    for place in range(1, MOST_POINTS - 1)
]
_SAMPLED = select(*POINT_COLUMNS).where(RECORDS.c.account == bindparam("key"), RECORDS.c.at.in_(_LAST_BY))


def between(connection: Connection, account: int, first: Record, until: UtcTime) -> Stretch:
    """From a record that has an equity, through those up to a time."""
    assert first.equity is not None
    stretch = Stretch(last_at=first.at, last_equity=first.equity)
    query = select(STRETCHES.c.first_at, STRETCHES.c.body).where(
        STRETCHES.c.account == account, STRETCHES.c.first_at >= first.at, STRETCHES.c.last_at <= until
    )
    stored = connection.execute(query.order_by(STRETCHES.c.first_at)).all()
    if stored:
        _follow(connection, account, stretch, stored[0].first_at)
    for row in stored:
        stretch.join(wire.decode(row.body, Stretch))
    _follow(connection, account, stretch, until)
    return stretch


def realized_between(connection: Connection, account: int, after: UtcTime | None, until: UtcTime) -> RealizedTotal:
    """Of the fills that the records after one time and up to another show."""
    query = select(*STRETCHES.c["first_at", "last_at", "realized", "unknown"]).order_by(STRETCHES.c.first_at)
    query = query.where(STRETCHES.c.account == account, STRETCHES.c.last_at <= until)
    stored = connection.execute(query if after is None else query.where(STRETCHES.c.first_at >= after)).all()
    if not stored:
        return entries.realized_total(connection, account, entries.shown(after, until))
    before = entries.realized_total(connection, account, entries.shown(after, stored[0].first_at))
    since = entries.realized_total(connection, account, entries.shown(stored[-1].last_at, until))
    within = RealizedTotal(sum((row.realized for row in stored), Decimal(0)), sum(row.unknown for row in stored))
    return before.plus(within).plus(since)


def points_between(connection: Connection, account: int, first: UtcTime, last: UtcTime) -> list[Point]:
    """Up to two fewer than `MOST_POINTS` of the records strictly between two times, evenly spread if there are more."""
    bounds = {"key": account, "after": first, "until": last}
    points = [Point(*row) for row in connection.execute(_VALUED.limit(MOST_POINTS), bounds)]
    if len([point for point in points if point.at < last]) > len(_LAST_BY):
        step = (last - first) / (MOST_POINTS - 1)
        times = {f"time_{place}": first + step * place for place in range(1, MOST_POINTS - 1)}
        points = sorted(Point(*row) for row in connection.execute(_SAMPLED, {"key": account, **times}))
    return [point for point in points if first < point.at < last]


def summarize(connection: Connection, account: int, now: UtcTime) -> None:
    """Store a stretch for each whole run of old records that has none."""
    query = select(STRETCHES.c.body).where(STRETCHES.c.account == account).order_by(STRETCHES.c.first_at.desc())
    latest = connection.execute(query.limit(1)).scalar()
    if latest is None:
        oldest = records.oldest(connection, account, HAS_EQUITY)
        if oldest is None or oldest.equity is None:
            return
        stretch = Stretch(last_at=oldest.at, last_equity=oldest.equity)
    else:
        stretch = wire.decode(latest, Stretch)
    while True:
        first_at = stretch.last_at
        bounds = {"key": account, "after": first_at, "until": now - SUMMARIZED_AFTER}
        last = connection.execute(_VALUED.offset(RECORDS_IN_A_STRETCH - 1).limit(1), bounds).first()
        if last is None:
            return
        stretch = Stretch(last_at=first_at, last_equity=stretch.last_equity)
        _follow(connection, account, stretch, last.at)
        realized, unknown = entries.realized_total(connection, account, entries.shown(first_at, last.at))
        row = {"account": account, "first_at": first_at, "last_at": last.at, "realized": realized, "unknown": unknown}
        connection.execute(STRETCHES.insert(), {**row, "body": wire.encode(stretch)})


def forget_after(connection: Connection, account: int, moment: UtcTime | None) -> None:
    """The records after that moment have changed. None means all."""
    later = [] if moment is None else [STRETCHES.c.last_at > moment]
    connection.execute(STRETCHES.delete().where(STRETCHES.c.account == account, *later))


def all_points(connection: Connection, account: int, after: UtcTime, until: UtcTime) -> list[Point]:
    """Every record after one time and up to another."""
    return [Point(*row) for row in connection.execute(_BETWEEN, {"key": account, "after": after, "until": until})]


def _follow(connection: Connection, account: int, stretch: Stretch, until: UtcTime) -> None:
    points = all_points(connection, account, stretch.last_at, until)
    movements = entries.movements_shown(connection, account, stretch.last_at, until)
    stretch.follow(points, [each for each in movements if each.movement.transferred != 0])
