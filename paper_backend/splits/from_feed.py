"""Applying a split that the feed reports, once. Call `apply` inside a transaction."""

import math
from collections.abc import Sequence
from decimal import Decimal

from paper_backend.ledger import Ledger
from paper_backend.repository.known_prices import KnownPrice
from paper_backend.repository.splits import SplitRepository, SplitRow
from paper_backend.splits.adjustment import SAME_SPLIT_WITHIN, adjust, is_same
from paper_backend.splits.days import start_of
from paper_backend.splits.known import known_prices
from schemas.instruments import Instrument
from schemas.rules.splits import Split


def is_new(split: Split, known: KnownPrice, applied: Sequence[SplitRow], now: float) -> bool:
    """Whether a reported split concerns the account, and is yet to be applied. `applied` are those of its symbol."""
    if not known.since < start_of(split.ex_date) <= now:
        return False
    return not any(is_same(row, split) for row in applied if row.origin != "hand")


def apply(ledger: Ledger, split: Split, now: float) -> None:
    """Does nothing if another process was first. Of a split that was entered by hand, only a difference is applied."""
    stock = Instrument(split.symbol).key
    repository = SplitRepository(ledger.db)
    applied = repository.of_symbol(ledger.account_id, split.symbol)
    if not is_new(split, known_prices(ledger, [stock], now)[stock], applied, now):
        return
    # A person may have entered it long after its ex-date, and may have corrected the ratio with a second entry.
    by_hand = [row for row in applied if row.origin == "hand" and row.ex_date >= split.ex_date - SAME_SPLIT_WITHIN]
    by_hand = [row for row in by_hand if row.ex_date <= by_hand[0].ex_date + SAME_SPLIT_WITHIN]
    for row in by_hand:
        repository.note_reported(ledger.account_id, row)
    rest = split.ratio / math.prod(row.ratio for row in by_hand)
    if rest == 1:
        repository.add(ledger.account_id, SplitRow(stock.symbol, split.ex_date, rest, "feed", Decimal(0), None, now))
    else:
        adjust(ledger, split._replace(ratio=rest), "feed", now, entered_by_hand=by_hand)
