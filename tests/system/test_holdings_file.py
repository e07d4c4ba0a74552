"""A file account through a worker, a gateway and the commands."""

import pytest

from foliocast.commands.doctor import examine
from foliocast.settings import read_settings
from schemas.errors import CommandFailed
from tests.harness.agent import exact, held
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.holdings_files import CASH, save
from tests.harness.local_gateway import local_agent
from tests.harness.processes import run
from tests.harness.waiting import until

TEN = "SPY,10,500,5000,4000"
THIRTY = "SPY,30,500,15000,14000"


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "positions.csv", TEN, CASH)


@pytest.fixture
def file_rig(rig, path):
    rig.variables = {**rig.variables, "FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": path}
    del rig.variables["TRADING_API_URL"], rig.variables["TRADING_TOKEN"]
    return rig


async def test_a_new_file_reaches_the_bucket_verified_with_nobody_reading(file_rig, path):
    await file_rig.worker()
    await file_rig.shows(10, "holdings")
    written = await file_rig.watch("holdings")
    save(path, THIRTY, CASH)
    await until(lambda: written and held(written[-1]) == 30)
    assert all(snapshot["freshness"]["verified"] for snapshot in written)


async def test_a_broken_file_is_an_error_within_the_ttl_and_a_mended_one_shows(file_rig, path):
    await file_rig.worker()
    async with file_rig.agent(FOLIOCAST_STALE_IF_ERROR=600) as agent:
        await agent.status()
        path.write_text("Please sign in.\n")

        async def error():
            return (await agent.attempt("portfolio_status")).get("error")

        assert "positions.csv" in (await until(error))["message"]
        save(path, THIRTY, CASH)
        await file_rig.shows(30, "holdings")
        assert held(await agent.status()) == 30


async def test_doctor_says_what_it_understood(file_rig, path, capsys):
    save(path, TEN, ",,,777,", CASH)
    await file_rig.worker()
    await examine(read_settings(file_rig.environ()))
    report = capsys.readouterr().out
    assert "the file account: Stocks and funds: 1. Options: 0." in report
    assert "Cash: 1,000.00." in report
    assert "Line 3 was not read" in report
    assert "The total is unknown" in report


async def test_doctor_says_a_name_once_if_it_is_also_the_id(file_rig, path, tmp_path, capsys):
    accounts = tmp_path / "accounts.toml"
    accounts.write_text(f'[[account]]\nname = "ira"\nbackend = "file"\npath = "{path}"\n')
    del file_rig.variables["FOLIOCAST_BACKEND"], file_rig.variables["FOLIOCAST_HOLDINGS"]
    with pytest.raises(CommandFailed):  # No worker runs.
        await examine(read_settings(file_rig.environ(FOLIOCAST_CONFIG=accounts)))
    assert "It answers for ira." in capsys.readouterr().out


async def test_doctor_fails_a_broken_file_and_a_price_broker_that_refuses(file_rig, path, tmp_path, capsys):
    path.write_text("Please sign in.\n")
    async with AlpacaStandIn(tmp_path).running() as alpaca:
        environ = file_rig.environ(FOLIOCAST_PRICES="alpaca", **alpaca.variables | {"ALPACA_SECRET_KEY": "wrong"})
        with pytest.raises(CommandFailed):
            await examine(read_settings(environ))
    failed = {line.split()[1] for line in capsys.readouterr().out.splitlines() if line.startswith("FAIL")}
    assert {"file", "prices"} <= failed


async def test_on_the_embedded_stack_a_new_export_fires_an_alert_and_is_no_profit(newcomer, path, tmp_path):
    environ = newcomer | {"FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": str(path)}
    async with local_agent(environ) as agent:
        tools = {tool.name for tool in (await agent.client.list_tools()).tools}
        assert not tools & {"plan_trade", "execute_trade"}
        assert "account new --from" in (await agent.refusal())["message"]
        await agent.call("set_alert", metric="equity", direction="above", threshold=10_000)
        save(path, THIRTY, CASH)

        async def has_fired():
            return (await agent.call("list_alerts"))["alerts"][0]["status"] == "fired"

        await until(has_fired)
        history = exact((await run("history", "--json", environ=environ)).stdout)
    assert (history["start_equity"], history["end_equity"]) == (6000, 16_000)
    assert (history["pl"], history["return_pct"], history["realized_pl"]) == (None, None, None)


async def test_a_name_that_the_terminal_cannot_encode_is_escaped(newcomer, tmp_path):
    (tmp_path / "plan.csv").write_text("symbol,quantity,value\nNestlé fund,4,100\nCASH,5,\n", encoding="utf-8")
    variables = {"FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": str(tmp_path / "plan.csv")}
    result = await run("status", environ=newcomer | variables | {"PYTHONIOENCODING": "ascii"})
    assert r"NESTL\xc9 FUND" in result.stdout
