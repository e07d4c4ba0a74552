"""No account is lost: by a copy of the database, by `backup` and `restore`, or by a change of token."""

import asyncio
import contextlib
import shutil
import sqlite3

import httpx
import pytest

from tests.harness.agent import exact, held
from tests.harness.local_gateway import local_agent
from tests.harness.platform import TOKEN
from tests.harness.processes import FOLIOCAST, ROOT, run
from tests.harness.stacks import buy_one, kill_stack, paper_client, status
from tests.harness.waiting import until


@pytest.fixture
async def second_home(newcomer, tmp_path):
    environ = newcomer | {"FOLIOCAST_HOME": str(tmp_path / "second")}
    yield environ
    await run("down", environ=environ)


async def succeed(*arguments, environ):
    result = await run(*arguments, environ=environ)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def test_a_released_database_that_is_restored_alone_gives_its_account_back(newcomer, tmp_path):
    (tmp_path / "home").mkdir()
    shutil.copy(ROOT / "tests" / "fixtures" / "format-1" / "paper.db", tmp_path / "home")
    result = await run("status", "--json", environ=newcomer)
    assert exact(result.stdout)["account"]["account_id"] == "paper-001"
    assert "simulated.token" in result.stderr
    async with paper_client(newcomer, TOKEN) as with_the_old_token:
        assert (await with_the_old_token.get("/account")).status_code == 200


async def test_a_database_that_is_copied_over_a_new_one_shows_at_once(newcomer, tmp_path):
    environ = newcomer | {"CACHE_TTL_PORTFOLIO": "600"}
    await status(environ)
    await succeed("down", environ=environ)
    shutil.copyfile(ROOT / "tests" / "fixtures" / "format-1" / "paper.db", tmp_path / "home" / "paper.db")
    assert (await status(environ))["stock_positions"]


async def test_after_a_kill_and_down_the_database_file_alone_has_every_trade(newcomer, tmp_path):
    await status(newcomer)
    async with paper_client(newcomer) as http:
        for _ in range(5):
            await buy_one(http)
    await kill_stack(newcomer)
    await succeed("down", environ=newcomer)
    shutil.copy(tmp_path / "home" / "paper.db", tmp_path / "copy.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("SELECT count(*) FROM fills").fetchone() == (5,)


async def test_a_backup_after_a_kill_in_mid_trade_restores_every_acknowledged_trade(newcomer, second_home, tmp_path):
    await status(newcomer)
    acknowledged = []

    async def keep_buying():
        async with paper_client(newcomer) as http:
            with contextlib.suppress(httpx.TransportError):
                while len(acknowledged) < 100:
                    acknowledged.append(await buy_one(http))

    buying = asyncio.gather(keep_buying(), keep_buying())
    await until(lambda: len(acknowledged) >= 10)
    await kill_stack(newcomer)
    await buying
    await succeed("backup", tmp_path / "backup.zip", environ=newcomer)
    await succeed("restore", tmp_path / "backup.zip", environ=second_home)
    restored = await status(second_home)
    async with paper_client(second_home) as http:
        history = (await http.get("/history?limit=1000")).json()["trades"]
    assert restored["account"]["account_id"] == "paper-001"
    assert {trade["trade_id"] for trade in history} >= set(acknowledged)
    assert held(restored, "KO") == len(history)
    assert (tmp_path / "second" / "simulated.token").read_text() == (tmp_path / "home" / "simulated.token").read_text()


async def test_a_backup_of_a_running_stack_has_its_latest_trade(newcomer, second_home, tmp_path):
    await status(newcomer)
    async with paper_client(newcomer) as http:
        await buy_one(http)
    await succeed("backup", tmp_path / "backup.zip", environ=newcomer)
    await succeed("restore", tmp_path / "backup.zip", environ=second_home)
    listing = await succeed("account", "list", environ=second_home)
    assert listing.splitlines()[-1].split()[3] == "1"


async def test_use_moves_a_running_gateway_and_watch_and_ends_no_token(newcomer):
    async with local_agent(newcomer) as agent:
        await agent.trade("buy", 2)
        watch = await asyncio.create_subprocess_exec(FOLIOCAST, "watch", "--json", env=newcomer, stdout=-1)
        try:
            await watch.stdout.readline()
            given = (await succeed("account", "new", environ=newcomer)).split("TRADING_TOKEN=")[1].strip()
            await succeed("account", "use", "paper-002", environ=newcomer)
            answer = await agent.status()
            assert answer["account"]["account_id"] == "paper-002"
            assert answer["freshness"]["source"] == "snapshot"
            while exact(await watch.stdout.readline())["account"]["account_id"] != "paper-002":
                pass
        finally:
            watch.terminate()
            await watch.wait()
        async with paper_client(newcomer, given) as http:
            assert (await http.get("/account")).status_code == 200


async def test_rotating_the_default_account_s_token_ends_the_old_one_and_keeps_the_account(newcomer):
    async with local_agent(newcomer) as agent:
        await agent.trade("buy", 2)
        async with paper_client(newcomer) as with_the_old_token:
            rotated = exact(await succeed("account", "rotate", "paper-001", "--json", environ=newcomer))
            assert (await with_the_old_token.get("/account")).status_code == 401
        async with paper_client(newcomer, rotated["token"]) as with_the_new_token:
            assert (await with_the_new_token.get("/account")).json()["account_id"] == rotated["account_id"]
        await agent.trade("buy", 1)
        answer = await agent.status()
    assert held(answer) == 3
    assert answer["freshness"]["source"] == "snapshot"
