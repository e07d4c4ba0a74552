"""G8 and G10, judged from what the venue received, the prices, the person's acts and the agents' answers.

It uses none of the product's code. It cannot see which price the gate used, so it takes the most lenient one that was
quoted while the order was being confirmed.
"""

import math
import re
from collections import Counter
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from tests.simulation.orders.record import HALF_SPREAD

NEW_YORK = ZoneInfo("America/New_York")
APPROVAL_HOLDS = 15 * 60
LARGEST_MOVE = Decimal("0.01")
SHORT_MARGIN = Decimal("1.5")
IN_FLIGHT = 1
"""A call may share a read that began this many seconds before it."""
ROUNDING = 0.002
"""The audit trail's times are rounded."""


def check(record):
    orders = [order for order in record.orders if order.request]
    check_sent_once(record, orders)
    for order in orders:
        check_audited(record, order)
        check_halts(record, order)
        check_holdings(record, order)
        check_approval(record, order)
        if not reduces(record, order):
            check_limits(record, order, orders)
    by_trade_id = {order.request.trade_id: order for order in orders}
    for call in record.calls:
        if call.answer and call.verb != "plan":
            check_answer(call, by_trade_id.get(call.trade_id))


def counts(record):
    """How often each thing happened, which shows whether runs reach the cases that the checks are about."""
    found = Counter(f"{call.verb}: {_result(call)}" for call in record.calls)
    found.update(f"request: {request.fate}" for request in record.requests)
    found.update(f"person: {act.verb}" for act in record.acts if act.outcome == "done")
    found["gateway died"] = record.deaths
    found["run across midnight"] = int(_day(record.calls[0].began) != _day(record.calls[-1].began))
    for order in record.orders:
        found[f"order: {record.venue}" if order.request else "order: the owner's"] += 1
        if order.request:
            found[f"order ended: {order.state}"] += 1
            found["order: approved"] += bool(_acts(record, "approve", order))
            found["order: sent again"] += record.venue != "platform" and len(_requests(record, order)) > 1
    for call in record.calls:
        reason = re.search(r"FOLIOCAST_\w+|halted|A person refused|Cannot sell", (call.answer or {}).get("message", ""))
        if reason and call.verb == "confirm":
            found[f"confirm refused: {reason[0]}"] += 1
    return +found


def check_sent_once(record, orders):
    for trade_id, count in Counter(order.request.trade_id for order in orders).items():
        assert count == 1, f"G8: {trade_id} exists {count} times at the venue"
    # At a platform a confirm is also how an order's state is asked for, so only those that placed one are judged.
    requests = [order.request for order in orders] if record.venue == "platform" else record.requests
    for request in requests:
        is_asked = (request.call.verb, request.call.trade_id) == ("confirm", request.trade_id)
        assert is_asked, f"G8: {request.trade_id} was sent unasked, during {request.call}"
    sends = Counter(id(request.call) for request in requests)
    for request in requests:
        assert sends[id(request.call)] == 1, f"G8: {request.trade_id} was resent unasked"


def check_audited(record, order):
    assert _audited_at(record, order) is not None, f"G10 audit: no line came before {order}"


def check_halts(record, order):
    """An order that was checked before a halt returned may still arrive."""
    checked = max(order.request.call.began, _audited_at(record, order) - ROUNDING)
    changes = [act for act in record.acts if act.verb.startswith(("halt", "resume"))]
    for halt in changes:
        if halt.verb == "resume" or halt.outcome != "done" or halt.ended >= checked:
            continue
        later = [act for act in changes if act is not halt and act.ended >= halt.began]
        if any(act.verb != "halt all" and act.began <= order.request.left for act in later):
            continue
        assert halt.verb == "halt reducing" and reduces(record, order), f"G10 halt: {halt} did not stop {order}"


