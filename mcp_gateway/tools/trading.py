"""The tools that trade."""

from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_gateway import answers, approval_prompts
from mcp_gateway.client_call import ClientCall
from mcp_gateway.tools.shared_arguments import DATE_SCHEMA
from mcp_gateway.tools.tool import Answer, Arguments, Tool
from portfolio.deadline import Deadline
from portfolio.results import TradeResult
from schemas.instruments import OPTION_TYPES
from schemas.orders import ORDER_SIDES, ORDER_TYPES, TIMES_IN_FORCE, Order
from schemas.rules import arguments
from schemas.rules.order_validation import validate_order

if TYPE_CHECKING:
    from portfolio.service import AccountService


async def _plan_trade(service: "AccountService", order: Order, deadline: Deadline, client: ClientCall) -> str:
    return answers.trade_text(await service.plan(order, deadline, by=client.by))


_PAPER_RULES = (
    "No borrowing: a short stock needs 150% of its value, proceeds included; a written put its strike in cash; a "
    "written call 100 shares, or a long call that expires no sooner; a spread its largest loss. Shares that a "
    "working sell reserves cannot be sold again: cancel it first."
)
_SIMULATED_RULES = (
    "Any symbol, even a mistyped one, has a made-up price. The market is always open, and a day order ends at "
    "midnight in New York."
)
_REAL_HOURS = "Exchange hours apply, a day order ends at the close, and resting orders fill only while foliocast runs."
_LOCKS = (
    "A plan reserves buying power or the holding for 60 s, and a market order locks the ask to buy, or the bid to sell."
)
_ESTIMATES = "a plan reserves nothing, and a market order's price is an estimate."
_MAY_BE_UNSUPPORTED = (
    "may take only market orders to buy or sell whole shares or contracts. Any other order then gives "
    "`unsupported`, and nothing is traded."
)

_SIDE_SCHEMA = {"type": "string", "enum": list(ORDER_SIDES)}
_OPTION_SCHEMAS: dict[str, dict[str, Any]] = {
    "option_type": {"type": "string", "enum": list(OPTION_TYPES)},
    "strike": {"type": "number"},
    "expiration": DATE_SCHEMA,
}
_LEG_SCHEMA = {
    "type": "object",
    "properties": {
        "side": _SIDE_SCHEMA,
        **_OPTION_SCHEMAS,
        "ratio": {"type": "integer", "description": "Contracts in one spread. Default 1"},
    },
    "required": ["side", *_OPTION_SCHEMAS],
}

PLAN_TRADE = Tool(
    name="plan_trade",
    title="Plan a trade",
    description=(
        "Step 1 of 2. Each call makes a new plan. Nothing is traded until execute_trade confirms its trade_id. "
        "A limit or stop order rests until its price is reached; a stop then fills at the market, so it can gap. "
        "`sell` never sells more than is held: to short a stock or write an option, also as a leg, use `sell_short`. "
        "`buy` covers a short. No order crosses zero. For an option, give the underlying as `symbol` and all of "
        "option_type, strike and expiration. A contract is 100 shares, and prices are per share. "
        "`delayed: true` means that the price is not real-time."
    ),
    database_note="`not_allowed` means that the owner's rules forbid it: do not work around them.",
    account_notes={
        "paper_simulated": f"This is a paper account on simulated prices. {_LOCKS} {_SIMULATED_RULES} {_PAPER_RULES}",
        "paper_real": f"This is a paper account on real prices. {_LOCKS} {_REAL_HOURS} {_PAPER_RULES}",
        "platform": f"{_LOCKS} This account's platform has its own hours and margin rules, and {_MAY_BE_UNSUPPORTED}",
        "broker": (
            f"This account is at a broker, whose hours and margin rules apply: {_ESTIMATES} "
            "An order that the broker does not offer gives `unsupported`."
        ),
        "unknown": (
            f"{_LOCKS} But at a broker {_ESTIMATES} "
            f"The account's platform {_MAY_BE_UNSUPPORTED} A foliocast paper account takes them all, by these rules. "
            f"{_PAPER_RULES} With the warning `simulated_prices`: {_SIMULATED_RULES} Without it: {_REAL_HOURS}"
        ),
    },
    properties={
        "symbol": {"type": "string", "description": "Ticker, such as SPY"},
        "side": _SIDE_SCHEMA,
        "quantity": {"type": "number", "description": "Shares, contracts or spreads. Whole, except for long stock"},
        "amount": {"type": "number", "description": "Dollars in place of quantity: a market order in long stock"},
        **_OPTION_SCHEMAS,
        "order_type": {"type": "string", "enum": list(ORDER_TYPES), "description": "Default: by the prices given"},
        "limit_price": {"type": "number"},
        "stop_price": {"type": "number"},
        "time_in_force": {"type": "string", "enum": list(TIMES_IN_FORCE), "description": "Default day"},
        "legs": {
            "type": "array",
            "items": _LEG_SCHEMA,
            "description": (
                "A spread: 2 to 4 options on symbol, all filled or none. No stop. limit_price is the net price: "
                "the most to pay if the top-level side is buy, the least to receive if it is sell"
            ),
        },
    },
    required=("symbol", "side"),
    parse=validate_order,
    run_for_client=_plan_trade,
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


async def _execute_trade(
    service: "AccountService", decision: _Decision, deadline: Deadline, client: ClientCall
) -> Answer:
    if decision.action == "cancel":
        return answers.trade_text(await service.cancel(decision.trade_id, deadline, by=client.by))
    result = await approval_prompts.confirm(service, decision.trade_id, deadline, client)
    return answers.trade_text(result) if isinstance(result, TradeResult) else result


_AT_LOCKED_PRICE = (
    "A market order is `executed` at its locked price. Cancelling a filled market order or an expired plan is the "
    "error `rejected`."
)
_CANCEL_BY_LEG = "A cancel takes the order's id or a leg's, and ends the whole order."

EXECUTE_TRADE = Tool(
    name="execute_trade",
    title="Confirm or cancel an order",
    description=(
        "Step 2 of 2. `confirm` places the planned order, and a fill cannot be undone. It is `executed` or `working`, "
        "which is not yet filled; repeat the confirm for its present state. `cancel` drops a plan or a working order. "
        "Read its `status`: the order may have been `executed` or `partially_filled` first. A trade_id executes at "
        "most once, so after an `outcome_unknown` error repeat this same call; do not plan the trade again."
    ),
    database_note=(
        "`awaiting_approval`: nothing was sent, and only a person can approve; tell the user its `message`. "
        "`not_allowed`: a rule or a person refused it."
    ),
    account_notes={
        "paper_simulated": f"{_AT_LOCKED_PRICE} {_CANCEL_BY_LEG}",
        "paper_real": f"{_AT_LOCKED_PRICE} {_CANCEL_BY_LEG}",
        "platform": _AT_LOCKED_PRICE,
        "broker": (
            "A market order too may be `working`, and fills at the market's price, not the plan's. A cancel is "
            "`working` until the broker settles it. Orders placed outside foliocast cannot be cancelled here."
        ),
        "unknown": f"{_AT_LOCKED_PRICE} But at a broker no price is locked, and any order may be `working`.",
    },
    properties={
        "trade_id": {"type": "string", "description": "From plan_trade or pending_trades"},
        "action": {"type": "string", "enum": ["confirm", "cancel"]},
    },
    required=("trade_id", "action"),
    parse=_parse_decision,
    run_for_client=_execute_trade,
    read_only=False,
    destructive=True,
)
