import asyncio
import contextlib
import json
import sqlite3
import stat

import httpx
import nats
import pytest

from foliocast.settings import read_settings
from foliocast.stack import nats_server
from schemas.errors import CommandFailed
from tests.harness.agent import exact, held, stdio_agent
from tests.harness.processes import FOLIOCAST, Process, run
from tests.harness.stacks import buy_one, paper_client, processes_in, stack_folder, stack_process, status
from tests.harness.waiting import until

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}


async def test_no_settings_from_a_folder_with_our_package_names_and_the_account_survives_down(newcomer, tmp_path):
    for name in "schemas", "worker", "backends", "foliocast":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    async with stdio_agent(newcomer | {"PATH": "/usr/bin:/bin"}, cwd=tmp_path) as agent:
        await agent.trade("buy", 10)
        assert held(await agent.reads_from("snapshot")) == 10
    assert (await run("down", environ=newcomer)).stdout == "Stopped 1 stack.\n"
    assert processes_in(tmp_path) == []
    assert held(exact((await run("status", "--json", environ=newcomer)).stdout)) == 10
    secrets = [
        "paper.db",
        "simulated.token",
        *(f"stacks/simulated/{name}" for name in ("env", "nats.conf", "state.json")),
    ]
    assert {stat.S_IMODE((tmp_path / "home" / name).stat().st_mode) for name in secrets} == {0o600}


async def test_clients_that_start_at_the_same_instant_share_one_stack(newcomer, tmp_path):
    results = await asyncio.gather(*(run("status", "--json", environ=newcomer) for _ in range(3)))
    assert [exact(result.stdout)["freshness"]["source"] for result in results] == ["snapshot"] * 3
    await until(lambda: len(processes_in(tmp_path)) == 2)  # the supervisor and nats-server


async def test_the_gateway_writes_only_protocol_and_exits_when_its_input_closes(rig):
    gateway = await asyncio.create_subprocess_exec(FOLIOCAST, "gateway", env=rig.environ(), stdin=-1, stdout=-1)
    lines = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "portfolio_status", "arguments": {"x": "x" * 2**21}}},
        {"id": 3, "method": "tools/call", "params": {"name": "portfolio_status"}},
    ]
    gateway.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **line}) + "\n" for line in lines).encode())
    replies = {}
    while 3 not in replies:
        message = json.loads(await gateway.stdout.readline())
        replies.setdefault(message.get("id"), message)
    gateway.stdin.close()
    assert await gateway.stdout.read() == b""
    assert await gateway.wait() == 0
    assert "over 1 MiB" in replies[None]["error"]["message"]
    assert exact(replies[3]["result"]["content"][0]["text"])["account"]["account_id"] == "paper-001"


async def test_up_serves_a_trade_made_straight_over_http_to_subscribers(newcomer, tmp_path):
    up = Process([FOLIOCAST, "up"], tmp_path / "up.log", newcomer).start()
    await until(lambda: "credentials" in up.log, 60)
    variables = stack_folder(newcomer).state().variables
    assert variables["TRADING_TOKEN"] not in up.log
    assert stack_folder(newcomer).state().password not in up.log
    async with await nats.connect(variables["NATS_URL"]) as connection:
        watcher = await (await connection.jetstream().key_value("foliocast_snapshots")).watch("paper-001")
        headers = {"Authorization": f"Bearer {variables['TRADING_TOKEN']}"}
        base = variables["TRADING_API_URL"] + "/api/v1/trading"
        async with httpx.AsyncClient(base_url=base, headers=headers, trust_env=False) as http:
            plan = await http.post("/trades", json={"symbol": "SPY", "side": "buy", "quantity": 4})
            await http.post(f"/trades/{plan.json()['trade_id']}/confirm")
        while True:
            entry = await watcher.updates(20)
            if entry and held(exact(entry.value)) == 4:
                break
    assert await up.terminate() == 0
    assert processes_in(tmp_path) == []


async def test_a_stack_that_a_client_started_stops_after_the_last_one_left(newcomer, tmp_path):
    folder = stack_folder(newcomer)
    folder.create()
    folder.clients.take(shared=True)
    up = Process([FOLIOCAST, "up", "--linger", "0.2"], tmp_path / "up.log", newcomer).start()
    await until(lambda: "credentials" in up.log, 60)
    assert (await run("status", environ=newcomer)).returncode == 0
    assert up.popen.poll() is None
    folder.clients.release()
    assert await up.exited() == 0
    assert processes_in(tmp_path) == []


async def test_nats_is_started_again_and_a_killed_stack_comes_back_with_the_next_call(newcomer, tmp_path):
    async with stdio_agent(newcomer) as agent:
        await agent.trade("buy", 1)
        old = stack_process(newcomer, "nats-server")
        old.kill()
        await until(lambda: was_restarted(newcomer, "nats-server", old.pid))
        await until(lambda: traded(agent))
        await until(lambda: agent.reads_from("snapshot"))
        for names in ["supervisor"], ["supervisor", "nats-server"]:
            for process in [stack_process(newcomer, name) for name in names]:
                process.kill()
            await until(lambda: not stack_folder(newcomer).running.held_elsewhere())
            assert held(await agent.reads_from("snapshot")) == 1
            assert len(processes_in(tmp_path)) == 3  # the gateway, and one whole stack