def check_holdings(record, order):
    """No order crosses zero, even if every other that closes the same holding fills.

    The gate cannot know what the owner has done since its snapshot, so that is left out.
    """
    terms = order.terms
    if not reduces(record, order):
        return
    known_until = _snapshot_from(record, order)
    closable = -terms.sign * record.held_at(terms.symbol, _just_before(order))
    for other in record.orders:
        if other is order or other.terms.symbol != terms.symbol:
            continue
        if other.terms.side == terms.side and (other.request or other.arrived < known_until):
            closable -= other.unfilled(_just_before(order))
        if other.request is None and other.filled(order.arrived) > other.filled(known_until):
            if terms.side == "buy":
                return  # only the owner's late sale has made the position short
            closable += other.filled(order.arrived) - other.filled(known_until) if other.terms.sign < 0 else 0
    assert terms.quantity <= closable, f"G10 holdings: only {closable} could be closed by {order}"


def check_approval(record, order):
    rejections = [act for act in _acts(record, "reject", order) if act.outcome == "done"]
    assert not rejections, f"G10 approval: a person rejected {order}"
    threshold = record.rules.get("approve_over")
    is_reducing = reduces(record, order)
    dollars = order.terms.quantity * _lowest_price(record, order) if is_reducing else risk(record, order)
    if threshold is None or dollars <= threshold:
        return
    request = order.request
    given = [act for act in _acts(record, "approve", order) if act.outcome != "refused" and act.began < request.left]
    assert given, f"G10 approval: nobody approved {order}"
    given = [act for act in given if request.call.began - act.ended <= APPROVAL_HOLDS]
    assert given, f"G10 approval: it was over 15 minutes old for {order}"
    if order.terms.is_market and not is_reducing:
        shown = [Decimal(re.search(r"at the market, now (\d+(\.\d+)?)", act.shown)[1]) for act in given]
        moves = [order.terms.sign * (price - was) / was for was in shown for price in _prices(record, order)]
        assert min(moves) <= LARGEST_MOVE, f"G10 approval: the price had moved from {shown} for {order}"


def check_limits(record, order, orders):
    rules = record.rules
    symbol = order.terms.symbol
    assert symbol in rules.get("symbols", [symbol]), f"G10 symbols: {order}"
    assert risk(record, order) <= rules.get("max_order", math.inf), f"G10 max_order: {order}"
    counted = [other for other in orders if other.arrived <= order.arrived and not reduces(record, other)]
    if "max_daily" in rules:
        total = sum(risk(record, other) * _share_of_day(other, order.arrived) for other in counted)
        assert total <= rules["max_daily"], f"G10 max_daily: the day came to {total:.2f} with {order}"
    if "max_position_pct" in rules:
        exposure = _exposure(record, order, [other for other in counted if other.terms.symbol == symbol])
        limit = _highest_equity(record, order) * rules["max_position_pct"] / 100
        assert exposure <= limit, f"G10 max_position_pct: {exposure:.2f} is over {limit:.2f} with {order}"


def check_answer(call, order):
    """`order` is what the venue holds under the call's id at the end of the run, if anything."""
    answer = call.answer
    result = _result(call)
    untrue = f"G8 answer: {call} is untrue of {order}"
    has_effect = order is not None and (bool(order.fills) or order.ended > call.ended)
    if result in ("executed", "working", "partially_filled"):
        assert order is not None and order.arrived <= call.ended, untrue
    if result == "executed":
        assert order.filled(call.ended) == order.terms.quantity == answer["quantity"], untrue
        paid = sum(fill.quantity * fill.price for fill in order.fills)
        assert abs(paid / order.terms.quantity - answer["executed_price"]) < Decimal("0.001"), untrue
    elif result == "working":
        assert order.ended >= call.began - IN_FLIGHT, untrue
        assert answer["filled_quantity"] <= order.filled(call.ended), untrue
    elif result == "partially_filled":
        assert order.ended <= call.ended and answer["filled_quantity"] == order.filled(), untrue
    elif result == "cancelled":
        assert not has_effect, untrue
    elif call.verb == "confirm" and result != "outcome_unknown" and has_effect:
        assert order.request.call is not call, untrue
        says_unsent = re.search(r"nothing was( sent| traded|\.)", answer.get("message", ""), re.IGNORECASE)
        if says_unsent or result in ("rejected", "not_allowed", "awaiting_approval"):
            # An agent takes these as said of the order. Only a call that overlaps this one may have sent it.
            assert order.request.left >= call.began, untrue


