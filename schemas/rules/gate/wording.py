"""Orders and rules in plain words, for the person who approves them and for the audit trail."""

from decimal import Decimal

from schemas.gated_orders import GatedOrder
from schemas.instruments import Instrument, Side, signed
from schemas.order_rules import OrderRules
from schemas.orders import Order, OrderSide, plain_side
from schemas.rules.gate.terms import parts_of
from schemas.rules.holdings import cents, worth
from schemas.trading import Plan, PlanEffect


def dollars(amount: Decimal) -> str:
    return f"${cents(amount):,f}"


def order_text(order: Order, plan: Plan | None = None) -> str:
    """Such as "Buy 10 SPY for at most 500, good for the day"."""
    together = ", together," if order.legs else ""
    return f"{_what(order)}{together} {_at_which_price(order, plan)}"


def effect_text(
    order: Order, plan: Plan, effect: PlanEffect, market_cost: Decimal | None, last_price: Decimal | None
) -> str:
    """`market_cost` is from a quote, and negative if the order brings money in. `last_price` is from the snapshot."""
    if order.order_type == "market":
        total, about_price = plan.total, _at_its_price(plan)
    elif market_cost is None:
        total, about_price = plan.total, _without_a_quote(order, plan, last_price)
    else:
        total, about_price = _against_the_market(order, plan, market_cost)
    sentences = [f"{order_text(order, plan)}.", *about_price]
    if effect.reduces:
        sentences.append("It only reduces a position.")
    elif effect.dollars_at_risk == 0:
        sentences.append("It needs no collateral, but what covers it may have to be given up at the strike.")
    elif effect.dollars_at_risk is not None and effect.dollars_at_risk != total:
        sentences.append(f"It counts as {dollars(effect.dollars_at_risk)} at risk.")
    if order.side == "sell_short" and order.option_type is None:
        sentences.append("A short stock can lose without limit.")
    elif effect.largest_loss and effect.largest_loss != total:
        sentences.append(f"It can lose up to {dollars(effect.largest_loss)}.")
    if effect.positions_after:
        held = [_held(Instrument.of(each), each.quantity, each.weight_pct) for each in effect.positions_after]
        sentences.append(f"Afterwards the account holds {' and '.join(held)}.")
    if effect.equal_order:
        sentences.append(f"An equal order, {effect.equal_order}, is already working.")
    return " ".join(sentences)


def outcome_text(order: GatedOrder) -> str:
    """For an order that its backend has spoken of."""
    what = _what(order.order)
    if order.execution is not None:
        return f"{what}: filled {order.filled_quantity:,f} at {order.execution.executed_price:,f}."
    filled = f"{order.filled_quantity:,f} filled" if order.filled_quantity else "nothing filled"
    if order.has_ended:
        return f"{what}: ended with {filled}. {order.reason}".strip()
    return f"{what}: working, with {filled}."


def rules_text(rules: OrderRules) -> str:
    parts = []
    if rules.max_order is not None:
        parts.append(f"at most {dollars(rules.max_order)} in one order")
    if rules.max_daily is not None:
        parts.append(f"at most {dollars(rules.max_daily)} in a day")
    if rules.max_position_pct is not None:
        parts.append(f"at most {rules.max_position_pct:f}% of equity in one underlying")
    if rules.symbols is not None:
        parts.append(f"new positions only in {', '.join(rules.symbols)}")
    if rules.approve_over:
        parts.append(f"approval over {dollars(rules.approve_over)}")
    elif rules.approve_over is not None:
        parts.append("approval of every order")
    return "; ".join(parts) or "none"


def _at_its_price(plan: Plan) -> list[str]:
    return [] if plan.total is None else [f"At that price it {_comes_to(plan.side, plan.total)}."]


def _without_a_quote(order: Order, plan: Plan, last_price: Decimal | None) -> list[str]:
    """A last price is no bid or ask, so it tells neither whether the order fills nor for how much."""
    if last_price is None:
        return _at_its_price(plan)
    last = f"The last price was {last_price:,f}"
    if order.stop_price is None or _waits_for_stop(order, signed(plan.side, last_price)):
        return [*_at_its_price(plan), f"{last}."]
    if order.limit_price is not None:
        return [*_at_its_price(plan), f"{last}, which has reached its stop."]
    return [f"{last}, which has reached its stop. So it may fill at once, at whatever the market then is."]


def _waits_for_stop(order: Order, cost: Decimal) -> bool:
    return order.stop_price is not None and cost < signed(plain_side(order.side), order.stop_price)


def _against_the_market(order: Order, plan: Plan, market_cost: Decimal) -> tuple[Decimal | None, list[str]]:
    """What the order comes to, and the words for that. One that need not wait fills at the market, not at its price."""
    market = f"{'a net ' if order.legs else ''}{abs(market_cost):,f}"
    waits_for_stop = _waits_for_stop(order, market_cost)
    waits_for_limit = order.limit_price is not None and market_cost > signed(plain_side(order.side), order.limit_price)
    if waits_for_stop or waits_for_limit:
        sentences = [*_at_its_price(plan), f"The market is now {market}."]
        if order.stop_price is not None and not waits_for_stop:
            sentences.append("Its stop is already reached, so it waits only for its limit.")
        return plan.total, sentences

    reached = {"stop": "stop is", "limit": "limit is", "stop_limit": "stop and its limit are"}[order.order_type]
    total = worth(parts_of(order)[0].instrument, plan.quantity, abs(market_cost))
    return total, [
        f"Its {reached} already reached, so it can fill at once.",
        f"At the market, now {market}, it {_comes_to('buy' if market_cost > 0 else 'sell', total)}.",
    ]


def _comes_to(side: Side, total: Decimal) -> str:
    return f"{'costs' if side == 'buy' else 'brings in'} {dollars(total)}"


def _what(order: Order) -> str:
    if order.amount is not None:
        return f"{_verb(order.side, Instrument.of(order)).capitalize()} {dollars(order.amount)} of {order.symbol}"
    assert order.quantity is not None
    legs = [
        f"{_verb(part.side, part.instrument)} {order.quantity * part.ratio:,f} {part.instrument}"
        for part in parts_of(order)
    ]
    text = " and ".join(legs)
    return text[0].upper() + text[1:]


def _verb(side: OrderSide, instrument: Instrument) -> str:
    if side != "sell_short":
        return side
    return "write" if instrument.is_option else "sell short"


def _at_which_price(order: Order, plan: Plan | None) -> str:
    if order.order_type == "market":
        if plan is None or plan.price is None:
            return "at the market"
        return f"at the market, now {'a net ' if order.legs else ''}{plan.price:,f}"
    terms = []
    if order.stop_price is not None:
        terms.append(f"once the price {'rises' if order.side == 'buy' else 'falls'} to {order.stop_price:,f}")
    if order.limit_price is None:
        terms.append("at the market")
    else:
        bound = "at most" if order.side == "buy" else "at least"
        terms.append(f"for {bound} {'a net ' if order.legs else ''}{order.limit_price:,f}")
    terms.append("good for the day" if order.time_in_force == "day" else "good until cancelled")
    return ", ".join(terms)


def _held(instrument: Instrument, quantity: Decimal, weight_pct: Decimal | None) -> str:
    if not quantity:
        return f"no {instrument}"
    text = f"{abs(quantity):,f} {instrument}{' short' if quantity < 0 else ''}"
    return text if weight_pct is None else f"{text} ({abs(weight_pct):f}% of equity)"
