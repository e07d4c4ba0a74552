"""The commands with which a person approves, halts and reads the audit trail."""

import asyncio
import json
import os
import pty
from asyncio.subprocess import PIPE
from decimal import Decimal

import pytest
from click.testing import CliRunner

from database import accounts
from database.access import Database
from database.orders import rows
from foliocast.cli import cli
from foliocast.commands import account as account_commands
from foliocast.process import lifecycle, logs
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from foliocast.stack.folder import StackFolder, StackState
from portfolio.orders.oversight import Oversight
from schemas.errors import CommandFailed, Misconfigured
from tests.harness.agent import exact
from tests.harness.platform import ACCOUNT
from tests.harness.processes import FOLIOCAST, clean_environ, run


@pytest.fixture
def command(rig, tmp_path, monkeypatch):
    """Runs a command in a thread of this process, which is quick. It returns the output, or raises the error."""
    rig.variables |= {"FOLIOCAST_DATABASE_URL": sqlite_url(tmp_path / "foliocast.db"), "LOGNAME": "ana"}
    monkeypatch.setattr(lifecycle, "_stop_signals", list)  # only the main thread can handle signals
    monkeypatch.setattr(logs, "configure", lambda **options: None)

    async def command(*arguments, **variables):
        environ = dict.fromkeys(os.environ) | rig.environ(**variables)
        result = await asyncio.to_thread(
            CliRunner().invoke, cli, arguments, env=environ, catch_exceptions=False, standalone_mode=False
        )
        return result.stdout

    return command


@pytest.fixture
async def agent(rig, command):
    """Its orders over $1 wait. It is entered and left in a task of its own, as the client requires."""
    started = asyncio.get_running_loop().create_future()
    ended = asyncio.Event()

    async def serve():
        async with rig.agent(FOLIOCAST_APPROVE_OVER=1) as agent:
            started.set_result(agent)
            await ended.wait()

    task = asyncio.create_task(serve())
    yield await asyncio.wait_for(started, 30)
    ended.set()
    await task


async def test_an_order_is_listed_approved_sent_and_audited(agent, command):
    order = await agent.trade("buy", 2)
    trade_id = order["trade_id"]
    [listed] = exact(await command("approvals", "--json"))["approvals"]
    assert (listed["trade_id"], listed["account_id"], listed["text"]) == (trade_id, ACCOUNT, order["effect"])
    assert f"At risk      ${listed['dollars']:,.2f}" in await command("approvals")
    assert "1 order waits for approval" in await command("status")

    assert order["effect"] in await command("approve", trade_id, "--yes")
    assert (await command("approvals")).startswith(f"No order waits for approval.\n{trade_id} is approved and not yet")
    assert (await agent.confirm(order))["status"] == "executed"
    with pytest.raises(CommandFailed, match="has been sent already"):
        await command("reject", trade_id)

    lines = [json.loads(line) for line in (await command("audit", "--json", "--since", "1h")).splitlines()]
    [approval] = [line for line in lines if line["action"] == "approval"]
    assert list(approval) == ["time", "account_id", "action", "trade_id", "by", "text", "details"]
    assert approval["by"] == "ana at the command line"
    assert len((await command("audit")).splitlines()) == len(lines)
    assert await command("audit", "--since", "now") == ""


async def test_without_a_terminal_nothing_is_approved_and_a_rejection_reaches_the_agent(agent, command):
    order = await agent.trade()
    with pytest.raises(CommandFailed, match="no terminal"):
        await command("approve", order["trade_id"])
    with pytest.raises(CommandFailed, match="There is no order other"):
        await command("approve", "other", "--yes")
    assert (await agent.confirm(order))["status"] == "awaiting_approval"
    await command("reject", order["trade_id"])
    assert (await agent.confirm(order))["code"] == "not_allowed"


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", "executed"), (b"\n", "awaiting_approval")])
async def test_on_a_terminal_it_shows_the_order_and_asks(agent, rig, typed, status):
    order = await agent.trade()
    keyboard, terminal = pty.openpty()
    process = await asyncio.create_subprocess_exec(
        FOLIOCAST, "approve", order["trade_id"], env=rig.environ(), stdin=terminal, stdout=PIPE, stderr=PIPE
    )
    await process.stderr.readuntil(b"[y/N]")
    os.write(keyboard, typed)
    shown, _ = await process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert f"{ACCOUNT}, paper" in shown.decode()
    assert (await agent.confirm(order))["status"] == status


