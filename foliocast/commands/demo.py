"""`foliocast demo`: trade through MCP on a throwaway stack, as an agent would."""

import tempfile
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from mcp import Client, StdioServerParameters, types
from rich.console import Console

from foliocast.process.lifecycle import FOLIOCAST
from foliocast.settings import Settings, throwaway_settings
from foliocast.stack.folder import StackFolder
from foliocast.stack.supervisor import Supervisor
from foliocast.terminal import tables
from schemas import wire
from schemas.errors import CommandFailed
from schemas.times import NEW_YORK


async def demonstrate(settings: Settings) -> None:
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="foliocast-demo-") as home:
        settings = throwaway_settings(settings.environ, home)
        supervisor = Supervisor(settings, StackFolder.of(settings))
        await supervisor.claim()
        console.print("Starting nats-server, the paper backend, a worker and a gateway …")
        gateway = StdioServerParameters(
            command=FOLIOCAST[0], args=[*FOLIOCAST[1:], "gateway"], env=dict(settings.environ)
        )
        try:
            async with supervisor.running(), Client(gateway) as client:
                await _trade(_Agent(client, console))
        except* CommandFailed as errors:
            raise _first(errors) from None
    console.print("\nDone. The stack and its account are gone.")


class _Agent:
    def __init__(self, client: Client, console: Console) -> None:
        self._client, self.console = client, console

    async def call(self, tool: str, **arguments: object) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        self.console.print(f"agent> {tool}({shown})", style="cyan", markup=False)
        result = await self._client.call_tool(tool, arguments)
        text = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
        if result.is_error:
            raise CommandFailed(f"{tool} failed: {text}")
        return text

    async def buy(self, **order: object) -> Decimal:
        plan = wire.decode(await self.call("plan_trade", side="buy", **order), dict[str, Any])
        self.console.print(f"       locked at {plan['price']}, {plan['total']:,} in all")
        await self.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
        tables.print_answer(await self.call("portfolio_status"), self.console)
        return Decimal(plan["price"])


async def _trade(agent: _Agent) -> None:
    agent.console.rule("A new account")
    tables.print_answer(await agent.call("portfolio_status"), agent.console)
    agent.console.rule("Buy a stock")
    price = await agent.buy(symbol="SPY", quantity=10)
    agent.console.rule("Buy an option")
    today = datetime.now(NEW_YORK).date()
    friday = today + timedelta(days=28 + (4 - today.weekday()) % 7)
    await agent.buy(symbol="SPY", quantity=2, option_type="call", strike=5 * round(price / 5), expiration=str(friday))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
