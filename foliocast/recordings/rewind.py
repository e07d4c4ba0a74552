"""Makes one account's recording: its events, after an opening line that is worked back from its snapshot."""

import logging
from collections.abc import Iterable
from decimal import Decimal

from msgspec.structs import replace

from foliocast.recordings.lines import OPENED, Impossible, Line, Opening, OpeningPosition, parse
from foliocast.recordings.player import ticket_of
from paper_backend.accounts import RESET
from schemas.errors import CommandFailed, printable
from schemas.events import Event, EventMark
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding, Ticket, cents, worth
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

log = logging.getLogger(__name__)

SOURCE = "foliocast/record"


def shown_by(snapshot: Snapshot, messages: Iterable[tuple[EventMark, bytes]], since: UtcTime | None) -> list[Event]:
    """The events whose changes the snapshot shows, once each, in the order in which they happened."""
    executed, events = {trade.trade_id for trade in snapshot.recent_trades}, dict[str, Event]()
    for mark, body in messages:
        event = _event(snapshot.account.account_id, mark, body)
        is_execution = event.type == "trade.executed"
        shown = mark.seq <= snapshot.freshness.event_seq or (is_execution and event.data.trade_id in executed)
        if shown and (since is None or event.time >= since):
            events.setdefault(f"{event.data.trade_id}:executed" if is_execution else event.id, event)
    return sorted(events.values(), key=lambda event: event.time)


def recording(snapshot: Snapshot, events: list[Event]) -> list[Line]:
    """Undo the trades, newest first, as far back as a paper account could have made them."""
    balance, holdings, first = snapshot.account.balance, _holdings(snapshot), len(events)
    for event in reversed(events):
        if event.data.reason == RESET:
            break
        if event.type == "trade.executed":
            ticket = ticket_of(event)
            holding = holdings.get(ticket.instrument, Holding(ticket.instrument))
            # A paper account can neither borrow nor sell short. So this was a broker's, or a change went unannounced.
            if (balance if ticket.side == "buy" else holding.quantity) < 0:
                note = "The first %d events of %r are part of its opening line: a paper account cannot replay them."
                log.warning(note, first, event.subject)
                break
            balance, holdings[ticket.instrument] = balance - ticket.cash_flow, _before(holding, ticket)
        first -= 1
    positions = [
        OpeningPosition(quantity=h.quantity, avg_price=abs(h.avg_price or Decimal(0)), **h.instrument.fields())
        for h in holdings.values()
        if h.quantity
    ]
    opening = Opening(
        balance=balance,
        starting_balance=snapshot.account.starting_balance,
        stock_positions=[position for position in positions if not position.option_type],
        option_positions=[position for position in positions if position.option_type],
    )
    time = events[first].time if events[first:] else snapshot.freshness.built_at
    opened = Event(id=OPENED, source=SOURCE, type=OPENED, subject=snapshot.account.account_id, time=time)
    return [Line(opened, opening), *map(Line, events[first:])]


def as_signal(event: Event) -> Event:
    return replace(event, type="account.changed")


def _event(account_id: str, mark: EventMark, body: bytes) -> Event:
    """Any message is an event. One that does not spell out a trade is recorded as a bare signal."""
    name = f"stream-{mark.seq}"
    try:
        line = parse(body.decode(errors="replace"), name)
        if line.opening is None and line.event.subject == account_id:
            return line.event
    except Impossible:
        pass
    return Event(id=name, source=SOURCE, type="account.changed", subject=account_id, time=mark.time)


def _holdings(snapshot: Snapshot) -> dict[Instrument, Holding]:
    holdings: dict[Instrument, Holding] = {}
    for position in snapshot.positions:
        held, price = Instrument.of(position), position.avg_price or position.current_price or Decimal(0)
        if position.quantity is None:
            raise CommandFailed(
                printable(f"The backend does not say how much {held} is held, so it cannot be recorded.")
            )
        lots = holdings.get(held, Holding(held))
        holdings[held] = Holding(
            held, lots.quantity + position.quantity, lots.cost + worth(held, position.quantity, price)
        )
    return holdings


def _before(holding: Holding, ticket: Ticket) -> Holding:
    quantity = holding.quantity - ticket.change
    if ticket.side == "buy" and quantity > 0 and holding.cost > ticket.total:
        return Holding(holding.instrument, quantity, holding.cost - ticket.total)
    if ticket.side == "sell" and holding.quantity:
        return Holding(holding.instrument, quantity, cents(holding.cost * quantity / holding.quantity))
    # What a position cost is lost when it is closed, and no longer matters.
    return Holding(holding.instrument, quantity, worth(holding.instrument, quantity, ticket.price))
