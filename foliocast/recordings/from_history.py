"""The lines that the stream lacks and the history has: prices, movements of cash, and trades that nobody announced."""

import itertools
import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from msgspec.structs import asdict

from database.history.records import Record
from database.history.timeline import Timeline
from foliocast.recordings.contents import CashMove, PriceChange
from foliocast.recordings.lines import CASH_MOVED, PRICE_CHANGED, Line
from foliocast.recordings.rewind import SOURCE
from paper_backend.repository.cash_movements import MOVEMENT_KINDS
from portfolio.history.market_hours import previous_close
from schemas.events import Event, EventData, trade_event
from schemas.instruments import Instrument, key_of, signed
from schemas.names import account_key
from schemas.rules.history.books import Books
from schemas.rules.holdings import cents
from schemas.snapshot import Snapshot, Trade
from schemas.times import UtcTime

log = logging.getLogger(__name__)

MOST_MOMENTS = 1000
MOST_PRICES = 20_000
"""For one account. Past either limit, prices are taken from fewer records, evenly spread."""


def with_history(timeline: Timeline, events: list[Line], since: UtcTime | None) -> list[Line]:
    """The events, and the history's lines among them. Without `since`, those reach back at least to the last close."""
    events = _without_corrected_fills(timeline, events)
    start = since or previous_close(timeline)
    if since is None and events:
        start = min(start, events[0].event.time)
    first = timeline.at(start, with_books=True) or timeline.first(with_books=True)
    records = _explained_by_trades(timeline, timeline.with_books(first))
    if records[0] != first:
        start = timeline.time_of(records[0])
        note = "The history of %r is used only from %s, when a quantity changed without a trade."
        log.warning(note, timeline.snapshot.account.account_id, start.isoformat(timespec="seconds"))
    added = [
        *_unannounced_trades(timeline, records[0], events),
        *_unannounced_cash(timeline, records[0], events),
    ]
    added = [line for line in added if line.event.time >= start]
    added += _prices(timeline, records, start)
    return list(_merged(events, sorted(added, key=lambda line: line.event.time)))


def _without_corrected_fills(timeline: Timeline, events: list[Line]) -> list[Line]:
    """The stream keeps a fill that a ledger has since replaced. The history has the one that took its place."""
    state = timeline.progress
    if not events or state is None or not state.books or state.fetches_wanted:
        return events
    fills = timeline.fills_executed(min(line.event.time for line in events).replace(microsecond=0), None)
    booked = {each.fill.trade.trade_id: _terms(each.fill.trade) for each in fills.newest(fills.count())}
    return [
        line
        for line in events
        if line.event.type != "trade.executed" or booked.get(line.event.data.trade_id or "") == _terms(line.event.data)
    ]


def _merged(events: Sequence[Line], added: Sequence[Line]) -> Iterator[Line]:
    """The events keep their order, even where a clock was set back. At equal times they come first."""
    place = 0
    for line in events:
        while place < len(added) and added[place].event.time < line.event.time:
            yield added[place]
            place += 1
        yield line
    yield from added[place:]


def _explained_by_trades(timeline: Timeline, records: list[Record]) -> list[Record]:
    """Those since the last split or transfer. A replay applies neither, so older prices would be of other shares."""
    for place in reversed(range(1, len(records))):
        earlier = records[place - 1]
        later = records[place]
        if earlier.holdings == later.holdings:
            continue
        expected = _quantities(timeline.snapshot_of(earlier))
        for trade in _trades(timeline, earlier, later):
            expected[key_of(trade)] = expected.get(key_of(trade), Decimal(0)) + signed(trade.side, trade.quantity)
        still_held = {key: quantity for key, quantity in expected.items() if quantity}
        if still_held != _quantities(timeline.snapshot_of(later)):
            return records[place:]
    return records


def _quantities(snapshot: Snapshot) -> dict[Instrument, Decimal]:
    return {key: held.quantity for key, held in Books.of(snapshot).held.items() if held.quantity}


