"""Storing what a backend tells of an account's past, a page at a time.

One worker claims a fetch, stores its pages, and finishes it. Only then are the pages settled, all at once. If the
worker dies, another goes on from the last page.
"""

import itertools
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection, select

from database import accounts
from database.history import entries, progress, records, stretches
from database.history.progress import Progress
from database.history.records import IS_SNAPSHOT, Record
from database.history.settling import settle
from database.history.tables import FILLS, IS_OPEN, MOVEMENTS, RECORDS
from schemas.account_ref import AccountRef
from schemas.activity import ActivityPage, Valuation
from schemas.rules.history.books import holdings_digest
from schemas.rules.history.reconciling import LONGEST_ENTRY_LAG, SAME_MOMENT
from schemas.rules.history.valuations import as_snapshot
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

RETRY_AFTER = [timedelta(seconds=seconds) for seconds in (5, 15, 60, 600, 3600, 6 * 3600, 86_400)]
"""A broker may list a deposit long after its cash has come, so what stays unexplained is asked about again."""


class ClaimLost(Exception):
    """Another worker has taken over the fetch, or the account's history has begun anew."""


class FetchClaim(NamedTuple):
    """One worker's right to fetch an account's past."""

    account: AccountRef
    until: UtcTime
    """It must be renewed by then. It also tells this claim from any other."""
    fetches_wanted: int
    cursor: str | None


class Gap(NamedTuple):
    """The time between two records, or before the first."""

    after: UtcTime | None
    before: UtcTime


def claim(connection: Connection, account: AccountRef, now: UtcTime, until: UtcTime) -> FetchClaim | None:
    state = progress.load(connection, accounts.lock(connection, account))
    if state is None or not state.fetches_wanted or (state.claimed_until and state.claimed_until > now):
        return None
    state.claimed_until = until
    progress.save(connection, state)
    return FetchClaim(account, until, state.fetches_wanted, state.cursor)


def renew(connection: Connection, held: FetchClaim, until: UtcTime) -> FetchClaim:
    state = _claimed(connection, held)
    state.claimed_until = until
    progress.save(connection, state)
    return held._replace(until=until)


def add_activity(connection: Connection, held: FetchClaim, page: ActivityPage) -> None:
    state = _claimed(connection, held)
    if page.starts_over:
        _keep_only_the_newest_record(connection, state)
    _touch(state, entries.add_fills(connection, state, page.fills))
    _touch(state, entries.add_movements(connection, state, page.movements))
    state.cursor = page.cursor
    state.opened_at = state.opened_at or page.opened_at
    progress.save(connection, state)


def gaps(connection: Connection, held: FetchClaim, shortest: float) -> tuple[list[Gap], UtcTime | None]:
    """The gaps that the backend has not been asked about, and the time of the last record that was looked at."""
    state = _claimed(connection, held)
    query = select(RECORDS.c.at).where(RECORDS.c.account == state.account).order_by(RECORDS.c.at)
    if state.valued_through is None:
        first = connection.execute(query.where(IS_SNAPSHOT).limit(1)).scalar()
        if first is None:
            return [], None
        found = [Gap(None, first)]
        times = [*connection.execute(query.where(RECORDS.c.at >= first)).scalars()]
    else:
        found = []
        since = connection.execute(query.where(RECORDS.c.at > state.valued_through)).scalars()
        times = [state.valued_through, *since]
    for earlier, later in itertools.pairwise(times):
        # A sandbox's valuations of the later record's own second may be of lines that came after it.
        before = later.replace(microsecond=0) if state.own_clock else later
        if (before - earlier).total_seconds() > shortest:
            found.append(Gap(earlier, before))
    return found, times[-1]


