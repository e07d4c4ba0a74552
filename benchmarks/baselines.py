"""The MCP servers that foliocast is compared with: `python -m benchmarks.baselines NAME [PORT]`."""

import asyncio
import json
import math
import os
import sys
import time

from mcp.server import MCPServer

ROUTES = ("/account", "/positions", "/positions/options", "/trades/pending", "/history?limit=20")


async def five_calls(client, token):
    headers = {"Authorization": f"Bearer {token}"}
    replies = await asyncio.gather(*(client.get(f"/api/v1/trading{route}", headers=headers) for route in ROUTES))
    account, stocks, options, pending, recent = (reply.raise_for_status().json() for reply in replies)
    return {
        "account": account,
        "stock_positions": stocks["positions"],
        "option_positions": options["positions"],
        "pending_trades": pending["trades"],
        "recent_trades": recent["trades"],
    }


def no_op(server):
    @server.tool(structured_output=False)
    async def portfolio_status() -> str:
        return "{}"

    return server


def no_op_over_http(server, port):
    """With no sessions and no event streams, on uvloop and httptools, which is the SDK at its quickest."""
    import uvicorn

    app = no_op(server).streamable_http_app(json_response=True, stateless_http=True)
    uvicorn.run(app, port=port, loop="uvloop", http="httptools", access_log=False, log_level="warning")


def fan_out(server, ttl):
    import httpx
    import uvloop

    limits = httpx.Limits(keepalive_expiry=None)
    client = httpx.AsyncClient(base_url=os.environ["TRADING_API_URL"], limits=limits, trust_env=False)
    answer, built_at = "", -math.inf

    @server.tool(structured_output=False)
    async def portfolio_status() -> str:
        nonlocal answer, built_at
        if (now := time.monotonic()) - built_at >= ttl:
            answer, built_at = (
                json.dumps(await five_calls(client, os.environ["TRADING_TOKEN"]), separators=(",", ":")),
                now,
            )
        return answer

    uvloop.run(server.run_stdio_async())


if __name__ == "__main__":
    name = sys.argv[1]
    server = MCPServer(name, log_level="WARNING")
    if name == "no-op":
        import uvloop

        uvloop.run(no_op(server).run_stdio_async())
    elif name == "no-op-http":
        no_op_over_http(server, int(sys.argv[2]))
    else:
        fan_out(server, float(os.environ.get("CACHE_TTL_PORTFOLIO", "10")) if name == "original" else 0)
