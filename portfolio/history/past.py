"""The account as it was at one time."""

from datetime import timedelta

from msgspec.structs import replace

from database.history.records import Record
from database.history.timeline import Timeline
from portfolio.history import notices
from schemas.rules.history import times
from schemas.rules.history.times import When
from schemas.snapshot import RECENT_TRADES, Notice, Snapshot
from schemas.times import NewYorkTime, UtcTime

NOT_SEEN = Notice("worked_out", "No worker saw this moment. It is from the backend's books, and lacks pending trades.")


def snapshot_at(timeline: Timeline, when: When) -> Snapshot:
    """Its `account.as_of` is the time of the record that was used, and its warnings say how far off that is."""
    notices.refuse_the_future(timeline, "at", times.as_start(when, timeline.now))
    moment = times.as_end(when, timeline.now)
    record = timeline.at(moment, with_books=True)
    if record is None:
        raise notices.no_records_by(timeline, moment, timeline.first(with_books=True))
    snapshot = timeline.snapshot_of(record)
    warnings = [*snapshot.summary.warnings, *_warnings(timeline, moment, record)]
    return replace(
        snapshot,
        account=replace(snapshot.account, as_of=NewYorkTime.of(timeline.time_of(record))),
        summary=replace(snapshot.summary, warnings=warnings),
        recent_trades=[each.fill.trade for each in timeline.fills_shown(None, record).newest(RECENT_TRADES)],
    )


def _warnings(timeline: Timeline, moment: UtcTime, record: Record) -> list[Notice]:
    warnings = [] if record.built_at else [NOT_SEEN]
    if record == timeline.present or record.built_at == moment:
        return warnings
    warnings += notices.of_the_recording(timeline) or notices.of_the_record(timeline, moment, record)
    missed = timeline.fills_executed(record.at + timedelta(seconds=1), moment).count()
    if missed:
        count = "1 trade was" if missed == 1 else f"{missed:,} trades were"
        warnings.append(notices.gap(f"{count} made after this record and before the time that was asked for."))
    return warnings