def add_valuations(connection: Connection, held: FetchClaim, gap: Gap, valuations: Sequence[Valuation]) -> None:
    state = _claimed(connection, held)
    following = records.oldest(connection, state.account, RECORDS.c.at >= gap.before, IS_SNAPSHOT)
    if following is None:
        return
    template = records.snapshot_of(connection, state.account, following)
    rows = [
        _row(valuation, template)
        for valuation in valuations
        if (gap.after is None or gap.after < valuation.at) and valuation.at < gap.before
    ]
    if state.own_clock:
        rows = _without_later_lines(rows, following)
    if not rows:
        return
    records.add(connection, state.account, rows)
    _touch(state, rows[0][0].at)
    state.valued_through = rows[-1][0].at
    progress.save(connection, state)


def finish(connection: Connection, held: FetchClaim, valued_through: UtcTime | None) -> None:
    """Settle all that the pages have touched, and give up the claim."""
    state = _claimed(connection, held)
    _settle_pages(connection, state)
    state.valued_through = valued_through or state.valued_through
    state.fetches_wanted -= held.fetches_wanted
    state.claimed_until = None
    state.failures = 0
    progress.save(connection, state)


def give_up(connection: Connection, held: FetchClaim, until: UtcTime) -> None:
    """The backend has failed, so no worker is to ask it again before that time. What it gave is used meanwhile."""
    state = _claimed(connection, held)
    _settle_pages(connection, state)
    state.failures += 1
    state.claimed_until = until
    progress.save(connection, state)


def _claimed(connection: Connection, held: FetchClaim) -> Progress:
    state = progress.load(connection, accounts.lock(connection, held.account))
    if state is None or state.claimed_until != held.until:
        raise ClaimLost
    return state


def _touch(state: Progress, moment: UtcTime | None) -> None:
    if moment is not None:
        state.unsettled_from = min(moment, state.unsettled_from or moment)


def _settle_pages(connection: Connection, state: Progress) -> None:
    last = records.newest(connection, state.account)
    if last is None:
        state.unsettled_from = None
        return
    now = last.at
    earliest = min(now, state.unsettled_from or now)
    unexplained = records.oldest(connection, state.account, RECORDS.c.at >= earliest - LONGEST_ENTRY_LAG, IS_OPEN)
    if unexplained is not None:
        _touch(state, unexplained.at - LONGEST_ENTRY_LAG)  # an earlier record may have taken the entry that explains it
    if state.unsettled_from is None:
        return
    start = state.unsettled_from - SAME_MOMENT
    state.unsettled_from = None
    outcome = settle(connection, state, start)
    if now - start > stretches.SUMMARIZED_AFTER:
        stretches.summarize(connection, state.account, now)
    if outcome.is_open and state.retries < len(RETRY_AFTER):
        state.retry_at = now + RETRY_AFTER[state.retries]
        state.retries += 1


def _keep_only_the_newest_record(connection: Connection, state: Progress) -> None:
    last = records.newest(connection, state.account)
    older = [] if last is None else [RECORDS.c.at < last.at]
    connection.execute(RECORDS.delete().where(RECORDS.c.account == state.account, *older))
    for table in FILLS, MOVEMENTS:
        connection.execute(table.delete().where(table.c.account == state.account))
    stretches.forget_after(connection, state.account, None)
    state.rewritten_at = last.built_at if last else None
    state.opened_at = None
    state.valued_through = None
    _touch(state, last.at if last else None)


def _row(valuation: Valuation, template: Snapshot) -> tuple[Record, Snapshot | None]:
    snapshot = as_snapshot(valuation, template)
    if snapshot is None:
        return Record(valuation.at, None, valuation.equity), None
    holdings = holdings_digest(snapshot, valuation.newest_trade_id)
    return Record(valuation.at, None, valuation.equity, holdings, None, valuation.newest_trade_id), snapshot


def _without_later_lines(
    rows: list[tuple[Record, Snapshot | None]], snapshot: Record
) -> list[tuple[Record, Snapshot | None]]:
    """While a sandbox's clock stands, the valuations of a snapshot's second may be of lines that came after it."""
    second = snapshot.at.replace(microsecond=0)
    earlier = [row for row in rows if row[0].at < second]
    for place in range(len(earlier), len(rows)):
        if rows[place][0].holdings == snapshot.holdings:
            return rows[: place + 1]
    return earlier or rows[:1]