async def test_an_id_that_two_accounts_have_needs_the_account(agent, command, tmp_path):

    order = await agent.trade()
    database = Database(sqlite_url(tmp_path / "foliocast.db"))
    [found] = await Oversight(database, "a test").waiting()
    other = found.account._replace(backend="another", account_id="x\x1b[2J\ny")
    await database.write(lambda connection: rows.add(connection, accounts.lock(connection, other), found.order))
    await database.close()

    with pytest.raises(CommandFailed, match="Several accounts have an order"):
        await command("approve", order["trade_id"], "--yes")
    await command("approve", order["trade_id"], "--yes", "--account", ACCOUNT)
    assert (await agent.confirm(order))["status"] == "executed"
    assert "Account      x\\x1b[2J\\ny, paper" in await command("approvals")


async def test_a_halt_stops_orders_whatever_else_is_set_wrongly(agent, command):
    await agent.plan()
    broken = {"FOLIOCAST_BACKEND": "alpaca", "FOLIOCAST_TIMEOUT": "soon", "NATS_URL": "::"}
    assert "All accounts: halted" in await command("halt", **broken)
    assert (await agent.refusal())["code"] == "not_allowed"
    assert f"{ACCOUNT}: resumed" in await command("resume", "--account", ACCOUNT)
    await agent.plan()
    await command("resume")
    assert "Only orders that reduce" in await command("halt", "--reducing", "--account", ACCOUNT)
    assert (await agent.refusal())["code"] == "not_allowed"


async def test_a_mistyped_account_does_not_look_halted(agent, command):
    await agent.plan()
    with pytest.raises(CommandFailed, match=f"never heard of an account papr. It knows: {ACCOUNT}"):
        await command("halt", "--account", "papr")
    assert [halt["account_id"] for halt in exact(await command("rules", "--json"))["halts"]] == ["papr"]
    await command("resume", "--account", "papr")
    with pytest.raises(CommandFailed, match="never heard"):
        await command("resume", "--account", "papr")


async def test_a_name_stands_for_its_account(rig, command):
    rig.with_group("one", "two")
    assert (await command("halt", "--account", "two")).startswith("two (id-two): halted")
    with pytest.raises(CommandFailed, match="Nothing was done"):
        await command("halt", "--account", "one", TOKEN_one="revoked")
    (rig.folder / "accounts.toml").write_text(
        '[[account]]\nname = "play"\nbackend = "paper"\naccount_id = "paper-007"\n'
    )
    assert "play (paper-007): halted" in await command("halt", "--account", "play", NATS_URL="", FOLIOCAST_GROUP="")


async def test_rules_halts_and_the_audit_trail_show_names_and_their_json_has_ids(rig, command):
    rig.with_group("one", "two")
    async with rig.agent(FOLIOCAST_MAX_ORDER=5000) as agent:
        await agent.plan(account="one")
    await command("halt", "--account", "id-two")
    rules = await command("rules")
    assert "one (id-one): at most $5,000.00" in rules
    assert "two (id-two): halted" in rules
    assert "  one (id-one)  plan" in await command("audit")
    assert exact(await command("rules", "--json"))["halts"][0]["account_id"] == "id-two"
    assert "(id-one)" not in await command("audit", "--json")
    assert "\nid-two: halted" in await command("rules", TOKEN_two="revoked")
    assert await command("resume", "--account", "two") == "Trading is resumed in two (id-two).\n"


async def test_a_halt_of_all_accounts_asks_no_backend(rig, command):
    rig.with_group("one", "two")
    await command("halt")
    assert rig.platform.calls(token="one-token") == []


async def test_status_shows_the_halts_of_its_own_accounts(rig, command):
    rig.with_group("one", "two")
    await command("halt", "--account", "two")
    assert "two (id-two): halted" in await command("status")
    assert "halted" not in await command("status", "--account", "one")
    await command("halt", "--reducing")
    assert "Only orders that reduce" in await command("status", "--account", "one")
    assert "halted" not in await command("status", "--json")


async def test_status_without_its_database_says_that_halts_are_not_known(rig, command, tmp_path, caplog):
    (tmp_path / "foliocast.db").write_text("This is no database.")
    assert ACCOUNT in await command("status")
    assert "Whether trading is halted is not known" in caplog.text