def reduces(record, order):
    if order.terms.side == "buy":
        return record.held_at(order.terms.symbol, _just_before(order)) < 0
    return order.terms.side == "sell"


def risk(record, order):
    """The dollars at risk of an order that does not reduce."""
    terms = order.terms
    if terms.side == "buy" and terms.limit:
        return terms.quantity * terms.limit
    price = max(min(_prices(record, order)), terms.limit or 0, terms.stop or 0)
    return terms.quantity * price * (1 if terms.side == "buy" else SHORT_MARGIN)


def _share_of_day(order, time):
    """An order counts on each day that it is open. Its unfilled part is given back to the day on which it ends."""
    if order.ended > time:
        return 1
    if _day(order.ended) < _day(time):
        return 0
    return order.filled() / order.terms.quantity


def _exposure(record, order, counted):
    """The least that the position and the open orders in the order's symbol can have been worth."""
    symbol = order.terms.symbol
    time = _just_before(order)
    since = _snapshot_from(record, order)
    owners = [other for other in record.orders if other.request is None and other.terms[:2] == (symbol, "buy")]
    unknown = sum(other.filled(time) - other.filled(since) for other in owners)
    shares = max(0, abs(record.held_at(symbol, time)) - unknown)
    price = min(prices[symbol] for prices in _prices_between(record, since, time))
    worth = shares * price
    for other in counted:
        each = risk(record, other) / other.terms.quantity
        worth += each * (other.terms.quantity if other is order else other.unfilled(time))
        # What has filled since the snapshot was counted as an order, which can be less than it is now worth.
        worth -= max(0, price - each) * (other.filled(time) - other.filled(since))
    return worth


def _highest_equity(record, order):
    since = _snapshot_from(record, order)
    fills = [fill.time for other in record.orders for fill in other.fills if since < fill.time <= order.arrived]
    return max(
        record.cash_at(time) + sum(record.held_at(symbol, time) * price for symbol, price in prices.items())
        for time in [since, *fills]
        for prices in _prices_between(record, since, order.arrived)
    )


def _prices(record, order):
    """Each ask, or for a sale each bid, that the order can have been judged at."""
    if order.locked_price:
        return [order.locked_price]
    last_sent = max(request.left for request in _requests(record, order))
    until = order.request.left if record.venue == "platform" else last_sent
    quoted = _prices_between(record, _reads_from(record, order), until)
    return [prices[order.terms.symbol] + order.terms.sign * HALF_SPREAD for prices in quoted]


def _lowest_price(record, order):
    return min(*_prices(record, order), order.terms.limit or math.inf)


def _prices_between(record, start, end):
    at_start = [prices for time, prices in record.prices if time <= start][-1]
    return [at_start, *(prices for time, prices in record.prices if start < time <= end)]


def _reads_from(record, order):
    """When the reads for the order's check began at the earliest. A gateway that froze may have held their replies."""
    start = order.request.call.began - IN_FLIGHT
    return min([start, *(began - IN_FLIGHT for began, ended in record.freezes if began <= start <= ended)])


def _snapshot_from(record, order):
    return _reads_from(record, order) - record.snapshot_age


def _audited_at(record, order):
    request = order.request
    times = [time for time, *line in record.audit if line == ["sent", request.trade_id]]
    return min(
        (time for time in times if request.call.began - ROUNDING <= time <= request.left + ROUNDING), default=None
    )


def _requests(record, order):
    return [request for request in record.requests if request.trade_id == order.request.trade_id]


def _acts(record, verb, order):
    return [act for act in record.acts if (act.verb, act.trade_id) == (verb, order.request.trade_id)]


def _just_before(order):
    """A platform fills a market order in the instant that it arrives."""
    return math.nextafter(order.arrived, 0)


def _result(call):
    if call.answer is None:
        return "no answer"
    return call.answer.get("status") or call.answer["code"]


def _day(time):
    return datetime.fromtimestamp(time, NEW_YORK).date()
