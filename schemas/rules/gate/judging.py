"""Whether an order may go, and what it would do. It is a pure function of the order and its `Situation`."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from schemas.errors import Failure
from schemas.gated_orders import GatedOrder
from schemas.instruments import Instrument, key_of
from schemas.order_rules import Restrictions
from schemas.rules.collateral import Quantities
from schemas.rules.gate import limits, risk, terms, wording
from schemas.rules.gate.commitments import Commitment, commitments, is_of
from schemas.rules.gate.limits import Unchecked
from schemas.rules.holding_checks import check_holdings
from schemas.rules.holdings import cents, tidy, worth
from schemas.rules.order_terms import OrderTerms
from schemas.snapshot import PendingTrade, Snapshot
from schemas.times import UtcTime
from schemas.trading import PlanEffect, PositionAfter


@dataclass(frozen=True, kw_only=True)
class Situation:
    """All that an order is judged by."""

    restrictions: Restrictions
    snapshot: Snapshot | Failure
    """A fresh one, or why there is none."""
    market_cost: Decimal | None
    """What one share, contract or spread of the order costs now, per share. Negative if it brings money in."""
    price_failure: Failure | None = None
    own_orders: Sequence[GatedOrder] = ()
    """The gate's orders in the same underlying that are planned, open or have just ended."""
    day_total: Decimal = Decimal(0)
    """The dollars at risk that count for today, without this order's."""
    now: UtcTime


class Judgement(NamedTuple):
    """What the gate has found of an order that breaks no rule."""

    effect: PlanEffect
    opens: tuple[bool, ...] = ()
    risk: Decimal | None = None
    """0 for an order that reduces."""
    dollars: Decimal | None = None
    """What FOLIOCAST_APPROVE_OVER is compared with: the risk, or the value of an order that reduces."""
    held_before: tuple[Decimal, ...] = ()


def judge(order: GatedOrder, situation: Situation) -> Judgement:
    """Raises `not_allowed` for a broken rule, and `rejected` for an order that the holdings do not permit."""
    limits.check_halt(situation.restrictions.halt, may_reduce=True)
    if situation.restrictions.any_set or order.at_broker:
        return _judged(order, situation)
    # Nothing binds it, and its backend checks the holdings itself. So this only tells what it can.
    with contextlib.suppress(Failure):
        return _judged(order, situation)
    effect = _in_words(order, PlanEffect(effect="", needs_approval=False), situation.market_cost, None)
    return Judgement(effect, order.opens, order.risk)


def _judged(order: GatedOrder, situation: Situation) -> Judgement:
    snapshot = situation.snapshot
    if isinstance(snapshot, Failure):
        raise limits.no_snapshot(snapshot)
    symbol = order.order.symbol
    positions = risk.positions_in(snapshot, symbol)
    held = risk.quantities_of(positions)
    if held is None:
        raise Unchecked(f"The backend does not say how much of {symbol} the account holds.")

    opens = terms.opens_of(order.order, held)
    unpriced = terms.terms_of(order, opens)
    others = commitments(order, situation.own_orders, snapshot, held, situation.now)
    _check_fits(unpriced, others, held)
    priced = risk.at_counted_price(unpriced, order.order, situation.market_cost)
    need = risk.account_with(held, [other.terms for other in others if other.is_placed]).need(priced or unpriced)

    rules = situation.restrictions.rules
    at_risk: Decimal | None = None
    if need.reduces:
        at_risk = Decimal("0.00")
        dollars = risk.value_of(unpriced, order.order, situation.market_cost)
    else:
        if priced is not None and not need.uncovers_calls:
            at_risk = order.order.amount or risk.dollars_at_risk(priced, need)
        dollars = at_risk
        limits.check_halt(situation.restrictions.halt, may_reduce=False)
        if rules.any_set:
            limits.check_symbol(rules, symbol)
            at_risk = _require_known_risk(at_risk, symbol, situation, is_unlimited=need.uncovers_calls)
            limits.check_order(rules, at_risk)
            if at_risk:
                limits.check_day(rules, at_risk, situation.day_total)
            if at_risk and rules.max_position_pct is not None:
                exposure = risk.exposure(positions, held, others)
                limits.check_position(rules, at_risk, exposure, snapshot.summary.equity, symbol)

    market = None if situation.market_cost is None else abs(situation.market_cost)
    is_short_sale = order.order.side == "sell_short" and order.order.option_type is None
    largest_loss = None
    if priced and at_risk and not is_short_sale:
        largest_loss = risk.largest_loss(priced, need)
    effect = PlanEffect(
        effect="",
        needs_approval=needs_approval(rules.approve_over, dollars),
        reduces=need.reduces,
        dollars_at_risk=at_risk,
        largest_loss=largest_loss,
        positions_after=_positions_after(order, unpriced, held, snapshot, market),
        equal_order=_equal_order(order, snapshot),
    )
    held_before = tuple(held.get(leg.instrument.key, Decimal(0)) for leg in unpriced.legs)
    last_price = None if order.order.legs else terms.last_price(Instrument.of(order.order), snapshot)
    effect = _in_words(order, effect, situation.market_cost, last_price)
    return Judgement(effect, opens, at_risk, dollars, held_before)


