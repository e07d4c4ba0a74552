"""The tools that trade."""

from typing import TYPE_CHECKING, NamedTuple

from mcp_gateway import answers
from mcp_gateway.tools.tool import DATE_SCHEMA, Arguments, Tool
from portfolio.deadline import Deadline
from schemas.instruments import OPTION_TYPES, SIDES
from schemas.orders import Order
from schemas.rules import arguments
from schemas.rules.order_validation import validate_order

if TYPE_CHECKING:
    from portfolio.service import AccountService


async def _plan_trade(service: "AccountService", order: Order, deadline: Deadline) -> str:
    return answers.trade_text(await service.plan(order, deadline))


PLAN_TRADE = Tool(
    name="plan_trade",
    title="Plan a trade",
    description=(
        "Step 1 of 2. Locks a price for 60 s and reserves the buying power or the holding. Nothing is bought or "
        "sold until execute_trade confirms the returned trade_id. Buys fill at the ask and sells at the bid; "
        "there are no limit orders. For an option, give the underlying as `symbol` and all of option_type, "
        "strike and expiration. One contract is 100 shares, and `price` is per share. Each call makes a new plan. "
        "`delayed: true` means that the price is not real-time."
    ),
    properties={
        "symbol": {"type": "string", "description": "Ticker, such as SPY"},
        "side": {"type": "string", "enum": list(SIDES)},
        "quantity": {"type": "integer", "minimum": 1, "description": "Whole shares or contracts"},
        "option_type": {"type": "string", "enum": list(OPTION_TYPES)},
        "strike": {"type": "number"},
        "expiration": DATE_SCHEMA,
    },
    required=("symbol", "side", "quantity"),
    parse=validate_order,
    run=_plan_trade,
    read_only=False,
    idempotent=False,
)


class _Decision(NamedTuple):
    trade_id: str
    action: str


def _parse_decision(given: Arguments) -> _Decision:
    trade_id = arguments.trade_id("trade_id", given.get("trade_id"))
    action = arguments.choice("action", given.get("action"), ("confirm", "cancel"))
    return _Decision(trade_id, action)


async def _execute_trade(service: "AccountService", decision: _Decision, deadline: Deadline) -> str:
    if decision.action == "confirm":
        return answers.trade_text(await service.confirm(decision.trade_id, deadline))
    return answers.trade_text(await service.cancel(decision.trade_id, deadline))


EXECUTE_TRADE = Tool(
    name="execute_trade",
    title="Confirm or cancel a planned trade",
    description=(
        "Step 2 of 2. `confirm` makes the planned trade at its locked price, which moves money and cannot be "
        "undone. `cancel` drops the plan. A trade_id executes at most once, so after an `outcome_unknown` error "
        "repeat this same call; do not plan the trade again."
    ),
    properties={
        "trade_id": {"type": "string", "description": "From plan_trade"},
        "action": {"type": "string", "enum": ["confirm", "cancel"]},
    },
    required=("trade_id", "action"),
    parse=_parse_decision,
    run=_execute_trade,
    read_only=False,
    destructive=True,
)
