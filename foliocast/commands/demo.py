"""`foliocast demo`: trade through MCP on a throwaway stack, as an agent would."""

import calendar
import tempfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client, types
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
            # The gateway logs each step of an order, which the demo shows in its own way.
            with (Path(home) / "gateway.log").open("w") as log:
                async with supervisor.running(), Client(stdio_client(gateway, log)) as client:
                    await _trade(_Agent(client, console))
        except* CommandFailed as errors:
            raise _first_leaf(errors) from None
    console.print("\nDone. The stack and its account are gone.")


class _Agent:
    """An MCP client that prints each call that it makes."""

    def __init__(self, client: Client, console: Console) -> None:
        self._client = client
        self.console = console

    async def call(self, tool: str, **arguments: object) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        self.console.print(f"agent> {tool}({shown})", style="cyan", markup=False)
        result = await self._client.call_tool(tool, arguments)
        text = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
        if result.is_error:
            raise CommandFailed(f"{tool} failed: {text}")
        return text

    async def buy(self, **order: object) -> Decimal:
        """Plan and confirm a purchase, and show the portfolio after it. Returns the price paid."""
        plan = wire.decode(await self.call("plan_trade", side="buy", **order), dict[str, Any])
        self.console.print(f"       locked at {plan['price']}, {plan['total']:,} in all")
        await self.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
        await self.show_portfolio()
        return Decimal(plan["price"])

    async def show_portfolio(self) -> None:
        tables.print_answer(await self.call("portfolio_status"), self.console)


async def _trade(agent: _Agent) -> None:
    agent.console.rule("A new account")
    await agent.show_portfolio()
    agent.console.rule("Buy a stock")
    price = await agent.buy(symbol="SPY", quantity=10)
    agent.console.rule("Buy an option")
    strike = 5 * round(price / 5)  # the multiple of 5 that is nearest the money
    expiration = _friday_in_four_weeks()
    await agent.buy(symbol="SPY", quantity=2, option_type="call", strike=strike, expiration=str(expiration))


def _friday_in_four_weeks() -> date:
    today = datetime.now(NEW_YORK).date()
    days_to_friday = (calendar.FRIDAY - today.weekday()) % 7
    return today + timedelta(weeks=4, days=days_to_friday)


def _first_leaf(error: BaseException) -> BaseException:
    """The MCP client's task groups wrap an error in nested exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
