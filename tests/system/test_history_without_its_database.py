from decimal import Decimal

import pytest

from paper_backend import transfers
from tests.harness.agent import held
from tests.harness.waiting import until

NEED_A_DATABASE = {"portfolio_changes", "portfolio_history", "list_trades"}


async def test_with_no_database_the_tools_are_not_listed_and_say_what_to_set(rig):
    await rig.worker()
    async with rig.agent() as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
        errors = [await agent.error(name) for name in NEED_A_DATABASE] + [await agent.error("list_positions", at="1d")]
    assert not NEED_A_DATABASE & set(tools)
    assert "at" not in tools["list_positions"].input_schema["properties"]
    assert {error["code"] for error in errors} == {"unsupported"}
    result = await rig.run("history")
    assert result.returncode == 2
    assert "FOLIOCAST_DATABASE_URL" in result.stderr


async def test_a_gateway_whose_database_the_workers_do_not_use_says_so(rig, tmp_path):
    await rig.worker(FOLIOCAST_DATABASE_URL=f"sqlite:///{tmp_path}/workers.db")
    async with rig.agent(FOLIOCAST_DATABASE_URL=f"sqlite:///{tmp_path}/gateway.db") as agent:
        history = await agent.call("portfolio_history")
    assert "uses another database" in history["warnings"][0]["message"]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
async def test_snapshots_go_on_while_the_database_is_away_and_the_history_catches_up(rig, postgres, outage):
    rig.variables["FOLIOCAST_DATABASE_URL"] = postgres.url
    await rig.worker()
    ungated = rig.agent(FOLIOCAST_DATABASE_URL="")  # any other gateway sends no order meanwhile
    async with rig.agent() as agent, rig.agent(FOLIOCAST_TIMEOUT=2) as impatient, ungated as trader:
        await agent.call("portfolio_history")
        await postgres.stop() if outage == "stopped" else postgres.freeze()
        seen = []
        for count in range(1, 26):  # more than the bucket keeps
            if count == 5:
                transfers.move_cash(rig.platform.ledger(), "deposit", Decimal(700), rig.platform.clock())
            await trader.trade("buy", 1)
            seen.append(await agent.status())
            assert (held(seen[-1]), seen[-1]["freshness"]["source"]) == (count, "snapshot")
        assert "database" in (await impatient.error("list_trades"))["message"]
        await postgres.start() if outage == "stopped" else postgres.thaw()

        async def caught_up():
            answer = await agent.attempt("portfolio_history", period="all")
            return answer.get("net_deposits") == 700

        await until(caught_up, 40)
        assert len((await agent.call("list_trades"))["trades"]) == 25
        third = await agent.call("list_positions", at=seen[2]["freshness"]["built_at"])
    assert held(third) == 3
    assert third["stock_positions"][0]["market_value"] == seen[2]["summary"]["market_value"]
