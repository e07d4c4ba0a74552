"""`foliocast demo`: trade through MCP on a throwaway stack, as an agent would."""

import calendar
import tempfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client, types
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from foliocast.process.lifecycle import FOLIOCAST
from foliocast.settings import Settings, throwaway_settings
from foliocast.stack.folder import StackFolder
from foliocast.stack.supervisor import Supervisor
from foliocast.terminal import tables
from runtime.tasks import unwrapping
from schemas import wire
from schemas.errors import CommandFailed
from schemas.history import Changes
from schemas.snapshot import Snapshot
from schemas.times import NEW_YORK

RULES = {"FOLIOCAST_MAX_ORDER": "25000"}
"""The gateway's settings. The demo's last order breaks this rule, and the others keep to it."""


async def demonstrate(settings: Settings) -> None:
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="foliocast-demo-") as home:
        settings = throwaway_settings(settings.environ, home)
        supervisor = Supervisor(settings, StackFolder.of(settings))
        await supervisor.claim()
        console.print("Starting nats-server, the paper backend, a worker and a gateway …")
        gateway = StdioServerParameters(
            command=FOLIOCAST[0], args=[*FOLIOCAST[1:], "gateway"], env={**settings.environ, **RULES}
        )
        # The gateway logs each step of an order, which the demo shows in its own way.
        with unwrapping(CommandFailed), (Path(home) / "gateway.log").open("w") as log:
            async with supervisor.running(), Client(stdio_client(gateway, log)) as client:
                await trade(client, console)
    console.print("\nDone. The stack and its account are gone.")


async def trade(client: Client, console: Console) -> None:
    """Make the demo's calls on a gateway that has `RULES` and a new paper account."""
    agent = _Agent(client, console)
    console.rule("A new account")
    opening = await agent.show_portfolio()

    console.rule("Buy a stock")
    price = await agent.buy(symbol="SPY", quantity=10)
    await agent.show_portfolio()

    console.rule("Buy an option")
    strike = 5 * round(price / 5)  # the multiple of 5 that is nearest the money
    expiration = _friday_in_four_weeks()
    await agent.buy(symbol="SPY", quantity=2, option_type="call", strike=strike, expiration=str(expiration))
    await agent.show_portfolio()

    console.rule("Buy more if it falls 10%")
    await agent.buy(symbol="SPY", quantity=5, limit_price=round(price * Decimal("0.9")), time_in_force="gtc")

    console.rule("Try an order over the owner's limit")
    await agent.show_refusal(symbol="SPY", amount=50_000)

    console.rule("Ask what changed")
    await agent.show_changes(since=opening.freshness.built_at)


class _Agent:
    """An MCP client that prints each call that it makes, and then what the answer says."""

    def __init__(self, client: Client, console: Console) -> None:
        self._client = client
        self._console = console

    async def show_portfolio(self) -> Snapshot:
        answer = await self._call("portfolio_status")
        tables.print_answer(answer, self._console)
        return wire.decode(answer, Snapshot)

    async def buy(self, **order: object) -> Decimal:
        """Plan and confirm a purchase. Returns the plan's price."""
        plan = _fields(await self._call("plan_trade", side="buy", **order))
        self._print(plan["effect"])
        outcome = _fields(await self._call("execute_trade", trade_id=plan["trade_id"], action="confirm"))
        self._print(outcome["status"])
        return Decimal(plan["price"])

    async def show_refusal(self, **order: object) -> None:
        """Plan a purchase that a rule forbids."""
        answer = await self._attempt("plan_trade", side="buy", **order)
        error = _fields(_text(answer))["error"] if answer.is_error else {}
        if error.get("code") != "not_allowed":
            raise CommandFailed(f"plan_trade was not refused by a rule: {_text(answer)}")
        self._print(f"{error['code']}: {error['message']}")

    async def show_changes(self, since: datetime) -> None:
        changes = wire.decode(await self._call("portfolio_changes", since=since.isoformat()), Changes)
        self._print(f"cash {tables.gain(changes.cash_change)}, equity {tables.gain(changes.equity_change)}")
        for position in changes.positions:
            before = tables.number(position.quantity_before)
            after = tables.number(position.quantity_after)
            self._print(f"{tables.instrument_name(position)}: from {before} to {after}")
        for order in changes.orders_added:
            terms = f"{order.side} {tables.number(order.quantity)} {tables.instrument_name(order)}"
            self._print(f"{order.stage}: {terms} at {tables.price(order.price)}")

    async def _call(self, tool: str, **arguments: object) -> str:
        answer = await self._attempt(tool, **arguments)
        if answer.is_error:
            raise CommandFailed(f"{tool} failed: {_text(answer)}")
        return _text(answer)

    async def _attempt(self, tool: str, **arguments: object) -> types.CallToolResult:
        shown = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        self._console.print(f"agent> {tool}({shown})", style="cyan", markup=False, soft_wrap=True)
        return await self._client.call_tool(tool, arguments)

    def _print(self, line: str) -> None:
        self._console.print(Padding.indent(Text(line), len("agent> ")))


def _text(answer: types.CallToolResult) -> str:
    return "".join(part.text for part in answer.content if isinstance(part, types.TextContent))


def _fields(answer: str) -> dict[str, Any]:
    return wire.decode(answer, dict[str, Any])


def _friday_in_four_weeks() -> date:
    today = datetime.now(NEW_YORK).date()
    days_to_friday = (calendar.FRIDAY - today.weekday()) % 7
    return today + timedelta(weeks=4, days=days_to_friday)
