"""The tools: what a model is told about each, and what each does with its arguments.

A tool checks its arguments first and returns the work, so a bad call reaches neither NATS nor the backend.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mcp_gateway.policy import Call
from schemas import arguments

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

Arguments = Mapping[str, Any]
Work = Callable[["Desk", Call], Awaitable[str]]


@dataclass(frozen=True, kw_only=True)
class Tool:
    title: str
    description: str
    accept: Callable[[Arguments], Work]
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    read_only: bool = True
    destructive: bool = False
    idempotent: bool = True

    def listing(self, name: str) -> dict[str, Any]:
        required = {"required": list(self.required)} if self.required else {}
        return {
            "name": name,
            "title": self.title,
            "description": self.description,
            "inputSchema": {"type": "object", "properties": self.properties, **required},
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent,
            },
        }


async def status(desk: "Desk", call: Call) -> str:
    return (await desk.read(call)).status()


def _plan_trade(given: Arguments) -> Work:
    order = arguments.order(given)

    async def work(desk: "Desk", call: Call) -> str:
        return await (await desk.trader(call)).plan(order, call)

    return work


def _execute_trade(given: Arguments) -> Work:
    arguments.only(given, ("trade_id", "action"))
    trade_id = arguments.trade_id("trade_id", given.get("trade_id"))
    action = arguments.choice("action", given.get("action"), ("confirm", "cancel"))

    async def work(desk: "Desk", call: Call) -> str:
        return await (await desk.trader(call)).execute(trade_id, confirm=action == "confirm", call=call)

    return work


_DATE = {"type": "string", "description": "YYYY-MM-DD"}

TOOLS = {
    "portfolio_status": Tool(
        title="Portfolio status",
        description=(
            "The whole account in one fast call: cash, stock and option positions, pending trades, the last 20 "
            "trades, and totals. Call it to open a conversation and before each plan_trade. It is cheap, and it "
            "shows your own trades at once. `account.balance` is cash only: what the account is worth is "
            "`summary.equity`, and profit is `summary.total_pl` (today's: `summary.day_pl`). Never take balance "
            "minus starting_balance for profit: that counts every purchase as a loss. null means unknown, not 0. "
            "Tell the user of any `summary.warnings`. `freshness.age_ms` is the data's age, and `source: stale` "
            "means that the backend is failing. If `freshness.verified` is false, a trade may have landed while "
            "the figures were read: call again before you act on them."
        ),
        accept=lambda given: status,
    ),
    "plan_trade": Tool(
        title="Plan a trade",
        description=(
            "Step 1 of 2. Locks a price for 60 s and reserves the buying power or the holding. Nothing is bought or "
            "sold until execute_trade confirms the returned trade_id. Buys fill at the ask and sells at the bid; "
            "there are no limit orders. For an option, give the underlying as `symbol` and all of option_type, "
            "strike and expiration. One contract is 100 shares, and `price` is per share. Each call makes a new plan."
        ),
        properties={
            "symbol": {"type": "string", "description": "Ticker, such as SPY"},
            "side": {"type": "string", "enum": list(arguments.SIDES)},
            "quantity": {"type": "integer", "minimum": 1, "description": "Whole shares or contracts"},
            "option_type": {"type": "string", "enum": list(arguments.OPTION_TYPES)},
            "strike": {"type": "number"},
            "expiration": _DATE,
        },
        required=("symbol", "side", "quantity"),
        accept=_plan_trade,
        read_only=False,
        idempotent=False,
    ),
    "execute_trade": Tool(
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
        accept=_execute_trade,
        read_only=False,
        destructive=True,
    ),
}