def needs_approval(approve_over: Decimal | None, dollars: Decimal | None) -> bool:
    if approve_over is None:
        return False
    return approve_over == 0 or dollars is None or dollars > approve_over


def _check_fits(order: OrderTerms, others: Sequence[Commitment], held: Quantities) -> None:
    """Someone else's order that seems to open a position may only be the exit of another, so it forbids nothing."""
    placed = [
        other.terms
        for other in others
        if other.is_placed and (other.is_own or not all(leg.opens for leg in other.terms.legs))
    ]
    cancellable = {leg.trade_id for other in others if other.can_be_cancelled for leg in other.terms.legs}
    check_holdings(order, placed, lambda instrument: held.get(instrument.key, Decimal(0)), cancellable)


def _require_known_risk(at_risk: Decimal | None, symbol: str, situation: Situation, *, is_unlimited: bool) -> Decimal:
    if is_unlimited:
        raise limits.not_allowed(
            f"This order would leave a written call on {symbol} with nothing to cover it, and that risk has no "
            "limit. Shares or calls that a working order would sell are no cover."
        )
    if at_risk is not None:
        return at_risk
    failure = situation.price_failure
    cause = str(failure) if failure else "There is no bid or ask. A purchase with a `limit_price` needs none."
    raise Unchecked(f"It adds risk, and has no price. {cause}", failure.retry_after_s if failure else None)


def _positions_after(
    order: GatedOrder, order_terms: OrderTerms, held: Quantities, snapshot: Snapshot, market: Decimal | None
) -> tuple[PositionAfter, ...]:
    equity = snapshot.summary.equity
    positions = []
    for leg in order_terms.legs:
        quantity = tidy(held.get(leg.instrument.key, Decimal(0)) + leg.change)
        price = terms.last_price(leg.instrument, snapshot)
        if price is None and not order_terms.is_spread:  # a spread's price is that of none of its legs
            price = market or order.plan.price
        weight = None
        if price is not None and equity is not None and equity > 0:
            weight = cents(100 * worth(leg.instrument, quantity, price) / equity)
        positions.append(PositionAfter(quantity=quantity, weight_pct=weight, **leg.instrument.fields()))
    return tuple(positions)


def _equal_order(order: GatedOrder, snapshot: Snapshot) -> str | None:
    own_ids = order.ids
    working: dict[str, list[PendingTrade]] = defaultdict(list)
    for row in snapshot.pending_trades:
        if row.stage == "working" and not is_of(row, own_ids):
            working[row.order_id or row.trade_id].append(row)
    wanted = Counter(map(_terms_of_row, terms.pending_rows(order, "working")))
    for order_id, rows in working.items():
        if Counter(map(_terms_of_row, rows)) == wanted:
            return order_id if len(rows) > 1 else rows[0].trade_id
    return None


def _terms_of_row(row: PendingTrade) -> tuple[object, ...]:
    size = row.amount or row.quantity
    return key_of(row), row.side, size, row.limit_price, row.stop_price, row.net_limit_price


def _in_words(
    order: GatedOrder, effect: PlanEffect, market_cost: Decimal | None, last_price: Decimal | None
) -> PlanEffect:
    is_estimate = order.at_broker and order.order.order_type == "market"
    text = wording.effect_text(order.order, order.plan, effect, market_cost, last_price)
    if is_estimate:
        text += " The price is an estimate: a market order fills at whatever the market then is."
    return replace(effect, effect=text, price_is_estimate=is_estimate)
