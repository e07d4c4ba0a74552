"""Makes one account's recording: its events, after an opening line that is worked back from its snapshot."""

import logging
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from foliocast.recordings.lines import OPENED, InvalidLine, Line, Opening, OpeningPosition, parse, ticket_from_event
from paper_backend.accounts import RESET_REASON
from paper_backend.splits.adjustment import SPLIT_REASON
from schemas.errors import CommandFailed, printable
from schemas.events import Event, EventMark
from schemas.instruments import Instrument
from schemas.names import account_key
from schemas.rules.holdings import Holding, Ticket, cents, merged, worth
from schemas.snapshot import Snapshot
from schemas.times import CLOCK_SKEW, UtcTime

log = logging.getLogger(__name__)

SOURCE = "foliocast/record"


class _TimedEvent(NamedTuple):
    steps_back: int
    """How often the clock had been set back when the event was stored. Times can be compared only where it is equal."""
    event: Event


def events_shown_by(
    snapshot: Snapshot, messages: Iterable[tuple[EventMark, bytes]], since: UtcTime | None
) -> list[Event]:
    """The events whose changes the snapshot shows, once each, in the order in which they happened."""
    trades_in_history = {trade.trade_id for trade in snapshot.recent_trades}
    events: dict[str, _TimedEvent] = {}
    steps_back = 0
    stored_at = 0.0
    for mark, body in messages:
        if mark.time.timestamp() < stored_at - CLOCK_SKEW:
            steps_back += 1
        stored_at = mark.time.timestamp()
        event = _event_from_message(snapshot.account.account_id, mark, body)
        if since is not None and event.time < since:
            continue
        is_covered = mark.seq <= snapshot.freshness.event_seq
        if event.type == "trade.executed":
            # A snapshot can show a trade before its event is stored, and one trade can be announced under two ids.
            if is_covered or event.data.trade_id in trades_in_history:
                events.setdefault(f"{event.data.trade_id}:executed", _TimedEvent(steps_back, event))
        elif is_covered or event.data.reason == SPLIT_REASON:
            # The read that built the snapshot may itself have applied the split, whose event then comes after it.
            events.setdefault(event.id, _TimedEvent(steps_back, event))
    in_order = sorted(events.values(), key=lambda timed: (timed.steps_back, timed.event.time))
    return [timed.event for timed in in_order]


def recording(snapshot: Snapshot, events: list[Event]) -> list[Line]:
    """Undo the trades, newest first, as far back as a paper account could have made them."""
    balance = snapshot.account.balance
    holdings = _holdings(snapshot)
    prices = {Instrument.of(position).key: position.current_price for position in snapshot.positions}
    first_kept = len(events)
    for event in reversed(events):
        # Trades from before a split are in other shares than the snapshot's, and a replay applies no split.
        if event.data.reason in (RESET_REASON, SPLIT_REASON):
            break
        if event.type == "trade.executed":
            ticket = ticket_from_event(event)
            holding = holdings.get(ticket.instrument.key, Holding(ticket.instrument))
            borrowed = ticket.side == "buy" and balance < 0
            sold_short = ticket.side == "sell" and holding.quantity < 0
            # A paper account can do neither. So this trade was a broker's, or a change went unannounced.
            if borrowed or sold_short:
                note = "The first %d events of %r are part of its opening line: a paper account cannot replay them."
                log.warning(note, first_kept, event.subject)
                break
            balance -= ticket.cash_flow
            holdings[ticket.instrument.key] = _holding_before(holding, ticket)
            prices[ticket.instrument.key] = ticket.price
        first_kept -= 1
    kept = events[first_kept:]
    time = kept[0].time if kept else snapshot.freshness.built_at
    account_id = snapshot.account.account_id
    # Every account's opening line has the same id, and CloudEvents takes events with equal `source` and `id` for one.
    opened = Event(id=OPENED, source=f"{SOURCE}/{account_key(account_id)}", type=OPENED, subject=account_id, time=time)
    opening = _opening(balance, snapshot.account.starting_balance, holdings.values(), prices)
    return [Line(opened, opening), *(Line(event) for event in kept)]


def as_signal(event: Event) -> Event:
    """The event as one that says only that the account changed, so that a replay applies nothing."""
    return replace(event, type="account.changed")


def _event_from_message(account_id: str, mark: EventMark, body: bytes) -> Event:
    """Any message is an event. One that does not spell out a trade is recorded as a bare signal."""
    default_id = f"stream-{mark.seq}"
    signal = Event(id=default_id, source=SOURCE, type="account.changed", subject=account_id, time=mark.time)
    try:
        line = parse(body.decode(errors="replace"), default_id)
    except InvalidLine:
        return signal
    if line.opening is not None or line.event.subject != account_id:
        return signal
    return line.event


def _holdings(snapshot: Snapshot) -> dict[Instrument, Holding]:
    """The snapshot's positions, by key. Several lots of one instrument are added up."""
    lots = []
    for position in snapshot.positions:
        instrument = Instrument.of(position)
        if position.quantity is None:
            raise CommandFailed(
                printable(f"The backend does not say how much {instrument} is held, so it cannot be recorded.")
            )
        price = position.avg_price or position.current_price or Decimal(0)
        lots.append(Holding(instrument, position.quantity, worth(instrument, position.quantity, price)))
    return merged(lots)


def _holding_before(holding: Holding, ticket: Ticket) -> Holding:
    """Undo a trade: the reverse of `Holding.after`."""
    quantity = holding.quantity - ticket.change
    if ticket.side == "buy" and quantity > 0 and holding.cost > ticket.total:
        return Holding(holding.instrument, quantity, holding.cost - ticket.total)
    if ticket.side == "sell" and holding.quantity:
        return Holding(holding.instrument, quantity, cents(holding.cost * quantity / holding.quantity))
    # What a position cost is lost when it is closed, and no longer matters.
    return Holding(holding.instrument, quantity, worth(holding.instrument, quantity, ticket.price))


def _opening(
    balance: Decimal,
    starting_balance: Decimal | None,
    holdings: Iterable[Holding],
    prices: Mapping[Instrument, Decimal | None],
) -> Opening:
    """`prices` has the earliest known price of each key.

    Without it a position would open at its cost, and its first trade would show all of its gain as that day's.
    """
    positions = [
        OpeningPosition(
            quantity=holding.quantity,
            avg_price=abs(holding.avg_price or Decimal(0)),
            current_price=prices.get(holding.instrument.key),
            **holding.instrument.fields(),
        )
        for holding in holdings
        if holding.quantity
    ]
    return Opening(
        balance=balance,
        starting_balance=starting_balance,
        stock_positions=[position for position in positions if not position.option_type],
        option_positions=[position for position in positions if position.option_type],
    )
