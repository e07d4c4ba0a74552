"""Makes one account's recording: its events, after an opening line that is worked back from its snapshot."""

import logging
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from foliocast.recordings import lines
from foliocast.recordings.contents import CashMove, Opening, OpeningPosition, PriceChange
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.holdings import average_price, held_in_other_units, holdings_of
from foliocast.recordings.lines import CASH_MOVED, CHANGED, OPENED, Line, ticket_from_event
from paper_backend.accounts import RESET_REASON
from paper_backend.repository.cash_movements import MOVEMENT_KINDS, TRANSFER_KINDS
from paper_backend.splits.adjustment import SPLIT_REASON
from schemas.events import Event, EventMark
from schemas.instruments import Instrument
from schemas.names import account_key
from schemas.rules.holdings import Holding, Ticket, worth
from schemas.snapshot import Snapshot
from schemas.symbols import is_bond
from schemas.times import CLOCK_SKEW, UtcTime

log = logging.getLogger(__name__)

SOURCE = "foliocast/record"


class _TimedLine(NamedTuple):
    steps_back: int
    """How often the clock had been set back when the event was stored. Times can be compared only where it is equal."""
    line: Line


def events_shown_by(
    snapshot: Snapshot, messages: Iterable[tuple[EventMark, bytes]], since: UtcTime | None
) -> list[Line]:
    """The events whose changes the snapshot shows, once each, in the order in which they happened."""
    trades_in_history = {trade.trade_id for trade in snapshot.recent_trades}
    events: dict[str, _TimedLine] = {}
    steps_back = 0
    stored_at = 0.0
    for mark, body in messages:
        if mark.time.timestamp() < stored_at - CLOCK_SKEW:
            steps_back += 1
        stored_at = mark.time.timestamp()
        line = _line_from_message(snapshot.account.account_id, mark, body)
        event = line.event
        if since is not None and event.time < since:
            continue
        is_covered = mark.seq <= snapshot.freshness.event_seq
        if event.type == "trade.executed":
            # A snapshot can show a trade before its event is stored, and one trade can be announced under two ids.
            if is_covered or event.data.trade_id in trades_in_history:
                events.setdefault(f"{event.data.trade_id}:executed", _TimedLine(steps_back, line))
        elif is_covered or event.data.reason == SPLIT_REASON:
            # The read that built the snapshot may itself have applied the split, whose event then comes after it.
            events.setdefault(event.id, _TimedLine(steps_back, line))
    in_order = sorted(events.values(), key=lambda timed: (timed.steps_back, timed.line.event.time))
    return [timed.line for timed in in_order]


def recording(snapshot: Snapshot, shown: list[Line]) -> list[Line]:
    """Undo the trades and the movements of cash, newest first, as far back as a replay could make them."""
    balance = snapshot.account.balance
    starting_balance = snapshot.account.starting_balance
    holdings = holdings_of(snapshot)
    other_units = held_in_other_units(snapshot)
    prices = {Instrument.of(position).key: position.current_price for position in snapshot.positions}
    first_kept = len(shown)
    for line in reversed(shown):
        event = line.event
        # Trades from before a split are in other shares than the snapshot's, and a replay applies no split.
        if event.data.reason in (RESET_REASON, SPLIT_REASON):
            break
        is_fill = event.type == "trade.executed"
        if _needs_margin(line, balance, holdings) or (is_fill and _is_not_in_shares(line, other_units)):
            note = "The first %d lines of %r are part of its opening line: a paper account cannot replay them."
            log.warning(note, first_kept, event.subject)
            break
        if isinstance(line.content, CashMove):
            balance -= line.content.amount
            if starting_balance is not None and line.content.kind in TRANSFER_KINDS:
                starting_balance -= line.content.amount
        elif isinstance(line.content, PriceChange):
            prices[Instrument.of(line.content).key] = line.content.price
        elif is_fill:
            ticket = ticket_from_event(event)
            key = ticket.instrument.key
            balance -= ticket.cash_flow
            holdings[key] = _holding_before(holdings.get(key, Holding(ticket.instrument)), ticket)
            prices[key] = ticket.price
        first_kept -= 1
    kept = []
    for line in shown[first_kept:]:
        # An order for a bond would reserve, or fill for, the wrong amount.
        kept.append(Line(as_signal(line.event)) if _is_not_in_shares(line, other_units) else line)
    time = kept[0].event.time if kept else snapshot.freshness.built_at
    account_id = snapshot.account.account_id
    # Every account's opening line has the same id, and CloudEvents takes events with equal `source` and `id` for one.
    opened = Event(id=OPENED, source=f"{SOURCE}/{account_key(account_id)}", type=OPENED, subject=account_id, time=time)
    return [Line(opened, _opening(balance, starting_balance, holdings.values(), prices)), *kept]


def as_signal(event: Event) -> Event:
    """The event as one that says only that the account changed, so that a replay applies nothing."""
    return replace(event, type=CHANGED)


def _line_from_message(account_id: str, mark: EventMark, body: bytes) -> Line:
    """Any message is an event. One that spells out neither a trade nor an amount of cash becomes a bare signal."""
    default_id = f"stream-{mark.seq}"
    signal = Line(Event(id=default_id, source=SOURCE, type=CHANGED, subject=account_id, time=mark.time))
    try:
        line = lines.line_of(_with_cash_spelled_out(lines.decoded(body.decode(errors="replace"))), default_id)
    except InvalidLine:
        return signal
    # A price could fill an order in the replay that the backend has not filled.
    if isinstance(line.content, Opening | PriceChange) or line.event.subject != account_id:
        return signal
    return line


def _with_cash_spelled_out(fields: dict[str, Any]) -> dict[str, Any]:
    """The paper backend announces a movement of cash as `account.changed`, with its kind as the reason."""
    data = fields.get("data")
    if isinstance(data, dict) and "amount" in data and data.get("reason") in MOVEMENT_KINDS:
        return {**fields, "type": CASH_MOVED, "data": {"kind": data["reason"], "amount": data["amount"]}}
    return fields


def _needs_margin(line: Line, balance_after: Decimal, holdings_after: Mapping[Instrument, Holding]) -> bool:
    """Whether it borrowed cash, or sold from long to short at once. Then it was a broker's, or a change is missing."""
    if isinstance(line.content, CashMove):
        return line.content.kind == "withdrawal" and balance_after < 0
    if line.event.type != "trade.executed":
        return False
    ticket = ticket_from_event(line.event)
    after = holdings_after.get(ticket.instrument.key, Holding(ticket.instrument)).quantity
    if ticket.side == "sell":
        return after < 0 < after + ticket.quantity
    is_leg = line.event.data.order_id is not None and ticket.instrument.is_option
    return balance_after < 0 < after and not is_leg


def _is_not_in_shares(line: Line, other_units: Collection[Instrument]) -> bool:
    """Whether it is of a trade that does not cost its quantity times its price, such as a bond's."""
    data = line.event.data
    if not line.event.type.startswith("trade.") or data.symbol is None:
        return False
    return is_bond(data.symbol) or line.instrument.key in other_units


def _holding_before(holding: Holding, ticket: Ticket) -> Holding:
    """Undo a trade: the reverse of `Holding.after`."""
    quantity = holding.quantity - ticket.change
    added = quantity * ticket.change > 0
    if added and abs(holding.cost) > ticket.total:
        return Holding(holding.instrument, quantity, holding.cost + ticket.cash_flow)
    if not added and quantity * holding.quantity > 0:
        return Holding.at_exact_cost(holding.instrument, quantity, holding.exact_cost * quantity / holding.quantity)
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
            avg_price=average_price(holding),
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
