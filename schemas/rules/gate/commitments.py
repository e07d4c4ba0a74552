"""What an account's other orders may yet do to its positions in one underlying.

A snapshot is a moment old, and a broker's lists can lag behind its orders. So each of the gate's own orders counts for
all that the snapshot does not show it to have done.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from schemas.gated_orders import UNSENT, GatedOrder
from schemas.instruments import Instrument, key_of, signed
from schemas.rules.assembly import total
from schemas.rules.collateral import Quantities
from schemas.rules.gate import terms
from schemas.rules.order_terms import LegTerms, OrderTerms
from schemas.snapshot import RECENT_TRADES, PendingTrade, Snapshot, Trade
from schemas.symbols import symbol_key
from schemas.times import CLOCK_SKEW, UtcTime

LONGEST_LAG = timedelta(seconds=30)
"""A broker's positions are taken to show a fill after this long."""


class Commitment(NamedTuple):
    """The part of an order that the snapshot's positions do not hold yet."""

    terms: OrderTerms
    is_placed: bool
    """Confirmed or working, and not only planned."""
    is_own: bool = False
    """Whether it passed the gate. Of another's order, it is only inferred which legs open a position."""
    can_be_cancelled: bool = False
    risk: Decimal | None = None
    """Of one that passed the gate."""
    is_priced: bool = False
    """Whether `terms.price` is known, so that its risk can be worked out."""


def commitments(
    judged: GatedOrder, own: Sequence[GatedOrder], snapshot: Snapshot, held: Quantities, now: UtcTime
) -> list[Commitment]:
    """Those beside `judged` in its underlying. `own` are the gate's orders in it that are open or have just ended."""
    underlying = symbol_key(judged.order.symbol)
    pending = [row for row in snapshot.pending_trades if symbol_key(row.symbol) == underlying]
    listed_as_working = {name for row in pending if row.stage == "working" for name in (row.trade_id, row.order_id)}
    found = []
    accounted_for = judged.ids
    holds_its_fills = snapshot.freshness.verified or _positions_add_up(own, snapshot, held)
    for order in own:
        if order.trade_id == judged.trade_id or not _still_counts(order, now):
            continue
        is_listed = bool(order.ids & listed_as_working)
        if is_listed and order.state in UNSENT:
            continue  # someone has confirmed it at its platform
        accounted_for |= order.ids
        is_working = is_listed and not order.has_ended
        share = _listed_share(order, pending) if is_working else _unshown_share(order, snapshot, holds_its_fills)
        if share > 0:
            found.append(_own(order, share, held))

    others = [row for row in pending if not is_of(row, accounted_for)]
    found += (each._replace(can_be_cancelled=not judged.at_broker) for each in _listed_orders(others, snapshot, held))
    if judged.at_broker and not snapshot.freshness.verified:
        found += _fills_in_doubt(snapshot, underlying, held, accounted_for)
    return found


def listed_stage(order: GatedOrder, snapshot: Snapshot) -> str | None:
    """Its stage among the pending trades. None if it is not one of them."""
    ids = order.ids
    return next((row.stage or "planned" for row in snapshot.pending_trades if is_of(row, ids)), None)


def is_of(row: PendingTrade | Trade, ids: set[str]) -> bool:
    return row.trade_id in ids or row.order_id in ids


def _still_counts(order: GatedOrder, now: UtcTime) -> bool:
    if order.state == "sending":
        return order.is_in_doubt(now)
    return not order.has_lapsed(now)


def _own(order: GatedOrder, share: Decimal, held: Quantities) -> Commitment:
    whole = terms.terms_of(order, order.opens or terms.opens_of(order.order, held))
    part = whole
    if share < 1:
        # Rounded, so that two thirds of three shares are two.
        legs = tuple(replace(leg, quantity=round(leg.quantity * share, 9).normalize()) for leg in whole.legs)
        part = replace(whole, quantity=whole.quantity * share, legs=legs)
    risk = None if order.risk is None else order.risk * share
    part = replace(part, price=order.plan.price or Decimal(0))
    return Commitment(
        part,
        order.state not in UNSENT,
        is_own=True,
        can_be_cancelled=not order.has_ended,
        risk=risk,
        is_priced=order.plan.price is not None,
    )


def _listed_share(order: GatedOrder, pending: Sequence[PendingTrade]) -> Decimal:
    """How much of a working order is left, from 0 to 1."""
    ids = order.ids
    left = total(row.quantity for row in pending if is_of(row, ids))
    whole = order.plan.quantity * sum(part.ratio for part in terms.parts_of(order.order))
    return Decimal(1) if left is None else min(Decimal(1), left / whole)


def _positions_add_up(own: Sequence[GatedOrder], snapshot: Snapshot, held: Quantities) -> bool:
    """Whether each position is what it was before the first of these orders, plus their fills in the recent trades."""
    expected: dict[Instrument, Decimal] = {}
    sent = [order for order in own if order.sent_at]
    for order in sorted(sent, key=lambda order: order.sent_at or order.changed_at):
        for part, before in zip(terms.parts_of(order.order), order.held_before, strict=False):
            expected.setdefault(part.instrument.key, before)
    ids = {name for order in own for name in order.ids}
    for trade in snapshot.recent_trades:
        if is_of(trade, ids):
            if key_of(trade) not in expected:
                return False
            expected[key_of(trade)] += signed(trade.side, trade.quantity)
    return all(held.get(key, 0) == quantity for key, quantity in expected.items())


