"""A confirm that may ask the client's user for approval, by elicitation.

The question has a secret that is good for one answer. It is kept in the database, so any gateway can take that answer.
"""

import asyncio
import logging
from typing import TYPE_CHECKING

from mcp import MCPError, types
from pydantic import ValidationError

from mcp_gateway.client_call import ClientCall
from portfolio.deadline import Deadline
from portfolio.results import TradeResult
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable, Failure, printable
from schemas.gated_orders import GatedOrder
from schemas.trading import AwaitingApproval

if TYPE_CHECKING:
    from portfolio.orders.oversight import Oversight
    from portfolio.service import AccountService

log = logging.getLogger(__name__)

ANSWER_SECONDS = 120.0
"""How long a call of the older protocol stays open for its user's answer. The order goes on waiting after that."""
QUESTION = "approval"
FORM: types.ElicitRequestedSchema = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Send this order", "default": False}},
    "required": ["approve"],
}


async def confirm(
    service: "AccountService", trade_id: str, deadline: Deadline, client: ClientCall
) -> TradeResult | types.InputRequiredResult:
    """It asks at most once. Only the gate sends an order, and only if the database holds its approval."""
    if service.approves_in_client and client.brings_answer:
        answer = (client.params.input_responses or {}).get(QUESTION)
        if client.params.request_state is not None:
            await _record(service, trade_id, client.params.request_state, answer, deadline, client)
        return await service.confirm(trade_id, deadline, by=client.by)

    result = await service.confirm(trade_id, deadline, by=client.by)
    if not (isinstance(result.answer, AwaitingApproval) and service.approves_in_client and client.can_show_form):
        return result
    try:
        async with asyncio.timeout(deadline.left()):
            oversight, account = await _oversight(service, deadline, client)
            order, secret = await oversight.prompt(account, trade_id)
    except (Failure, DatabaseUnavailable, TimeoutError) as error:
        log.warning("The client's user was not asked to approve %s: %r", printable(trade_id), error)
        return result

    message = _question(order, account)
    if client.is_asked_by_result:  # if its prompt fails, it does not call again, and the order goes on waiting
        request = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=FORM))
        return types.InputRequiredResult(input_requests={QUESTION: request}, request_state=secret)
    answer = await _ask_and_wait(message, client)
    if answer is None:
        return result
    deadline = service.new_deadline()  # the time that a person takes is not the call's
    await _record(service, trade_id, secret, answer, deadline, client)
    return await service.confirm(trade_id, deadline, by=client.by)


def _question(order: GatedOrder, account: AccountRef) -> str:
    approval = order.approval
    assert approval is not None
    name = printable(approval.account_name or account.account_id)
    return f"Approve this order in {name}, a {printable(approval.mode)} account?\n{printable(approval.text, 2000)}"


async def _ask_and_wait(message: str, client: ClientCall) -> types.ElicitResult | None:
    """None if the client fails, or gives no answer in time."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await client.context.session.elicit_form(message, FORM, client.context.request_id)
    except (MCPError, ValidationError, TimeoutError) as error:
        log.warning("The client did not answer a request for approval (%s).", type(error).__name__)
        return None


def _decision(answer: object) -> bool | None:
    """None unless the answer is a clear yes or no. Some clients accept a form without having shown it."""
    if not isinstance(answer, types.ElicitResult):
        return None
    if answer.action == "decline":
        return False
    approve = (answer.content or {}).get("approve")
    return approve if answer.action == "accept" and isinstance(approve, bool) else None


async def _record(
    service: "AccountService", trade_id: str, secret: str, answer: object, deadline: Deadline, client: ClientCall
) -> None:
    """An answer to no open question changes nothing. The confirm that follows tells the order's state."""
    try:
        async with asyncio.timeout(deadline.left()):
            oversight, account = await _oversight(service, deadline, client)
            await oversight.answer_prompt(account, trade_id, secret, _decision(answer))
    except (DatabaseUnavailable, TimeoutError):
        message = "The user's answer could not be stored in the database. Nothing was sent. Repeat this call."
        raise Failure("backend_unavailable", message, 1) from None
    except Failure as failure:
        if failure.code != "rejected":
            raise
        log.warning("An answer about %s was ignored. %s", printable(trade_id), failure)


async def _oversight(
    service: "AccountService", deadline: Deadline, client: ClientCall
) -> tuple["Oversight", AccountRef]:
    gate = await service.gate()
    return gate.oversight(f"the prompt of {client.by}"), await gate.account(deadline)