async def test_stored_rules_are_shown_and_cleared(agent, command, rig):
    await agent.plan()
    assert await command("rules") == f"{ACCOUNT}: approval over $1.00.\nNothing is halted.\n"
    assert exact(await command("rules", "--json"))["rules"][0]["approve_over"] == Decimal(1)
    await command("rules", "--clear", "--account", ACCOUNT)
    async with rig.agent() as unruled:
        assert (await unruled.trade())["status"] == "executed"


async def test_doctor_tells_of_rules_and_halts_and_that_no_worker_has_them(agent, command, rig):
    await agent.plan()
    await command("halt")
    report = (await rig.run("doctor")).stdout
    assert f"ok   rules       Stored for {ACCOUNT}: approval over $1.00." in report
    assert "warn halt        All accounts: halted" in report
    assert "warn rules       Orders have rules, but no worker" in report


async def test_without_a_database_each_command_is_misconfigured(command, rig):
    for line in "approvals", "approve 1", "reject 1", "halt", "resume", "audit", "rules":
        with pytest.raises(Misconfigured, match="FOLIOCAST_DATABASE_URL"):
            await command(*line.split(), FOLIOCAST_DATABASE_URL="")
    assert (await rig.run("halt", FOLIOCAST_DATABASE_URL="")).returncode == 2


@pytest.mark.parametrize("arguments", [["resume", "--account", ""], ["rules", "--clear"], ["audit", "--since", "x"]])
def test_an_argument_that_is_empty_missing_or_wrong_is_a_usage_error(arguments, tmp_path):
    assert CliRunner().invoke(cli, arguments, env={"FOLIOCAST_HOME": str(tmp_path)}).exit_code == 2


async def test_in_a_fresh_home_only_a_halt_makes_the_database_and_nothing_starts(command, rig):
    embedded = {"NATS_URL": "", "FOLIOCAST_DATABASE_URL": ""}
    home = rig.folder / "home"
    assert await command("approvals", **embedded) == "No order waits for approval.\n"
    assert not home.exists()
    assert "knows no account yet" in await command("halt", **embedded)
    assert "All accounts: halted" in await command("rules", **embedded)
    assert [path.name for path in home.iterdir()] == ["foliocast.db"]


async def test_a_running_stack_s_database_is_taken_if_the_settings_name_none(command, rig):
    folder = StackFolder(rig.folder / "home" / "stacks" / "alpaca-1")
    folder.create()
    folder.save(StackState(variables={"FOLIOCAST_DATABASE_URL": rig.variables["FOLIOCAST_DATABASE_URL"]}))
    assert folder.running.take()
    await command("halt", NATS_URL="", FOLIOCAST_DATABASE_URL="")
    folder.running.release()
    assert "All accounts: halted" in await command("rules")


async def test_a_closed_pipe_ends_the_audit_quietly(tmp_path):
    environ = clean_environ(tmp_path / "home")
    await run("halt", environ=environ)
    reading, writing = os.pipe()
    os.close(reading)
    process = await asyncio.create_subprocess_exec(FOLIOCAST, "audit", env=environ, stdout=writing, stderr=PIPE)
    os.close(writing)
    _, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")


@pytest.mark.parametrize("kind", ["paper"])
async def test_choosing_another_default_account_says_that_the_rules_stay_behind(account, capsys):
    home = account.rig.folder / "gated"
    (home / "paper.db").symlink_to("platform.db")
    database_url = account.rig.variables["FOLIOCAST_DATABASE_URL"]
    variables = {"FOLIOCAST_HOME": str(home), "FOLIOCAST_DATABASE_URL": database_url, "FOLIOCAST_PRICES": "alpaca"}
    account.backend.open_account("other", "other-token")

    async def use(account_id):
        await asyncio.to_thread(account_commands.use, read_settings(variables), account_id)
        return capsys.readouterr().out

    await (await account.agent(max_order=500)).plan()
    assert "rules" not in await use("gated")
    assert "other has no rules. Those of gated do not bind it: at most $500.00 in one order." in await use("other")
    assert "rules" not in await use("gated")
    await (await account.agent(max_order=900, TRADING_TOKEN="other-token")).plan()
    assert "rules" not in await use("other")
