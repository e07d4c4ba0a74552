"""What a confirm or a cancel answers, for an order in a given state."""

from schemas.errors import Failure, printable
from schemas.gated_orders import GatedOrder
from schemas.trading import Cancellation, Execution, OrderProgress, Outcome

REPEAT_THE_CALL = "This call has changed nothing, and cannot tell what an earlier one did. Repeat it."
_PLAN_AGAIN = "Plan it again if you want it."


def to_confirm(order: GatedOrder) -> Execution | OrderProgress:
    """For one that has been sent, or has ended. If nothing was filled, that is raised."""
    answer = order.execution or order.progress
    if answer is not None:
        return answer
    if order.state == "denied":
        raise Failure("not_allowed", "A person refused this order, and nothing was sent. Do not plan it again unasked.")
    if not order.has_ended:
        raise in_doubt("The broker has taken it, but its state cannot be read just now.")
    advice = "" if order.state == "replaced" or "again" in order.reason else _PLAN_AGAIN
    raise Failure("rejected", f"The order ended, and nothing was filled. {order.reason} {advice}".rstrip())


def to_cancel(order: GatedOrder) -> Outcome:
    if order.state == "replaced":
        raise Failure("rejected", f"This order cannot be cancelled here any more. {order.reason}")
    if order.answer is not None:
        return order.answer
    if not order.has_ended:
        raise in_doubt("It cannot be cancelled until the broker lists it.")
    return Cancellation(trade_id=order.trade_id, status="cancelled", cancelled_at=order.ended_at)


def lapsed(order: GatedOrder) -> Failure:
    cause = "The plan has expired" if order.approval is None else "The order waited for over an hour, and has expired"
    return Failure("rejected", f"{cause}. Nothing was sent. {_PLAN_AGAIN}")


def unknown(trade_id: str) -> Failure:
    return Failure("rejected", f"There is no plan {printable(trade_id, 60)}, or it has expired. Call plan_trade first.")


def in_doubt(cause: str, retry_after_s: float | None = None) -> Failure:
    message = f"This order was sent, and its outcome is not known yet. {_of_a_sent_order(cause)}"
    return Failure("outcome_unknown", message, retry_after_s)


def unreadable(failure: Failure) -> Failure:
    """For an order that is known to be placed."""
    message = f"This order was placed, and its present state cannot be read. {_of_a_sent_order(str(failure))}"
    return Failure(failure.code, message, failure.retry_after_s)


def _of_a_sent_order(cause: str) -> str:
    """A cause may say that nothing was sent, and mean only the last request."""
    return f"{cause.replace(' Nothing was sent.', '')} Do not plan it again. Repeat this call."