async def test_a_worker_that_is_started_anew_leaves_no_connection_behind(newcomer):
    await status(newcomer)
    supervisor = stack_process(newcomer, "supervisor")
    port = stack_folder(newcomer).state().ports["nats"]

    def connections():
        return sum(bool(each.raddr) and each.raddr.port == port for each in supervisor.net_connections())

    # The paper backend has one. The worker has its own, and one each for events and the history.
    await until(lambda: connections() == 4)
    for _ in range(2):
        assert (await run("account", "rotate", "paper-001", environ=newcomer)).returncode == 0
        assert (await run("history", environ=newcomer)).returncode == 0
    await until(lambda: connections() == 4)


async def test_a_locked_paper_database_does_not_hold_up_the_worker(newcomer):
    await status(newcomer)
    connection = await nats.connect(stack_folder(newcomer).state().variables["NATS_URL"])
    database = sqlite3.connect(read_settings(newcomer).paper_path, isolation_level=None)
    async with paper_client(newcomer) as http:
        with contextlib.closing(database):
            database.execute("BEGIN IMMEDIATE")
            buying = asyncio.create_task(buy_one(http))
            await until(lambda: is_blocked(http))
            reply = await connection.request("foliocast.refresh.paper-001", b'{"max_age_s": 600}', timeout=5)
            assert reply.data.startswith(b'{"schema_version"')
        await buying
    await connection.close()


async def is_blocked(http):
    try:
        await http.get("/account", timeout=1)
    except httpx.TimeoutException:
        return True
    return False


async def test_a_gateway_starts_the_stack_before_it_is_greeted(newcomer):
    gateway = await asyncio.create_subprocess_exec(FOLIOCAST, "gateway", env=newcomer, stdin=asyncio.subprocess.PIPE)
    try:
        await until(lambda: stack_folder(newcomer).path.exists() and stack_folder(newcomer).ready.held_elsewhere(), 60)
    finally:
        gateway.stdin.close()
        await gateway.wait()


def was_restarted(environ, name, pid):
    return stack_folder(environ).state().processes[name].pid != pid


async def traded(agent):
    return "error" not in await agent.attempt("plan_trade", symbol="KO", side="buy", quantity=1)


async def test_a_stack_that_cannot_start_says_why(newcomer, tmp_path):
    program = tmp_path / "nats-server"
    program.write_text("#!/bin/sh\necho 'no space left' >&2\nexit 3\n")
    program.chmod(0o755)
    result = await run("status", environ=newcomer | {"FOLIOCAST_NATS_SERVER": str(program)})
    assert result.returncode == 1
    assert "nats-server stopped at start-up with status 3.\n  no space left" in result.stderr


def test_a_missing_nats_server_comes_with_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setattr(nats_server, "_FOLDERS", ())
    with pytest.raises(CommandFailed, match=r"apt install nats-server.*brew install nats-server"):
        nats_server.find(read_settings({"PATH": str(tmp_path)}))


def step_the_clock(environ):
    """A step moves the start time that Linux reports for a process away from the saved one. Returns the true state."""
    folder = stack_folder(environ)
    true_state = folder.state()
    # These are the fields that the first release wrote.
    state = {"variables": true_state.variables, "ports": true_state.ports, "password": true_state.password}
    state["processes"] = {name: [pid, started_at + 600] for name, (pid, started_at) in true_state.processes.items()}
    (folder.path / "state.json").write_text(json.dumps(state))
    return true_state


async def test_a_new_supervisor_ends_the_orphans_of_the_last_after_the_clock_has_stepped(newcomer):
    await status(newcomer)
    orphans = [stack_process(newcomer, "nats-server")]
    stack_process(newcomer, "supervisor").kill()
    step_the_clock(newcomer)
    await status(newcomer)
    survivors = [process for process in processes_in(newcomer["FOLIOCAST_HOME"]) if process in orphans]
    for process in survivors:
        process.kill()
    assert survivors == []


@pytest.mark.parametrize("killed", [[], ["supervisor"]], ids=["a whole stack", "its orphans"])
async def test_down_knows_its_processes_after_the_clock_has_stepped(newcomer, tmp_path, killed):
    await status(newcomer)
    for name in killed:
        stack_process(newcomer, name).kill()
    saved = step_the_clock(newcomer)
    await run("down", environ=newcomer)
    survivors = processes_in(tmp_path)
    stack_folder(newcomer).save(saved)
    assert survivors == []


async def test_down_spares_a_stranger_that_was_given_the_pid_of_one_of_ours(newcomer, tmp_path):
    nats_url = {"NATS_URL": "nats://foliocast:password@127.0.0.1:1"}
    stranger = Process(["sleep", "600"], tmp_path / "stranger.log", newcomer | nats_url).start()
    folder = stack_folder(newcomer)
    folder.create()
    (folder.path / "running.lock").touch()
    processes = {name: [stranger.popen.pid, 1000.0] for name in ("supervisor", "worker")}
    (folder.path / "state.json").write_text(json.dumps({"variables": nats_url, "processes": processes}))
    await run("down", environ=newcomer)
    survived = stranger.popen.poll() is None
    stranger.kill()
    assert survived
