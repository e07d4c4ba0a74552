"""Entering a split in an account's books. Call what writes inside a transaction."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

from paper_backend.accounts import announce_change
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_pricing import new_trade_id
from paper_backend.repository.fills import FillRepository
from paper_backend.repository.known_prices import KnownPrice, KnownPriceRepository
from paper_backend.repository.positions import PositionRepository
from paper_backend.repository.splits import SplitOrigin, SplitRepository, SplitRow
from paper_backend.splits.days import day_of, open_of, start_of
from paper_backend.splits.known import known_prices
from schemas.instruments import Instrument, Side
from schemas.rules.holdings import Holding, Ticket, cents, merged, tidy
from schemas.rules.order_terms import OrderTerms
from schemas.rules.splits import Close, Split, option_after, shares_after, times, written

SPLIT_REASON = "split"
"""The `reason` of the event that announces a split."""
SAME_SPLIT_WITHIN = timedelta(days=7)
"""How far apart two ex-dates of one split may be: a person can be early, and a feed can correct itself."""


def is_same(row: SplitRow, split: Split) -> bool:
    """Whether the split is the one that `row` notes as applied."""
    if row.origin == "feed" and row.ex_date == split.ex_date:
        return True
    return row.ratio == split.ratio and abs(row.ex_date - split.ex_date) <= SAME_SPLIT_WITHIN


def adjust(
    ledger: Ledger, split: Split, origin: SplitOrigin, now: float, entered_by_hand: Sequence[SplitRow] = ()
) -> None:
    """End the symbol's orders, restate what was held before the ex-date, and note and announce the split."""
    stock = Instrument(split.symbol).key
    repository = SplitRepository(ledger.db)
    applied = repository.of_symbol(ledger.account_id, split.symbol)
    # What corrects a split that was entered by hand applies to the shares that came of that.
    counted_on = max([split.ex_date, *(row.ex_date for row in entered_by_hand)])
    later = [row for row in applied if row.ex_date > counted_on]
    holdings = _holdings_in(ledger, stock)
    known = known_prices(ledger, [stock, *(holding.instrument.key for holding in holdings)], now)
    held_before = _held_before(ledger, holdings, counted_on, later)

    book = OrderBook(ledger)
    for order in book.open_orders(now):
        if order.terms.underlying == stock.symbol:
            reason = f"{split.symbol} split {written(split.ratio)} on {split.ex_date}. Plan it again at the new price."
            book.reject(order, reason, now)
    options = _options_to_adjust(holdings, held_before, split)
    # These closings are fills. They come first, so that the changes that follow are the split's alone.
    for holding, quantity in options:
        KnownPriceRepository(ledger.db).delete(ledger.account_id, holding.instrument.key)
        if option_after(holding.instrument, split.ratio) is None:
            _close_in_cash(ledger, holding, quantity, known[holding.instrument.key].price, now)
    unadjusted = _holdings_in(ledger, stock)
    added = _adjust_shares(ledger, ledger.holding(stock), held_before.get(stock, Decimal(0)), split.ratio, later)
    _replace_options(ledger, options, split, known)
    seen_before = _adjust_known_price(ledger, stock, known[stock], split)
    row = SplitRow(stock.symbol, split.ex_date, split.ratio, origin, added, seen_before, now)
    repository.add(ledger.account_id, row, _difference(unadjusted, _holdings_in(ledger, stock)))
    announce_change(ledger.db, ledger.account_id, SPLIT_REASON, now)


def _holdings_in(ledger: Ledger, stock: Instrument) -> list[Holding]:
    """The stock and the options on it."""
    return [holding for holding in ledger.holdings() if holding.instrument.key.symbol == stock.symbol]


def _difference(before: Iterable[Holding], after: Iterable[Holding]) -> list[Holding]:
    """What must be added to the holdings before to give those after."""
    taken_away = [Holding(each.instrument, -each.quantity, -each.cost) for each in before]
    return [change for change in merged([*after, *taken_away]).values() if change.quantity or change.cost]


