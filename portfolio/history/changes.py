"""`portfolio_changes`."""

from database import accounts, alerts
from database.history.records import Record
from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.market_hours import previous_close
from portfolio.history.requests import TRADES_IN_A_PAGE
from portfolio.history.trades import past_trades
from schemas.account_ref import AccountRef
from schemas.alerts import Alert
from schemas.history import Changes
from schemas.rules.assembly import total
from schemas.rules.history import differences, times
from schemas.rules.history.times import When
from schemas.snapshot import Notice, Snapshot
from schemas.times import UtcTime

MOST_ROWS = 100
"""Of each of the lists of positions and orders."""
MOST_FILLS = 2000
"""The newest that are searched for the fills of orders that are gone."""
REWRITTEN = notices.gap(
    "The account has been reset or restored since then, or a fill was corrected. These changes are not counted from "
    "what you saw, so read portfolio_status."
)


def changes(timeline: Timeline, account: AccountRef, since: When | None) -> Changes:
    first, warnings = _start(timeline, since)
    present = timeline.present
    before = timeline.snapshot_of(first)
    after = timeline.snapshot

    unexplained = timeline.span(first, present).unexplained()
    deposits = total(movement.transferred for movement in timeline.span(first, present).movements())
    warnings += notices.of_unexplained(unexplained)
    if deposits is None:
        warnings.append(notices.unknown_transfer())

    fills = timeline.fills_shown(first, present)
    trades = past_trades(timeline, fills.newest(TRADES_IN_A_PAGE))
    omitted_trades = fills.count() - len(trades) if len(trades) == TRADES_IN_A_PAGE else 0
    if omitted_trades:
        warnings.append(Notice("omitted", f"{omitted_trades:,} older trades are left out. list_trades has them all."))

    last_seen = timeline.last_snapshot_by(first)
    were_pending = last_seen.pending_trades if last_seen else []
    executed = timeline.executed([order.trade_id for order in were_pending])
    if last_seen:
        executed |= _filled_since(timeline, last_seen)
    added, ended = differences.orders(were_pending, after.pending_trades, executed)
    if (added or ended) and first.built_at is None and not notices.begins_with_the_account(timeline, first):
        warnings.append(notices.gap("No worker saw which orders were open then, so some may have changed earlier."))
    positions = differences.quantities(before, after)
    if max(len(positions), len(added), len(ended)) > MOST_ROWS:
        counts = f"{len(positions):,} positions changed, {len(added):,} orders were added and {len(ended):,} ended"
        warnings.append(Notice("omitted", f"{counts}. Each list has at most {MOST_ROWS}."))

    equity_change = None
    if first.equity is not None and present.equity is not None:
        equity_change = present.equity - first.equity
    elif present.equity is not None:
        warnings.append(notices.gap("Some position had no price then, so the change in equity is not known."))
    return Changes(
        from_=timeline.time_of(first),
        to=timeline.now,
        equity_change=equity_change,
        cash_change=after.account.balance - before.account.balance,
        net_deposits=None if unexplained else deposits,
        trades=trades,
        positions=positions[:MOST_ROWS],
        movers=differences.movers(before, after),
        orders_added=added[:MOST_ROWS],
        orders_ended=ended[:MOST_ROWS],
        alerts=_fired_since(timeline, account, first),
        warnings=[*warnings, *notices.of_the_present(timeline)],
        omitted_trades=omitted_trades,
    )


def _filled_since(timeline: Timeline, earlier: Snapshot) -> set[str]:
    """The ids of a broker's orders that were pending then, and have filled."""
    still_pending = {order.trade_id for order in timeline.snapshot.pending_trades}
    gone = [order for order in earlier.pending_trades if order.order_id and order.trade_id not in still_pending]
    if not gone:
        return set()
    fills = timeline.fills_executed(UtcTime.of(earlier.account.as_of), None, {order.symbol for order in gone})
    return differences.filled_orders(gone, [each.fill.trade for each in fills.newest(MOST_FILLS)])


def _start(timeline: Timeline, since: When | None) -> tuple[Record, list[Notice]]:
    moment = previous_close(timeline) if since is None else times.as_start(since, timeline.now)
    notices.refuse_the_future(timeline, "since", moment)
    found = timeline.at(moment, with_books=True)
    first = found or timeline.first(with_books=True)
    warnings = notices.of_the_recording(timeline)
    rewritten_at = timeline.progress.rewritten_at if timeline.progress else None
    is_real_time = not timeline.own_clock or timeline.is_a_build_time(moment)
    if rewritten_at is not None and is_real_time and moment < rewritten_at:
        warnings.append(REWRITTEN)
    if not warnings:
        warnings += notices.of_the_record(timeline, moment, first)
    return first, warnings


def _fired_since(timeline: Timeline, account: AccountRef, first: Record) -> list[Alert]:
    number = accounts.find(timeline.connection, account)
    if number is None:
        return []
    if timeline.own_clock and first.built_at is None:
        seen = timeline.last_snapshot_by(first)
        after = seen.freshness.built_at if seen else times.EARLIEST
    else:
        after = first.built_at or first.at
    return alerts.fired_between(timeline.connection, number, after, timeline.snapshot.freshness.built_at)
