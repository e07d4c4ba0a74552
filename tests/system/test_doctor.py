import asyncio
import time
from email.utils import formatdate

import pytest

from foliocast.bootstrap import wiring
from foliocast.commands.doctor import examine
from foliocast.commands.doctor.clocks import ClockReadings
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from foliocast.stack import nats_server
from schemas.errors import CommandFailed
from tests.harness.platform import TOKEN
from tests.harness.processes import free_port, run
from worker import AccountConfig, WorkerApp, WorkerOptions


@pytest.fixture
def diagnosis(capsys):
    """Runs doctor, which must fail, and returns the lines of its report that say FAIL."""

    async def failures(environ):
        with pytest.raises(CommandFailed):
            await examine(read_settings(environ))
        report = capsys.readouterr().out
        assert TOKEN not in report
        return "\n".join(line for line in report.splitlines() if line.startswith("FAIL"))

    return failures


async def test_a_newcomer_is_healthy_and_is_told_where_the_log_is(newcomer, tmp_path):
    result = await run("doctor", environ=newcomer)
    verdicts = {line.split()[0] for line in result.stdout.splitlines()}
    assert verdicts == {"ok"}, result.stdout
    assert result.returncode == 0
    assert str(tmp_path / "home/stacks/simulated/stack.log") in result.stdout
    assert result.stdout.count("agrees with this machine's") == 3
    assert "It answers for paper-001 (the paper account)." in result.stdout


async def test_no_nats_server(newcomer, diagnosis, monkeypatch):
    monkeypatch.setattr(nats_server, "_FOLDERS", ())
    failures = await diagnosis(newcomer | {"PATH": "", "FOLIOCAST_NATS_SERVER": ""})
    assert "nats-server was not found. Install it with" in failures


async def test_nats_that_is_down(rig, diagnosis):
    rig.server.kill()
    assert "Start it, check NATS_URL" in await diagnosis(rig.environ())


@pytest.mark.parametrize("server", [{"jetstream": False}], indirect=True)
async def test_nats_without_jetstream(rig, diagnosis):
    failures = await diagnosis(rig.environ())
    assert "offers no JetStream right now" in failures
    assert "start nats-server with `-js`" in failures


async def test_a_wrong_token(rig, diagnosis):
    assert "refused the credentials (401). Check the token" in await diagnosis(rig.environ(TRADING_TOKEN="wrong"))


async def test_an_unreachable_backend(rig, diagnosis):
    url = f"http://127.0.0.1:{free_port()}"
    failures = await diagnosis(rig.environ(TRADING_API_URL=url))
    assert f"cannot be reached at {url}" in failures
    assert "Check that it is up" in failures


async def test_no_worker(rig, diagnosis):
    failures = await diagnosis(rig.environ())
    assert "No worker serves paper-001" in failures
    assert "Run `foliocast worker`" in failures


async def test_with_a_nats_of_one_s_own_the_history_needs_a_worker_and_no_stack(rig, diagnosis):
    failures = await diagnosis(rig.environ(FOLIOCAST_DATABASE_URL=sqlite_url(rig.folder / "foliocast.db")))
    [history] = [line for line in failures.splitlines() if line.startswith("FAIL history")]
    assert "Run `foliocast worker`" in history
    assert "embedded" not in history


async def test_each_clock_is_reported_once_for_all_accounts(rig, capsys):
    rig.with_group("one", "two")
    await rig.worker()
    await examine(read_settings(rig.environ()))
    assert capsys.readouterr().out.count("agrees with this machine's") == 3


def test_of_several_workers_the_one_whose_clock_is_furthest_off_is_reported():
    clocks = ClockReadings()
    for theirs in 100.5, 70, 105, 101:
        clocks.add("the worker", theirs, earliest=100, latest=101)
    [finding] = clocks.findings()
    assert "is 30.0 s behind" in finding.message


@pytest.mark.parametrize(("offset", "word"), [(30, "ahead of"), (-30, "behind")])
async def test_a_worker_whose_clock_disagrees(rig, pool, diagnosis, offset, word):
    settings = read_settings(rig.environ())
    started = asyncio.Event()
    app = WorkerApp(wiring.nats_options(settings), WorkerOptions(), clock=lambda: time.time() + offset)
    source = AccountConfig(wiring.backend(settings.accounts[0], pool), 0, "test")
    working = asyncio.create_task(app.run([source], on_started=started.set))
    await started.wait()
    failures = await diagnosis(rig.environ())
    working.cancel()
    await asyncio.wait([working])
    assert "The clock of the worker is" in failures
    assert f"s {word} this" in failures
    assert "synchronisation" in failures


async def test_a_backend_whose_clock_disagrees(rig, diagnosis):
    async def late(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        date = formatdate(time.time() - 90, usegmt=True)
        writer.write(f"HTTP/1.1 401 No\r\nDate: {date}\r\nContent-Length: 0\r\n\r\n".encode())
        writer.close()

    port = free_port()
    async with await asyncio.start_server(late, "127.0.0.1", port):
        failures = await diagnosis(rig.environ(TRADING_API_URL=f"http://127.0.0.1:{port}"))
    assert f"The clock of http://127.0.0.1:{port} is 8" in failures


@pytest.mark.parametrize(
    ("text", "cause"), [("[[account]\n", "accounts.toml) cannot be read as TOML"), (None, "a file that exists")]
)
async def test_a_broken_accounts_file_is_named(newcomer, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "accounts.toml").write_text(text)
    result = await run("doctor", environ=newcomer | {"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml")})
    assert result.returncode == 2
    assert cause in result.stderr
    assert "What is running goes on" in result.stderr


async def test_an_oauth_provider_that_is_away(rig, diagnosis):
    issuer = f"http://127.0.0.1:{free_port()}"
    failures = await diagnosis(rig.environ(FOLIOCAST_OAUTH_ISSUER=issuer, FOLIOCAST_PUBLIC_URL="https://desk.example"))
    assert f"The keys of {issuer} cannot be read" in failures


@pytest.mark.nats
@pytest.mark.parametrize("replicas", [1, 3])
async def test_replicas_on_a_server_that_lets_racing_writes_pass_are_warned_of(rig, capsys, replicas):
    with pytest.raises(CommandFailed):  # no worker runs
        await examine(read_settings(rig.environ(FOLIOCAST_REPLICAS=replicas)))
    is_old = rig.nats.connected_server_version.minor < 10
    assert ("two racing writes" in capsys.readouterr().out) == (is_old and replicas > 1)
