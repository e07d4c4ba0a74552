import contextlib
import json
import sys
from decimal import Decimal

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.harness.processes import FOLIOCAST


def exact(text):
    return json.loads(text, parse_float=Decimal)


def held(snapshot, symbol="SPY"):
    return sum(p["quantity"] for p in snapshot["stock_positions"] if p["symbol"] == symbol)


class Agent:
    """The official MCP client, with answers parsed."""

    def __init__(self, client):
        self.client = client

    async def attempt(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        [content] = result.content
        answer = exact(content.text)
        assert bool(result.is_error) == ("error" in answer)
        return answer

    async def call(self, tool, **arguments):
        answer = await self.attempt(tool, **arguments)
        assert "error" not in answer, answer
        return answer

    async def error(self, tool="portfolio_status", **arguments):
        return (await self.attempt(tool, **arguments))["error"]

    async def status(self):
        return await self.call("portfolio_status")

    async def reads_from(self, source):
        answer = await self.attempt("portfolio_status")
        return answer.get("freshness", {}).get("source") == source and answer

    async def plan(self, side="buy", quantity=1, symbol="SPY", **option):
        return await self.call("plan_trade", symbol=symbol, side=side, quantity=quantity, **option)

    async def confirm(self, plan):
        """The answer, or the error."""
        answer = await self.attempt("execute_trade", trade_id=plan["trade_id"], action="confirm")
        return answer.get("error", answer)

    async def cancel(self, plan):
        answer = await self.attempt("execute_trade", trade_id=plan["trade_id"], action="cancel")
        return answer.get("error", answer)

    async def refusal(self, side="buy", quantity=1, symbol="SPY", **terms):
        """The error of a plan."""
        return await self.error("plan_trade", symbol=symbol, side=side, quantity=quantity, **terms)

    async def trade(self, side="buy", quantity=1, symbol="SPY", **option):
        plan = await self.plan(side, quantity, symbol, **option)
        where = {"account": option["account"]} if "account" in option else {}
        return await self.call("execute_trade", trade_id=plan["trade_id"], action="confirm", **where)


@contextlib.asynccontextmanager
async def stdio_agent(environ, *, cwd=None, log=None, command=(FOLIOCAST, "gateway"), **options):
    parameters = StdioServerParameters(command=command[0], args=list(command[1:]), env=environ, cwd=cwd)
    with log.open("a") if log else contextlib.nullcontext(sys.stderr) as errors:
        async with Client(stdio_client(parameters, errors), **options) as client:
            yield Agent(client)


@contextlib.asynccontextmanager
async def http_agent(url, token, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield Agent(client)