def _trades(timeline: Timeline, first: Record, last: Record) -> list[Trade]:
    """Oldest first."""
    fills = timeline.fills_shown(first, last)
    return [each.fill.trade for each in reversed(fills.newest(fills.count()))]


def _unannounced_trades(timeline: Timeline, first: Record, events: Iterable[Line]) -> Iterator[Line]:
    """A broker's stream may give a fill another id than its history does, so equal terms count as the same trade."""
    executed = [line.event.data for line in events if line.event.type == "trade.executed"]
    trades = _trades(timeline, first, timeline.present)
    announced_ids = {data.trade_id for data in executed}
    known_ids = {trade.trade_id for trade in trades}
    under_other_ids = Counter(_terms(data) for data in executed if data.trade_id not in known_ids)
    for trade in trades:
        fields = asdict(trade)
        time = UtcTime.of(fields.pop("executed_at"))
        data = EventData(**fields)
        if trade.trade_id in announced_ids:
            continue
        if under_other_ids[_terms(data)]:
            under_other_ids[_terms(data)] -= 1
            continue
        yield Line(trade_event("executed", timeline.snapshot.account.account_id, data, source=SOURCE, time=time))


def _terms(data: EventData | Trade) -> tuple[object, ...]:
    instrument = Instrument(data.symbol or "", data.option_type, data.strike, data.expiration)
    return instrument.key, data.side, data.quantity, data.price


def _unannounced_cash(timeline: Timeline, first: Record, events: Iterable[Line]) -> Iterator[Line]:
    announced = Counter(line.content for line in events if isinstance(line.content, CashMove))
    for number, movement in enumerate(timeline.span(first, timeline.present).movements(), 1):
        amount = cents(movement.cash)
        kind = next((kind for kind in MOVEMENT_KINDS if kind == movement.kind), None)
        if kind is None or not amount:
            continue
        if kind in ("deposit", "withdrawal"):  # one that bounced keeps its kind at a broker, with the other sign
            kind = "deposit" if amount > 0 else "withdrawal"
        elif kind == "fee" and amount > 0:
            kind = "interest"  # a recording's fee cannot be a refund, and interest counts as profit too
        move = CashMove(kind=kind, amount=amount)
        if announced[move]:
            announced[move] -= 1
        else:
            yield _line(timeline, f"cash-{number}", CASH_MOVED, min(movement.moved_at, timeline.now), move)


def _prices(timeline: Timeline, records: list[Record], start: UtcTime) -> Iterator[Line]:
    """One line for each price that has changed. An option's has no `iv`, by which a replay would move it further."""
    prices_a_moment = max(1, len(timeline.snapshot.positions))
    moments = max(2, min(MOST_MOMENTS, MOST_PRICES // prices_a_moment))
    *earlier, last = records
    every = math.ceil(len(records) / moments)
    chosen = [*earlier[::every], last]
    numbers = itertools.count(1)
    last_prices: dict[Instrument, Decimal] = {}
    for record in chosen:
        for instrument, price in _prices_in(timeline.snapshot_of(record)).items():
            if last_prices.get(instrument.key) != price:
                last_prices[instrument.key] = price
                change = PriceChange(price=price, **instrument.fields())
                time = max(start, timeline.time_of(record))
                yield _line(timeline, f"price-{next(numbers)}", PRICE_CHANGED, time, change)


def _prices_in(snapshot: Snapshot) -> dict[Instrument, Decimal]:
    """Underlyings first, since an option's greeks are worked out from theirs."""
    prices = {Instrument(option.symbol): option.underlying_price for option in snapshot.option_positions}
    prices.update((Instrument.of(position), position.current_price) for position in snapshot.positions)
    return {instrument: price for instrument, price in prices.items() if price is not None and price >= 0}


def _line(timeline: Timeline, event_id: str, kind: str, time: UtcTime, content: PriceChange | CashMove) -> Line:
    account_id = timeline.snapshot.account.account_id
    source = f"{SOURCE}/{account_key(account_id)}"
    return Line(Event(id=f"history-{event_id}", source=source, type=kind, subject=account_id, time=time), content)
