"""A paper account, both brokers' stand-ins and a file, as one group on the embedded stack."""

import asyncio
import contextlib
import csv
from types import SimpleNamespace

import pytest

from tests.harness.agent import exact, held, http_agent, stdio_agent
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.local_gateway import local_agent
from tests.harness.processes import FOLIOCAST, Process, free_port, run
from tests.harness.schwab import SchwabStandIn
from tests.harness.waiting import until

ACCOUNTS = """
[[account]]
name = "play"
backend = "paper"
account_id = "paper-001"

[[account]]
name = "trading"
backend = "alpaca"

[[account]]
name = "ira"
backend = "schwab"

[[account]]
name = "Old 401k"
backend = "file"
path = "401k.csv"

[[group]]
name = "household"
accounts = ["play", "trading", "ira", "Old 401k"]
token_env = "HOUSEHOLD_TOKEN"
"""
EXPORT = "symbol,quantity,average cost,price\nSPY,30,90,100\nVTI,5,150,200\nCASH,700,,\n"


@pytest.fixture
async def home(newcomer, tmp_path):
    """Each broker's account has 10,000, of which some SPY at 100. The paper account has 5,000 in cash."""
    (tmp_path / "accounts.toml").write_text(ACCOUNTS)
    (tmp_path / "401k.csv").write_text(EXPORT)
    opened = await run("account", "new", "--cash", "5000", "--json", environ=newcomer)
    async with AlpacaStandIn(tmp_path).running() as alpaca, SchwabStandIn(tmp_path).running() as schwab:
        alpaca.trade(10)
        schwab.trade(20)
        environ = newcomer | alpaca.variables | schwab.variables | {"CACHE_TTL_PORTFOLIO": "600"}
        environ |= {"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml"), "FOLIOCAST_GROUP": "household"}
        yield SimpleNamespace(environ=environ, alpaca=alpaca, schwab=schwab, paper_token=exact(opened.stdout)["token"])


async def printed(home, *arguments):
    result = await run(*arguments, environ=home.environ | {"COLUMNS": "120"})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


async def test_the_sums_are_those_worked_out_apart_and_follow_each_member(home, tmp_path):
    async with local_agent(home.environ) as agent:
        status = await agent.status()
        assert status["account"]["account_id"] == "household"
        assert [(each["name"], each["balance"], each["equity"]) for each in status["accounts"]] == [
            ("play", 5000, 5000),
            ("trading", 9000, 10_000),
            ("ira", 8000, 10_000),
            ("Old 401k", 700, 4700),
        ]
        assert status["account"]["balance"] == 22_700
        assert status["summary"]["market_value"] == 7000
        assert status["summary"]["equity"] == 29_700
        assert status["summary"]["unrealized_pl"] == 550
        [spy] = status["combined_positions"]
        assert (spy["symbol"], spy["quantity"], spy["avg_price"], spy["market_value"]) == ("SPY", 60, 95, 6000)
        assert {"mixed_modes", "holdings_file"} <= {warning["code"] for warning in status["summary"]["warnings"]}

        assert (await agent.call("get_quote", symbols="SPY"))["source"] == "alpaca"
        assert (await agent.error("plan_trade", symbol="SPY", side="buy", quantity=1, account="ira"))[
            "code"
        ] == "unsupported"
        trade = await agent.trade(account="play")
        status = await agent.status()
        assert held(status) == 61
        assert status["account"]["balance"] == 22_700 - trade["total"]

        async def holds(shares):
            return held(await agent.status()) == shares

        await until(lambda: home.alpaca.sockets)
        await home.alpaca.fill(2)
        await until(lambda: holds(63))
        (tmp_path / "401k.csv").write_text(EXPORT.replace("SPY,30", "SPY,40"))
        await until(lambda: holds(73))


