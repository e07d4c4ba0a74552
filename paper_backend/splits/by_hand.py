"""Applying a split that a person enters, unless it is plainly a slip. Call it inside a transaction."""

from datetime import date
from decimal import Decimal
from fractions import Fraction

from paper_backend.accounts import announce_change
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from paper_backend.repository.splits import SplitRepository
from paper_backend.splits.adjustment import SAME_SPLIT_WITHIN, adjust, is_same
from paper_backend.splits.days import day_of, start_of
from paper_backend.splits.known import in_use, known_prices
from schemas.errors import printable
from schemas.instruments import Instrument
from schemas.rules.splits import Split, likely_ratio, times, written

NO_SPLIT_REASON = "no_split"
"""The `reason` of the event that announces that a suspected split was none."""


def apply_by_hand(ledger: Ledger, symbol: str, ratio: Fraction, ex_date: date | None, now: float) -> None:
    """A ratio of 1 says that a suspected split was none. Raises `RequestRefused` if there is nothing to apply it to."""
    stock = Instrument(symbol).key
    name = printable(symbol, 60)
    if ledger.account().prices != "real":
        raise RequestRefused(f"{ledger.account_id} has simulated prices, which never split.")
    if stock not in in_use(ledger, now):
        raise RequestRefused(f"{ledger.account_id} has no position or order in {name}.")
    if ex_date is not None and ex_date > day_of(now):
        raise RequestRefused(f"The ex-date {ex_date} is yet to come. Enter the split once it has taken effect.")
    known = known_prices(ledger, [stock], now)[stock]
    suspicion = known.suspicion
    if ratio != 1:
        likely_ex_date = suspicion.ex_date if suspicion else day_of(now)
        split = Split(symbol, ex_date or likely_ex_date, ratio)
        if suspicion is None:
            _refuse_a_repeat(ledger, split, now)
            if ex_date is None:
                _refuse_without_a_jump(known, split)
        adjust(ledger, split, "hand", now)
    elif suspicion is None:
        raise RequestRefused(f"No split of {name} is suspected in {ledger.account_id}, so there is nothing to settle.")
    else:
        announce_change(ledger.db, ledger.account_id, NO_SPLIT_REASON, now)
    if suspicion is not None:
        accepted = KnownPrice(known.since, suspicion.price, suspicion.noticed_at)
        KnownPriceRepository(ledger.db).save(ledger.account_id, stock, accepted)


def _refuse_a_repeat(ledger: Ledger, split: Split, now: float) -> None:
    applied = SplitRepository(ledger.db).of_symbol(ledger.account_id, split.symbol)
    changes = [row for row in applied if row.ratio != 1]
    if not changes:
        return
    last = changes[-1]
    is_recent = now - last.applied_at <= SAME_SPLIT_WITHIN.total_seconds()
    if last.ratio == split.ratio and (is_recent or is_same(last, split)):
        raise RequestRefused(f"The {written(last.ratio)} split of {last.symbol} on {last.ex_date} is already applied.")


def _refuse_without_a_jump(known: KnownPrice, split: Split) -> None:
    """Entered a day early, a split would show as a gain, and then be suspected and entered a second time."""
    is_priced_today = known.price is not None and known.quoted_at >= start_of(split.ex_date)
    would_show_as_a_jump = likely_ratio(times(Decimal(1), split.ratio), Decimal(1)) is not None
    if is_priced_today and would_show_as_a_jump:
        raise RequestRefused(
            f"The price of {split.symbol} shows no {written(split.ratio)} split today. If one is to come, wait for it. "
            "If it is past, name its first day at the new price with --ex-date."
        )
