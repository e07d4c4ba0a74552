"""The warnings that say what the records cannot support."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from database.history.entries import RealizedTotal
from database.history.records import Record
from database.history.timeline import Timeline
from portfolio.history.market_hours import last_open_moment
from schemas.errors import Failure
from schemas.rules.history.returns import Point
from schemas.snapshot import Notice
from schemas.times import NewYorkTime, UtcTime

LONGEST_UNWARNED_GAP = timedelta(hours=1)
"""A record is taken for a later moment without a warning, if the market was open for no longer than this in between."""
FUTURE_TOLERANCE = timedelta(minutes=5)
"""A caller's now is a little later than the snapshot's."""
NOT_ABOUT_VALUES = ("no_greeks", "day_pl_uncertain", "negative_buying_power", "unknown_buying_power")
"""The codes of a snapshot's warnings about figures that no answer of the history uses."""


class NoRecords(Failure):
    """The account's records begin after the time that was asked for."""


def gap(message: str) -> Notice:
    return Notice("gap", message)


def written(moment: UtcTime) -> str:
    return NewYorkTime.of(moment).isoformat(timespec="seconds")


def of_the_present(timeline: Timeline) -> list[Notice]:
    """The snapshot's own warnings, where they bear on an answer that ends with it."""
    return [warning for warning in timeline.snapshot.summary.warnings if warning.code not in NOT_ABOUT_VALUES]


def of_the_recording(timeline: Timeline) -> list[Notice]:
    if timeline.problem:
        return [gap(timeline.problem)]
    state = timeline.progress
    if state is None:
        return [gap("No worker has recorded this account yet. If that lasts, check each one's FOLIOCAST_DATABASE_URL.")]
    if state.fetches_wanted and state.failures:
        return [
            gap("The backend is failing to tell of the past, so some may be missing. The worker's log has the cause.")
        ]
    if state.fetches_wanted:
        return [gap("The past is still being fetched from the backend, so some may be missing. Ask again later.")]
    return []


def of_the_record(timeline: Timeline, asked: UtcTime, record: Record) -> list[Notice]:
    """If the record that stands for a time is far from it."""
    found = timeline.time_of(record)
    if found > asked:
        if begins_with_the_account(timeline, record):
            return []
        return [gap(f"The records begin at {written(found)}, which is later than was asked for.")]
    if not timeline.own_clock and last_open_moment(timeline, min(asked, timeline.now)) - found > LONGEST_UNWARNED_GAP:
        return [gap(f"There is no record of {written(asked)}. The last one before it, of {written(found)}, was used.")]
    return []


def begins_with_the_account(timeline: Timeline, record: Record) -> bool:
    opened_at = timeline.progress.opened_at if timeline.progress else None
    return opened_at is not None and record.at - opened_at < timedelta(seconds=1)


def of_unexplained(points: Sequence[Point]) -> list[Notice]:
    cash = [(point.at, point.unexplained_cash) for point in points if point.unexplained_cash is not None]
    holdings = [point.at for point in points if point.unexplained_holdings]
    return unexplained(cash[-1] if cash else None, holdings[-1] if holdings else None)


def unexplained(cash: tuple[UtcTime, Decimal] | None, holdings: UtcTime | None) -> list[Notice]:
    notices = []
    if cash is not None:
        message = (
            f"By {written(cash[0])} the cash had changed by {cash[1]:+,.2f} for no known reason. It may be a "
            "deposit, a withdrawal or missing trades, so profit and return are unknown for any period that includes it."
        )
        notices.append(Notice("unexplained_cash", message))
    if holdings is not None:
        message = (
            f"By {written(holdings)} a position had changed with no known trade. Trades are missing or securities were "
            "transferred, so profit and return are unknown for any period that includes it."
        )
        notices.append(gap(message))
    return notices


def estimated(by: UtcTime) -> Notice:
    return gap(
        f"Money was moved in or out before {written(by)}, and the equity at that moment is not known. "
        "So the return and the drawdown are estimates. The profit is exact."
    )


def unknown_transfer() -> Notice:
    return gap("Something was moved in or out whose value then is not known. So deposits, profit and return are not.")


def of_realized(total: RealizedTotal) -> list[Notice]:
    if not total.unknown:
        return []
    count = "1 trade" if total.unknown == 1 else f"{total.unknown:,} trades"
    return [gap(f"For {count}, what the position had cost is not known. The others realized {total.known:+,.2f}.")]


def of_expiries(timeline: Timeline, first: Record, last: Record) -> list[Notice]:
    expired = [record for record in timeline.span(first, last).open_records() if record.unlisted_expiry]
    if not expired:
        return []
    return [gap(f"By {written(expired[-1].at)} an option had expired with no trade listed, so `realized_pl` lacks it.")]


def refuse_the_future(timeline: Timeline, name: str, moment: UtcTime) -> None:
    now = timeline.snapshot.freshness.built_at if timeline.is_a_build_time(moment) else timeline.now
    if moment > now + FUTURE_TOLERANCE:
        message = (
            f"`{name}` is {written(moment)}, which is in the future. The account's time is {written(timeline.now)}."
        )
        raise Failure("invalid_request", message)


def refuse_backwards(start: UtcTime | None, end: UtcTime | None) -> None:
    if start is not None and end is not None and start > end:
        raise Failure("invalid_request", f"`start` is {written(start)}, which is after `end`, {written(end)}.")


def no_records_by(timeline: Timeline, moment: UtcTime, first: Record) -> Failure:
    if begins_with_the_account(timeline, first):
        cause = f"The account was opened at {written(timeline.time_of(first))}."
    else:
        cause = f"The records begin at {written(timeline.time_of(first))}."
    more = "".join(f" {notice.message}" for notice in of_the_recording(timeline))
    return NoRecords("rejected", f"There is no record of {written(moment)}. {cause}{more}")
