"""The tool that values the account under other prices."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from mcp_gateway import answers
from mcp_gateway.tools.shared_arguments import DATE_SCHEMA
from mcp_gateway.tools.tool import Tool
from portfolio.deadline import Deadline
from portfolio.groups.what_if import group_what_if
from portfolio.results import AnyRead
from portfolio.what_if import what_if
from schemas.instruments import OPTION_TYPES
from schemas.orders import ORDER_SIDES
from schemas.rules.what_if.request import WhatIfRequest, parse_request
from schemas.rules.what_if.results import WhatIf

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService
    from portfolio.service import AccountService

LARGEST_EFFECTS = 10

_NUMBER = {"type": "number"}
_TEXT = {"type": "string"}
_MOVE_SCHEMA = {
    "type": "object",
    "properties": {"symbol": _TEXT, "price_change_pct": _NUMBER},
    "required": ["symbol", "price_change_pct"],
}
# A read-only account does not list plan_trade, so the commonest of its arguments are spelled out here.
_TRADE_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "symbol": _TEXT,
        "side": {"type": "string", "enum": list(ORDER_SIDES)},
        "quantity": _NUMBER,
        "option_type": {"type": "string", "enum": list(OPTION_TYPES)},
        "strike": _NUMBER,
        "expiration": DATE_SCHEMA,
    },
    "required": ["symbol", "side"],
}
_GROUP_TRADE_SCHEMA = {**_TRADE_SCHEMA, "properties": {**_TRADE_SCHEMA["properties"], "account": _TEXT}}
_TRADES_SCHEMA = {
    "type": "array",
    "items": _TRADE_SCHEMA,
    "description": "Made first, at the present ask or bid. Each takes any of plan_trade's arguments",
}


async def _what_if(service: "AccountService", request: WhatIfRequest, deadline: Deadline) -> str:
    return _answer_text(*await what_if(service, request, deadline))


async def _group_what_if(group: "GroupService", request: WhatIfRequest, deadline: Deadline) -> str:
    return _answer_text(*await group_what_if(group, request, deadline))


def _answer_text(result: WhatIf, read: AnyRead) -> str:
    answer = asdict(result)
    answer["positions"] = result.positions[:LARGEST_EFFECTS]
    for name in ("trades", "not_held", "pl_by_account"):
        if not answer[name]:
            del answer[name]
    answer["freshness"] = answers.freshness_of(read)
    return answers.text(answer)


WHAT_IF = Tool(
    name="what_if",
    title="What if",
    description=(
        "Equity, cash and greeks `before` and `after` a scenario, its `pl`, and the ten largest effects. Options are "
        "repriced in full. Nothing is traded. null means unknown. Tell the user of any `warnings`."
    ),
    properties={
        "price_change_pct": {**_NUMBER, "description": "Of every underlying alike. -10 is a 10% fall"},
        "moves": {"type": "array", "items": _MOVE_SCHEMA, "description": "Override it by symbol"},
        "vol_change_points": {**_NUMBER, "description": "5 takes an iv of 20% to 25%"},
        "days": {**_NUMBER, "description": "Calendar days that pass"},
        "trades": _TRADES_SCHEMA,
    },
    group_properties={"trades": {**_TRADES_SCHEMA, "items": _GROUP_TRADE_SCHEMA}},
    group_note="For all the accounts together, each of `trades` names its own `account`.",
    parse=parse_request,
    refuses_only_unknown=True,
    run=_what_if,
    run_for_group=_group_what_if,
)

TOOLS: list[Tool[Any]] = [WHAT_IF]