async def test_with_one_login_dead_the_other_rows_stay_every_sum_is_null_and_the_warning_says_what_to_do(home):
    home.schwab.log_in(days_ago=8, expires_in=-1)
    home.schwab.issue(login=True)
    status = exact(await printed(home, "status", "--json"))
    assert {row["account"] for row in status["stock_positions"]} == {"trading", "Old 401k"}
    assert status["account"]["balance"] is None
    assert [name for name, value in status["summary"].items() if value is not None] == ["greeks", "warnings"]
    assert status["accounts"][2]["error"]["code"] == "unauthorized"
    missing = status["summary"]["warnings"][0]
    assert missing["code"] == "account_missing"
    assert missing["message"].startswith("ira ")
    assert "foliocast login schwab" in missing["message"]

    doctor = await run("doctor", environ=home.environ)
    assert doctor.returncode == 1
    assert any(" ira: " in line for line in doctor.stdout.splitlines() if line.startswith("FAIL"))

    watching = Process([FOLIOCAST, "watch", "--json"], home.schwab.folder / "watch.log", home.environ).start()
    with contextlib.ExitStack() as stack:
        stack.callback(watching.kill)
        await until(lambda: "account_missing" in watching.log, 60)
        home.schwab.log_in()
        await until(lambda: '"equity":29700' in watching.log, 60)


async def test_the_commands_show_the_group_or_one_member(home):
    tables, member, trades, history, stranger = await asyncio.gather(
        printed(home, "status"),
        printed(home, "status", "--json", "--account", "old 401k"),
        printed(home, "trades", "--csv"),
        printed(home, "history"),
        run("status", "--account", "roth", environ=home.environ),
    )
    lines = [line.split() for line in tables.splitlines()]
    assert ["ira", "live", "10,000.00", "8,000.00"] in [line[:4] for line in lines]
    assert ["SPY", "trading", "10"] in [line[:3] for line in lines]
    assert ["SPY", "60", "95.00", "6,000.00"] in [line[:4] for line in lines]
    assert exact(member)["summary"]["equity"] == 4700
    assert {(row["account"], row["quantity"]) for row in csv.DictReader(trades.splitlines())} == {
        ("trading", "10"),
        ("ira", "20"),
    }
    assert "29,700.00" in history
    assert stranger.returncode == 2
    assert "the accounts of household are: play, trading, ira, Old 401k" in stranger.stderr


async def test_over_http_the_group_s_token_is_enough_and_outlasts_a_paper_account_s_own(home, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    environ = home.environ | {"HOUSEHOLD_TOKEN": "a-secret"}
    gateway = Process([FOLIOCAST, "gateway", "--http", address], tmp_path / "gateway.log", environ).start()
    with contextlib.ExitStack() as stack:
        stack.callback(gateway.kill)
        await until(lambda: "The gateway is at" in gateway.log, 60)
        async with http_agent(f"http://{address}/mcp", home.paper_token) as agent:
            assert (await agent.status())["account"]["account_id"] == "paper-001"
            assert (await agent.error(account="household"))["code"] == "invalid_request"
        await printed(home, "account", "rotate", "paper-001")
        await printed(home, "account", "deposit", "paper-001", "300")
        async with http_agent(f"http://{address}/mcp", "a-secret") as agent:
            assert (await agent.status())["summary"]["equity"] == 30_000
            await printed(home, "account", "delete", "paper-001", "--yes")
            assert "There is no paper account paper-001" in (await agent.status())["accounts"][0]["error"]["message"]


async def test_a_trade_on_another_stack_shows_in_the_group_s_next_read(home, newcomer):
    async with local_agent(home.environ) as agent, local_agent(newcomer | {"TRADING_TOKEN": home.paper_token}) as other:
        await asyncio.gather(agent.status(), other.status())
        for shares in range(1, 6):
            await other.trade(symbol="KO")
            assert held(await agent.status(), "KO") == shares


async def test_after_the_accounts_file_is_edited_a_name_means_what_it_now_says(home, tmp_path):
    async with stdio_agent(home.environ) as agent:
        await agent.status()
        swapped = ACCOUNTS.replace('= "trading"', '= "x"').replace('= "ira"', '= "trading"').replace('= "x"', '= "ira"')
        (tmp_path / "accounts.toml").write_text(swapped)
        await printed(home, "down")

        async def is_swapped():
            return (await agent.call("portfolio_status", account="ira"))["account"]["balance"] == 9000

        await until(is_swapped)
        assert (await agent.call("portfolio_status", account="trading"))["account"]["balance"] == 8000
