"""An agent's tests, through MCP. Run `pytest` here, with mcp, pytest-asyncio and the `foliocast` command."""

import os
import shutil
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters, stdio_client

from agent import take_turn
from foliocast_client import compare

# Where the fixture finds it too: on PATH, or in a virtual environment that was not activated.
FOLIOCAST = shutil.which("foliocast") or str(Path(sys.executable).with_name("foliocast"))


def gateway(account):
    """`account.env` comes last, so that it overrides any real account in your own environment."""
    server = StdioServerParameters(command=FOLIOCAST, args=["gateway"], env={**os.environ, **account.env})
    return Client(stdio_client(server))


async def test_in_a_crash_it_sells_on_the_way_down_and_beats_holding(foliocast_account, foliocast_sandbox):
    crash = foliocast_account.load("crash")
    start = foliocast_account.snapshot()
    async with gateway(foliocast_account) as client:
        for _ in crash:  # one line of the scenario at each step
            await take_turn(client)
    end = foliocast_account.snapshot()

    sales = [(trade.symbol, trade.quantity, trade.price) for trade in compare(start, end).trades]
    assert sales == [("NVDA", 100, 139), ("SPY", 120, 445)]
    holding = foliocast_sandbox.new_account().play("crash")
    assert end.summary.equity > holding.summary.equity


async def test_it_holds_through_a_dip_of_five_percent(foliocast_account):
    foliocast_account.open(cash=0, positions=[{"symbol": "KO", "quantity": 100, "avg_price": 60}])
    before = foliocast_account.set_price("KO", 57)
    async with gateway(foliocast_account) as client:
        await take_turn(client)
    assert not compare(before, foliocast_account.snapshot())
