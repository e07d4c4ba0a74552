"""The MCP tools, by topic. Each one's listing stands beside its handler."""

from collections.abc import Sequence
from typing import Any

from mcp_gateway.tools import account, alerts, history, market, trading, view, what_if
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
    *history.TOOLS,
    *what_if.TOOLS,
    *alerts.TOOLS,
    view.SHOW_PORTFOLIO,
]
TOOLS = {tool.name: tool for tool in _IN_LISTED_ORDER}


def listing(
    *,
    read_only: bool,
    token_may_write: bool = True,
    account_kind: AccountKind,
    has_database: bool = False,
    member_names: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """The answer of `tools/list`. It leaves out the tools that could only answer `unsupported`."""
    return [
        tool.listing(account_kind, has_database=has_database, member_names=member_names)
        for tool in TOOLS.values()
        if token_may_write or tool.read_only
        if not (read_only and tool.trades)
        if has_database or not tool.needs_database
    ]
