"""A trading agent that cuts its losses through foliocast's MCP tools. A fixed rule stands where a model would."""

import json
from decimal import Decimal

from mcp import Client

MAX_LOSS_PCT = 5


async def call(client: Client, tool: str, **arguments):
    result = await client.call_tool(tool, arguments)
    answer = json.loads(result.content[0].text, parse_float=Decimal)
    if result.is_error:
        raise RuntimeError(answer["error"]["message"])
    return answer


async def take_turn(client: Client) -> None:
    """Sell each stock that has lost more than the limit."""
    portfolio = await call(client, "portfolio_status")
    for position in portfolio["stock_positions"]:
        gain_pct = position["unrealized_pl_pct"]
        if position["quantity"] > 0 and gain_pct is not None and gain_pct < -MAX_LOSS_PCT:
            quantity = str(position["quantity"])
            plan = await call(client, "plan_trade", symbol=position["symbol"], side="sell", quantity=quantity)
            await call(client, "execute_trade", trade_id=plan["trade_id"], action="confirm")