def _unshown_share(order: GatedOrder, snapshot: Snapshot, holds_its_fills: bool) -> Decimal:
    """How much of an order may fill, or has filled, without the snapshot's positions holding it.

    `holds_its_fills` says that the positions are known to hold what the recent trades list.
    """
    began_after = snapshot.freshness.built_at - order.changed_at
    is_later = began_after >= timedelta(0)
    if order.has_ended:
        history_is_full = len(snapshot.recent_trades) >= RECENT_TRADES
        skew = timedelta(seconds=0 if history_is_full else CLOCK_SKEW)
        if began_after >= (LONGEST_LAG if order.at_broker else skew):
            return Decimal(0)
    expected = order.filled_quantity if order.has_ended else order.plan.quantity
    shown = Decimal(0)
    if holds_its_fills or (is_later and not order.at_broker):
        shown = quantity_shown(order, snapshot)
    return max(Decimal(0), expected - shown) / order.plan.quantity


def quantity_shown(order: GatedOrder, snapshot: Snapshot) -> Decimal:
    """The shares, contracts or whole spreads of the order that are among the snapshot's recent trades."""
    ids = order.ids
    filled: dict[Instrument, Decimal] = defaultdict(Decimal)
    for trade in snapshot.recent_trades:
        if is_of(trade, ids):
            filled[key_of(trade)] += trade.quantity
    return min(filled[part.instrument.key] / part.ratio for part in terms.parts_of(order.order))


def _listed_orders(rows: Sequence[PendingTrade], snapshot: Snapshot, held: Quantities) -> Iterator[Commitment]:
    by_order: dict[str, list[PendingTrade]] = defaultdict(list)
    for row in rows:
        by_order[row.order_id or row.trade_id].append(row)
    for order_id, legs in by_order.items():
        if len({key_of(leg) for leg in legs}) > 1 and all(leg.option_type and leg.quantity for leg in legs):
            yield _listed_spread(order_id, legs, held)
            continue
        for row in legs:
            is_exit = row.side != legs[0].side and key_of(row) == key_of(legs[0])
            if is_exit and not _closes(row, held):
                continue  # a bracket's exit, which only undoes its entry
            yield _listed_single(row, snapshot, held)


def _listed_single(row: PendingTrade, snapshot: Snapshot, held: Quantities) -> Commitment:
    prices = [row.price]
    if row.side == "sell" or row.limit_price is None:
        prices.append(terms.last_price(Instrument.of(row), snapshot))
    price = max(filter(None, prices), default=None)
    quantity = row.quantity
    if quantity is None and row.amount is not None and price:
        quantity = row.amount / price
    is_priced = price is not None and quantity is not None
    if quantity is None:
        quantity = abs(held.get(key_of(row), Decimal(0)))  # it may close all of it
    order = OrderTerms(
        order_id=row.trade_id,
        side=row.side,
        quantity=quantity,
        price=price or Decimal(0),
        legs=(_leg(row, quantity, held),),
    )
    return Commitment(order, _is_placed(row), is_priced=is_priced)


def _listed_spread(order_id: str, rows: Sequence[PendingTrade], held: Quantities) -> Commitment:
    legs = tuple(_leg(row, row.quantity or Decimal(0), held) for row in rows)
    spreads = min(leg.quantity for leg in legs)  # never fewer than there are, whatever the ratios
    net = rows[0].net_limit_price
    if net is None:
        costs = (None if row.price is None else leg.change * row.price for row, leg in zip(rows, legs, strict=True))
        cost = total(costs)
        net = None if cost is None else cost / spreads
    order = OrderTerms(
        order_id=order_id,
        side="sell" if net is not None and net < 0 else "buy",
        quantity=spreads,
        price=abs(net or Decimal(0)),
        legs=legs,
    )
    return Commitment(order, _is_placed(rows[0]), is_priced=net is not None)


def _fills_in_doubt(snapshot: Snapshot, underlying: str, held: Quantities, own_ids: set[str]) -> Iterator[Commitment]:
    """An unverified snapshot may still hold shares that its own history says were just sold."""
    for trade in snapshot.recent_trades:
        is_recent = snapshot.freshness.built_at - UtcTime.of(trade.executed_at) < LONGEST_LAG
        if is_recent and symbol_key(trade.symbol) == underlying and not is_of(trade, own_ids):
            legs = (_leg(trade, trade.quantity, held),)
            order = OrderTerms(
                order_id=trade.trade_id, side=trade.side, quantity=trade.quantity, price=trade.price, legs=legs
            )
            yield Commitment(order, is_placed=True, is_priced=True)


def _is_placed(row: PendingTrade) -> bool:
    return row.stage == "working"


def _closes(row: PendingTrade | Trade, held: Quantities) -> bool:
    return signed(row.side, held.get(key_of(row), Decimal(0))) < 0


def _leg(row: PendingTrade | Trade, quantity: Decimal, held: Quantities) -> LegTerms:
    opens = not _closes(row, held)
    return LegTerms(trade_id=row.trade_id, instrument=Instrument.of(row), side=row.side, quantity=quantity, opens=opens)
