"""A dry run of a recording before it is written, so that none is written that would fail."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from foliocast.playback import queries
from foliocast.playback.player import Player
from foliocast.recordings import rewind
from foliocast.recordings.contents import CashMove, Opening, PriceChange
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import Line, ticket_from_event
from paper_backend import database
from paper_backend.ledger import Ledger
from schemas.errors import CommandFailed, printable
from schemas.instruments import Instrument
from schemas.orders import Order, OrderSide


def playable_lines(lines: Iterable[Line]) -> list[Line]:
    """Each account's lines must begin with its opening. Raises `CommandFailed`."""
    with tempfile.TemporaryDirectory() as folder:
        db = database.connect(Path(folder) / "dry-run.db", durable=False)
        with contextlib.closing(db), database.savepoint(db):
            player = Player(db)
            return [_playable(player, line) for line in lines if not _would_fill_an_order(player, line)]


def _would_fill_an_order(player: Player, line: Line) -> bool:
    """A recorded price is both bid and ask, so it can reach an order that the real ones did not."""
    if not isinstance(line.content, PriceChange):
        return False
    account = player.accounts[line.event.subject]
    if not queries.working_legs(player.db, line.event.subject):
        return False
    newest_fill = account.ledger.fills(limit=1)
    player.db.execute("SAVEPOINT trial")
    try:
        with account.market.tentatively(keep=False):
            account.apply(line)
            return account.ledger.fills(limit=1) != newest_fill
    finally:
        player.db.execute("ROLLBACK TO trial")
        player.db.execute("RELEASE trial")


def _playable(player: Player, line: Line) -> Line:
    line = _with_short_sales_named(line, Ledger(player.db, line.event.subject))
    try:
        player.apply(line)
    except InvalidLine as error:
        if isinstance(line.content, Opening | CashMove | PriceChange) or line.event.type == "trade.executed":
            raise CommandFailed(printable(f"The event {line.event.id} could not be replayed: {error}")) from None
        # An order that a paper account would refuse has moved no money, so it can become a bare signal.
        return Line(rewind.as_signal(line.event))
    return line


def _with_short_sales_named(line: Line, ledger: Ledger) -> Line:
    """An event says `sell` for any sale. Where none is held, a recording must say `sell_short`."""

    def named(side: OrderSide, instrument: Instrument) -> OrderSide:
        return "sell_short" if side == "sell" and ledger.holding(instrument).quantity <= 0 else side

    order = line.content
    if isinstance(order, Order) and order.legs:
        legs = tuple(replace(leg, side=named(leg.side, leg.instrument(order.symbol))) for leg in order.legs)
        return dataclasses.replace(line, content=replace(order, legs=legs))
    if isinstance(order, Order):
        return dataclasses.replace(line, content=replace(order, side=named(order.side, Instrument.of(order))))
    if line.event.type in ("trade.planned", "trade.executed"):
        ticket = ticket_from_event(line.event)
        return dataclasses.replace(line, sells_short=named(ticket.side, ticket.instrument) == "sell_short")
    return line