def _held_before(
    ledger: Ledger, holdings: Iterable[Holding], ex_date: date, later: Sequence[SplitRow]
) -> dict[Instrument, Decimal]:
    """Each holding's quantity when the ex-date began. It is 0 for one that was opened, or opened again, since."""
    fills = FillRepository(ledger.db).since(ledger.account_id, start_of(ex_date))
    changes = [(start_of(row.ex_date), Instrument(row.symbol), row.shares_added) for row in later]
    changes += [(fill.executed_at.timestamp(), fill.ticket.instrument.key, fill.ticket.change) for fill in fills]
    changes.sort(key=lambda change: change[0])
    quantities = {holding.instrument.key: holding.quantity for holding in holdings}
    for _, key, change in reversed(changes):
        if quantities.get(key):
            quantities[key] -= change
    return quantities


def _adjust_shares(
    ledger: Ledger, holding: Holding, before: Decimal, ratio: Fraction, later: Sequence[SplitRow]
) -> Decimal:
    """Returns the shares that it added, which are negative for a reverse split or a short position."""
    if not before:
        return Decimal(0)
    added = shares_after(before, (ratio - 1) * math.prod(row.ratio for row in later))
    if (holding.quantity + added) * holding.quantity <= 0:
        # More was sold since than the reverse split left. That cannot be undone, and opens no opposite position.
        added = shares_after(holding.quantity, ratio - 1)
    adjusted = Holding.at_exact_cost(holding.instrument, tidy(holding.quantity + added), holding.exact_cost)
    PositionRepository(ledger.db).save(ledger.account_id, adjusted)
    return added


def _options_to_adjust(
    holdings: Iterable[Holding], held_before: dict[Instrument, Decimal], split: Split
) -> list[tuple[Holding, Decimal]]:
    """Each with the contracts that the split concerns. One that expired before the ex-date keeps its terms."""
    options = []
    for holding in holdings:
        option = holding.instrument
        quantity = min(held_before[option.key], holding.quantity, key=abs)
        if option.expiration is not None and option.expiration >= split.ex_date and quantity:
            options.append((holding, quantity))
    return options


def _replace_options(
    ledger: Ledger, options: Iterable[tuple[Holding, Decimal]], split: Split, known: dict[Instrument, KnownPrice]
) -> None:
    positions = PositionRepository(ledger.db)
    prices = KnownPriceRepository(ledger.db)
    replacements = []
    for holding, quantity in options:
        option = holding.instrument
        new_option = option_after(option, split.ratio)
        if new_option is None:
            continue
        last = known[option.key]
        cost = cents(holding.cost * quantity / holding.quantity)
        positions.save(ledger.account_id, Holding(option, holding.quantity - quantity, holding.cost - cost))
        new_price = None if last.price is None else times(last.price, 1 / split.ratio)
        replacements.append((Holding(new_option, times(quantity, split.ratio), cost), last._replace(price=new_price)))
    # Only now, because one option's new strike can be another's old one.
    for replacement, last in replacements:
        [joined] = merged([ledger.holding(replacement.instrument), replacement]).values()
        positions.save(ledger.account_id, joined)
        prices.save(ledger.account_id, joined.instrument.key, last)


def _close_in_cash(ledger: Ledger, holding: Holding, quantity: Decimal, price: Decimal | None, now: float) -> None:
    """At the price that the account last valued it at, so that closing it is no gain and no loss."""
    if price is None:
        price = holding.avg_price
    assert price is not None
    side: Side = "sell" if quantity > 0 else "buy"
    ticket = Ticket(new_trade_id("spl"), holding.instrument, side, abs(quantity), price)
    OrderBook(ledger).add_fill(OrderTerms.of(ticket, opens=False), now)


def _adjust_known_price(ledger: Ledger, stock: Instrument, known: KnownPrice, split: Split) -> Close | None:
    """If it is that of an old share, return it, and store that of a new one. That ends a suspicion."""
    # A quote from before the open may still have held the old price, and the jump after it shows that it did.
    is_old_until = open_of(split.ex_date) if known.suspicion else start_of(split.ex_date)
    seen_before = None
    if known.price and known.quoted_at < is_old_until:
        seen_before = Close(day_of(known.quoted_at), known.price)
        known = known._replace(price=times(known.price, 1 / split.ratio), suspicion=None)
    KnownPriceRepository(ledger.db).save(ledger.account_id, stock, known)
    return seen_before
