"""The MCP tools, by topic. Each one's listing stands beside its handler."""

from typing import Any

from mcp_gateway.tools import account, market, trading
from mcp_gateway.tools.tool import Tool
from schemas.account_kind import AccountKind

_IN_LISTED_ORDER: list[Tool[Any]] = [
    account.PORTFOLIO_STATUS,
    account.LIST_POSITIONS,
    trading.PLAN_TRADE,
    trading.EXECUTE_TRADE,
    market.GET_QUOTE,
    market.OPTION_CHAIN,
    market.MARKET_PULSE,
]
TOOLS = {tool.name: tool for tool in _IN_LISTED_ORDER}


def listing(*, read_only: bool, account_kind: AccountKind) -> list[dict[str, Any]]:
    """The answer of `tools/list`. A read-only account is not offered the tools that trade."""
    return [tool.listing(account_kind) for tool in TOOLS.values() if tool.read_only or not read_only]
