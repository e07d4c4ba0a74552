"""Asking a person, and how long and how far their approval holds."""

import shlex
from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from schemas.gated_orders import Approval, GatedOrder
from schemas.rules.alert_text import inert
from schemas.rules.gate.judging import Judgement
from schemas.times import NewYorkTime, UtcTime
from schemas.trading import AwaitingApproval

WAITS_FOR = timedelta(hours=1)
HOLDS_FOR = timedelta(minutes=15)
LARGEST_MOVE = Decimal("0.01")
MAX_WAITING = 50
MOST_NOTIFIED_IN_AN_HOUR = 50
"""Both are for one account, so that an agent cannot bury its owner."""
_NOTIFICATION = "approval"


def asked(
    order: GatedOrder, judgement: Judgement, market_cost: Decimal | None, name: str | None, mode: str, now: UtcTime
) -> GatedOrder:
    approval = Approval(
        asked_at=now,
        text=judgement.effect.effect,
        account_name=name,
        mode=mode,
        dollars=judgement.dollars,
        reduces=bool(judgement.effect.reduces),
        market_cost=market_cost,
    )
    return replace(order, state="awaiting_approval", approval=approval, lapses_at=UtcTime.of(now + WAITS_FOR))


def approved(order: GatedOrder, now: UtcTime) -> GatedOrder:
    """The order outlives its approval, so that an agent which comes too late can have it asked for again."""
    assert order.approval is not None
    approval = replace(order.approval, approved_at=now, prompt_key=None)
    return replace(order, state="approved", approval=approval, lapses_at=UtcTime.of(now + WAITS_FOR))


def why_not_waiting(order: GatedOrder, now: UtcTime) -> str | None:
    """A sentence for the person who wants to decide on it. None if they can."""
    if order.has_lapsed(now):
        return f"{order.trade_id} has expired. Nothing was sent."
    if order.state == "awaiting_approval":
        return None
    states = {
        "planned": "is only a plan. It waits for approval once the agent confirms it",
        "approved": "is approved already",
        "denied": "was rejected already",
        "cancelled": "was cancelled",
    }
    return f"{order.trade_id} {states.get(order.state, 'has been sent already')}."


def has_lapsed(order: GatedOrder, now: UtcTime) -> bool:
    """Whether the approval of an order that has one is too old."""
    assert order.approval is not None and order.approval.approved_at is not None
    return now - order.approval.approved_at > HOLDS_FOR


def why_void(order: GatedOrder, judgement: Judgement, market_cost: Decimal | None, now: UtcTime) -> str | None:
    """For an order that a person has approved. None if that still holds."""
    approval = order.approval
    assert approval is not None and approval.approved_at is not None
    if has_lapsed(order, now):
        return "Its approval is over 15 minutes old."
    if judgement.effect.reduces:
        return None
    if approval.reduces:
        return "It was approved as reducing a position, and no longer does."
    if (order.order.option_type or order.order.legs) and _has_grown(approval.dollars, judgement.dollars):
        return "It has more at risk than was approved."  # as when an option that covered it has been sold
    if order.order.order_type != "market":
        return None
    if market_cost is None or approval.market_cost is None:
        return "Its price cannot be compared with the one that was approved."
    if market_cost - approval.market_cost > LARGEST_MOVE * abs(approval.market_cost):
        return f"Its price has moved over 1% against the account, from {abs(approval.market_cost):,f}."
    return None


def _has_grown(approved: Decimal | None, now: Decimal | None) -> bool:
    return approved is None or now is None or now > approved * (1 + LARGEST_MOVE)


def waiting_answer(order: GatedOrder, void_because: str | None, *, is_notified: bool) -> AwaitingApproval:
    assert order.approval is not None
    message = (
        f"Nothing was sent. A person must approve this order: tell the user what it does, and that they can run "
        f"`{_command('approve', order)}` or `{_command('reject', order)}`. Never run either yourself. "
        "Once they have approved it, repeat this call within 15 minutes."
    )
    if not is_notified:
        message += (
            " Also tell them that a URL in this gateway's FOLIOCAST_NOTIFY has not been told: no running worker was "
            "started with it. For the embedded stack they run `foliocast down`, and the next call here starts it with "
            "that URL. The order goes on waiting."
        )
    return AwaitingApproval(
        trade_id=order.trade_id,
        status="awaiting_approval",
        symbol=order.plan.symbol,
        side=order.plan.side,
        quantity=order.plan.quantity,
        effect=order.approval.text,
        expires_at=order.lapses_at,
        message=f"{void_because} {message}" if void_because else message,
    )


def notification(order: GatedOrder, account_id: str) -> str:
    """For a person's phone or chat."""
    approval = order.approval
    assert approval is not None
    account = inert(approval.account_name or account_id)
    return (
        f"An order waits for your approval in {account}, a {approval.mode} account.\n"
        f"{inert(approval.text)}\n"
        f"Until {NewYorkTime.of(order.lapses_at):%H:%M} New York time: {inert(_command('approve', order))}"
    )


def notification_id(order: GatedOrder, unique: str) -> str:
    """It names the order and the time of asking, so that a worker can tell whether it is still worth sending."""
    assert order.approval is not None
    return f"{_NOTIFICATION} {unique} {order.approval.asked_at.isoformat()} {order.trade_id}"


def notified_order(event_id: str) -> tuple[str, UtcTime] | None:
    """The `trade_id` and the time in a `notification_id`. None for the id of any other message."""
    match event_id.split(" ", 3):
        case [kind, _, asked_at, trade_id] if kind == _NOTIFICATION:
            return trade_id, UtcTime.parse(asked_at)
    return None


def waits_since(order: GatedOrder, asked_at: UtcTime, now: UtcTime) -> bool:
    """Not if it has been asked about again, in other words."""
    return why_not_waiting(order, now) is None and order.approval is not None and order.approval.asked_at == asked_at


def _command(verb: str, order: GatedOrder) -> str:
    return f"foliocast {verb} {shlex.quote(order.trade_id)}"
