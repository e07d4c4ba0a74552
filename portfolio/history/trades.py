"""`list_trades`."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from database.history.entries import StoredFill
from database.history.timeline import Timeline
from portfolio.history import notices
from portfolio.history.requests import TradesRequest
from schemas.history import PastTrade, TradesPage
from schemas.rules.history import times
from schemas.snapshot import Notice
from schemas.times import UtcTime


def trades_page(timeline: Timeline, request: TradesRequest) -> TradesPage:
    start = None if request.start is None else times.as_start(request.start, timeline.now)
    end = None if request.end is None else times.as_end(request.end, timeline.now)
    notices.refuse_backwards(start, end)
    # A snapshot can show a trade that was made while its calls ran, which is after its `built_at`.
    fills = timeline.fills_executed(start, None if end is None or end >= timeline.now else end, request.symbols)
    found = fills.newest(request.size + 1, request.offset)
    wants_all = start is None and end is None and not request.symbols
    realized = timeline.realized(None, timeline.present) if wants_all else fills.realized()
    return TradesPage(
        trades=past_trades(timeline, found[: request.size]),
        realized_pl=None if realized.unknown else realized.known,
        next_offset=request.offset + request.size if len(found) > request.size else None,
        warnings=[*notices.of_the_recording(timeline), *_missing(timeline, start, end), *notices.of_realized(realized)],
    )


def past_trades(timeline: Timeline, fills: Sequence[StoredFill]) -> list[PastTrade]:
    trades = [_past_trade(each) for each in fills]
    known_as = timeline.agents_order_ids([trade.order_id or trade.trade_id for trade in trades])
    return [replace(trade, order_id=known_as.get(trade.order_id or trade.trade_id, trade.order_id)) for trade in trades]


def _past_trade(stored: StoredFill) -> PastTrade:
    if stored.realized.reduces:
        return PastTrade(**asdict(stored.fill.trade), realized_pl=stored.realized.amount)
    return PastTrade(**asdict(stored.fill.trade))


def _missing(timeline: Timeline, start: UtcTime | None, end: UtcTime | None) -> list[Notice]:
    if timeline.snapshot.is_from_a_file:
        return [notices.gap("A positions export lists no trades, so none are known.")]
    if timeline.progress is None:
        return []
    oldest = timeline.first(with_books=True)
    warnings = []
    first = timeline.at(start, with_books=True) if start else None
    may_begin_late = start is not None and first is None and timeline.progress.opened_at is None
    if may_begin_late and not timeline.fills_executed(None, start).newest(1):
        began = notices.written(timeline.time_of(oldest))
        warnings.append(notices.gap(f"The records begin at {began}. The backend may not list every earlier trade."))
    # The first record after the end may show a trade that was made before it.
    last = timeline.following(end) if end else timeline.present
    unexplained = timeline.span(first or oldest, last).unexplained()
    if unexplained:
        by = notices.written(unexplained[0].at)
        warnings.append(notices.gap(f"By {by} the account had changed for no known reason, so trades may be missing."))
    return [*warnings, *notices.of_expiries(timeline, first or oldest, last)]
