"""A paper copy of a positions export, on the real embedded stack."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from tests.harness.agent import held
from tests.harness.local_gateway import local_agent
from tests.harness.processes import ROOT, run
from tests.harness.stacks import status

SAMPLE = ROOT / "examples" / "holdings" / "vanguard.csv"
NEARLY = Decimal("0.01")
"""Prices move a little while a test runs."""


async def succeed(*arguments, environ):
    result = await run(*arguments, environ=environ)
    assert result.returncode == 0, result.stderr
    return result.stdout


def prices(snapshot):
    return {row["symbol"]: row["current_price"] for row in snapshot["stock_positions"]}


async def test_a_copy_is_read_and_traded_and_keeps_its_prices_through_a_backup(newcomer, tmp_path):
    opened = json.loads(await succeed("account", "new", "--from", SAMPLE, "--json", environ=newcomer))
    await succeed("account", "use", opened["account_id"], environ=newcomer)
    async with local_agent(newcomer) as agent:
        before = await agent.status()
        assert prices(before) == pytest.approx({"BND": Decimal("73.50"), "VTI": 280, "VXUS": 65}, rel=NEARLY)
        assert before["account"]["starting_balance"] == 35_000
        await agent.trade("sell", 120, "VXUS")
        after = await agent.status()
        history = await agent.call("portfolio_history", period="all")
    assert held(after, "VXUS") == 0
    assert after["account"]["balance"] == pytest.approx(1650 + 120 * 65, rel=NEARLY)
    assert (history["start_equity"], history["net_deposits"]) == (35_000, 0)

    await succeed("backup", tmp_path / "backup.zip", environ=newcomer)
    await succeed("down", environ=newcomer)
    (tmp_path / "moved").mkdir()
    for stored in Path(newcomer["FOLIOCAST_HOME"]).iterdir():
        stored.rename(tmp_path / "moved" / stored.name)
    await succeed("restore", tmp_path / "backup.zip", environ=newcomer)
    assert prices(await status(newcomer)) == pytest.approx({"BND": Decimal("73.50"), "VTI": 280}, rel=NEARLY)
