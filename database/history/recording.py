"""Adding a snapshot to its account's history. It may come twice, or after a later one, and no harm is done."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from database import accounts
from database.history import entries, progress, records, stretches
from database.history.progress import Progress
from database.history.records import Record
from database.history.settling import settle
from database.history.tables import RECORDS
from schemas.account_ref import AccountRef
from schemas.rules.history import thinning
from schemas.rules.history.thinning import Outline, Tier
from schemas.snapshot import RECENT_TRADES, Snapshot
from schemas.times import NewYorkTime, UtcTime

UNCHANGED_FOR = timedelta(minutes=1)
"""For this long after a record, a snapshot with the same figures adds nothing."""
THIN_EVERY = timedelta(minutes=15)
PAUSE = timedelta(minutes=15)
"""After this long without a record, the backend is asked what happened meanwhile."""
LEDGER_PAUSE = timedelta(minutes=2)
"""The same for a backend that keeps a whole ledger, which can value any moment."""
OWN_CLOCK_OFFSET = timedelta(milliseconds=500)
"""A sandbox's clock has whole seconds. Its valuations take the first half of each, and its snapshots the second."""

_MICROSECOND = timedelta(microseconds=1)


class NewSnapshot(NamedTuple):
    """A snapshot, and what the history needs to know of it."""

    account: AccountRef
    books: str
    """See `Progress`."""
    written_at: UtcTime
    snapshot: Snapshot


def time_by_own_clock(snapshot: Snapshot, last: Record | None) -> UtcTime:
    at = UtcTime.of(snapshot.account.as_of) + OWN_CLOCK_OFFSET
    return at if last is None else max(at, last.at + _MICROSECOND)


def add_snapshot(connection: Connection, new: NewSnapshot, *, own_clock: bool) -> Progress:
    """It locks the account. Returns the progress, which says whether the backend is to be asked about its past."""
    snapshot = new.snapshot
    built_at = snapshot.freshness.built_at
    account = accounts.lock(connection, new.account)
    state = progress.load(connection, account)
    is_late = state is not None and state.recorded_through is not None and built_at <= state.recorded_through
    if state is None or (state.books != new.books and not is_late):
        rewritten_at = None if state is None else built_at
        state = progress.begin_anew(connection, account, new.books, own_clock=own_clock)
        state.rewritten_at = rewritten_at
    if state.books != new.books:
        return state  # it is from before the account was reset
    if is_late:
        same_build = records.last_built_by(connection, account, built_at)
        if own_clock or (same_build and same_build.built_at == built_at):
            return state
    else:
        state.recorded_through = built_at

    last = records.newest(connection, account)
    record = Record.of(snapshot, time_by_own_clock(snapshot, last) if own_clock else new.written_at)
    if last is None or record.newest_trade_id != last.newest_trade_id:
        _add_trades(connection, state, snapshot)
    # An unverified snapshot may show shares beside the cash that paid for them, so only its trades are kept.
    if snapshot.freshness.verified:
        _add_record(connection, state, record, snapshot, last)
    progress.save(connection, state)
    return state


def _add_trades(connection: Connection, state: Progress, snapshot: Snapshot) -> None:
    fills = entries.unknown_trades(connection, state.account, snapshot.recent_trades)
    entries.add_fills(connection, state, fills)
    if len(fills) >= RECENT_TRADES:  # there may have been more
        state.fetches_wanted += 1


def _add_record(
    connection: Connection, state: Progress, record: Record, snapshot: Snapshot, last: Record | None
) -> None:
    if last is not None and last.at < record.at and last.holdings == record.holdings:
        is_same = (record.equity, record.orders) == (last.equity, last.orders)
        if state.own_clock or not is_same or record.at - last.at >= UNCHANGED_FOR:
            records.add(connection, state.account, [(record._replace(is_settled=True), snapshot)])
    else:
        records.add(connection, state.account, [(record, snapshot)])
        outcome = settle(connection, state, record.at)
        if outcome.is_open:
            state.retries = 0
        if not outcome.is_exact or state.books:  # a ledger knows each fill's profit to the cent
            state.fetches_wanted += 1

    has_paused = last is not None and _is_a_pause(state, last.at, record.at)
    if has_paused or (state.retry_at is not None and state.retry_at <= record.at):
        state.fetches_wanted += 1
        state.retry_at = None
    if state.valued_through is not None and not state.fetches_wanted:
        state.valued_through = max(state.valued_through, record.at)  # or what thinning drops would look like a gap
    _tidy(connection, state, record.at)


def _is_a_pause(state: Progress, earlier: UtcTime, later: UtcTime) -> bool:
    if state.own_clock:  # nothing happens between a sandbox's lines, but each day still needs its end
        return NewYorkTime.of(earlier).date() != NewYorkTime.of(later).date()
    return later - earlier > (LEDGER_PAUSE if state.books else PAUSE)


def _tidy(connection: Connection, state: Progress, now: UtcTime) -> None:
    """Now and then, thin the records that have aged, and summarize the oldest."""
    if state.thinned_at is None:
        state.thinned_at = now
    if now - state.thinned_at < THIN_EVERY or state.unsettled_from is not None:
        return
    # A sandbox's clock may leap a year while a test still holds an earlier answer's `built_at`.
    if not state.own_clock:
        for tier in thinning.TIERS:
            _thin(connection, state.account, tier, state.thinned_at, now)
    stretches.summarize(connection, state.account, now)
    state.thinned_at = now


def _thin(connection: Connection, account: int, tier: Tier, last_time: UtcTime, now: UtcTime) -> None:
    """The records that have reached the tier's age since the last time, and the slots that those began in."""
    start = last_time - tier.age - 2 * tier.longest_slot
    end = now - tier.age
    with_movements = {each.shown_at for each in entries.movements_shown(connection, account, start, end)}
    outlines = [
        Outline(each.at, each.holdings, each.orders, each.is_unexplained or each.at in with_movements)
        for each in records.all_where(connection, account, RECORDS.c.at.between(start, end))
    ]
    records.delete(connection, account, list(thinning.dropped(outlines, tier)))
