"""The pages of an account's fills and movements, and the cursor that leads from one to the next.

A cursor is a place in the ledger, and a digest of the `books_id` and of the entries just before that place. A backup
that is restored has the same `books_id`, but it lacks those entries, or has others under their numbers.
"""

import hashlib
import re
from decimal import Decimal
from itertools import islice

from paper_backend.database import read_transaction
from paper_backend.ledger import Ledger
from paper_backend.past.entries import NumberedFill, Place, entries_after
from paper_backend.repository.cash_movements import TRANSFER_KINDS, CashMovementRepository, MovementRow
from paper_backend.repository.fills import FillRepository, FillRow
from paper_backend.repository.splits import SplitChange, SplitRepository
from paper_backend.trade_rows import executed_trade
from schemas import wire
from schemas.activity import ActivityPage, Fill, Movement

PAGE_SIZE = 1000

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,18})-([0-9]{1,18})-[0-9a-f]+")


def activity_page(ledger: Ledger, cursor: str | None) -> ActivityPage:
    """A cursor that does not fit these books, whoever gave it, leads to the first page."""
    with read_transaction(ledger.db):
        start = None if cursor is None else _place_of(ledger, cursor)
        place = start or Place()
        entries = list(islice(entries_after(ledger, place), PAGE_SIZE + 1))
        fills = []
        movements = []
        for entry in entries[:PAGE_SIZE]:
            place = place.after(entry)
            if isinstance(entry, NumberedFill):
                fills.append(_fill(entry.fill))
            elif isinstance(entry, MovementRow):
                movements.append(_cash_movement(entry))
            else:
                movements.append(_split(entry))
        return ActivityPage(
            fills=fills,
            movements=movements,
            cursor=_cursor_at(ledger, place),
            more=len(entries) > PAGE_SIZE,
            starts_over=cursor is not None and start is None,
            opened_at=ledger.account().opened_at,
        )


def _place_of(ledger: Ledger, cursor: str) -> Place | None:
    parts = _CURSOR.fullmatch(cursor)
    if parts is None:
        return None
    place = Place(*map(int, parts.groups()))
    return place if _cursor_at(ledger, place) == cursor else None


def _cursor_at(ledger: Ledger, place: Place) -> str:
    db = ledger.db
    last_entries: list[object] = []
    if place.fill:
        last_entries += islice(FillRepository(db).after(ledger.account_id, place.fill - 1), 1)
    if place.movement:
        last_entries += islice(CashMovementRepository(db).after(ledger.account_id, place.movement - 1), 1)
    if place.split:
        splits = SplitRepository(db).changes_after(ledger.account_id, place.split - 1)
        last_entries += [(split.number, split.applied_at) for split in islice(splits, 1)]
    digest = hashlib.sha256(wire.encode([ledger.books_id(), last_entries])).hexdigest()[:20]
    return f"{place.fill}-{place.movement}-{place.split}-{digest}"


def _fill(row: FillRow) -> Fill:
    ticket = row.ticket
    is_rounded = ticket.total != ticket.quantity * ticket.price * ticket.instrument.multiplier
    return Fill(trade=executed_trade(row), cash=ticket.cash_flow if is_rounded else None, realized_pl=row.realized_pl)


def _cash_movement(row: MovementRow) -> Movement:
    return Movement(
        movement_id=f"cash-{row.number}",
        kind=row.kind,
        moved_at=row.moved_at,
        cash=row.amount,
        transferred=row.amount if row.kind in TRANSFER_KINDS else Decimal(0),
    )


def _split(change: SplitChange) -> Movement:
    return Movement(
        movement_id=f"split-{change.number}",
        kind="adjustment",
        moved_at=change.applied_at,
        cash=Decimal(0),
        transferred=Decimal(0),
        symbols=tuple(dict.fromkeys(holding.instrument.symbol for holding in change.added)),
    )
