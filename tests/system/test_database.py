"""Running with a database: which one is in use, and what happens to the rest when it cannot be used."""

import asyncio
import os
import re
import stat
from pathlib import Path

import nats
import pytest

from database.formats import VERSION
from database.urls import sqlite_url
from foliocast.bootstrap import connector
from foliocast.bootstrap.connector import Connector
from foliocast.settings import read_settings
from portfolio import database_check
from portfolio.database_check import database_mismatch
from schemas.database_notes import LASTS_SECONDS, Mismatch
from tests.harness.agent import held
from tests.harness.databases import add, added_to_file, create_file, create_newer_file, opened
from tests.harness.processes import FOLIOCAST, ROOT, run
from tests.harness.roles import ExampleRoles
from tests.harness.stacks import kill_stack, stack_folder, status
from tests.harness.waiting import until
from worker import app, database_jobs, database_watch


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(database_check, "LOOKS", 1)
    monkeypatch.setattr(database_watch, "CHECK_EVERY", 0.1)
    monkeypatch.setattr(database_watch, "RENEW_EVERY", 0.3)


@pytest.fixture
def file_url(tmp_path):
    return sqlite_url(tmp_path / "named.db")


async def becomes(expected, store, database):
    async def has_become():
        return await database_mismatch(store, database) is expected

    await until(has_become)


async def stop(worker):
    worker.cancel()
    await asyncio.wait([worker])


def history_line(doctor):
    [line] = re.findall(r"^\w+ +history .*", doctor.stdout, re.M)
    return line


async def test_a_gateway_is_told_that_the_workers_have_none_or_another_until_that_is_mended(
    rig, store, database, database_url, file_url, caplog
):
    await rig.worker()
    assert await database_mismatch(store, database) is Mismatch.NONE
    await rig.worker(FOLIOCAST_DATABASE_URL=database_url)
    assert await database_mismatch(store, database) is None
    stray = await rig.worker(FOLIOCAST_DATABASE_URL=file_url)
    await becomes(Mismatch.OTHER, store, database)
    await until(lambda: caplog.text.count("A worker uses another database") == 2)  # each of the two says so
    assert "FAIL history     A worker uses another" in history_line(
        await rig.run("doctor", FOLIOCAST_DATABASE_URL=database_url)
    )
    await stop(stray)
    await becomes(None, store, database)
    assert caplog.text.count("A worker uses another database") == 2


async def test_the_note_of_a_killed_worker_lapses(rig, store, file_url):
    worker = await rig.worker_process(FOLIOCAST_DATABASE_URL=file_url)
    worker.kill()
    [note] = (await store.read_database_notes()).by_worker.values()
    async with opened(file_url) as database:
        assert await database_mismatch(store, database, lambda: note.noted_at + 1) is None
        assert await database_mismatch(store, database, lambda: note.noted_at + LASTS_SECONDS) is Mismatch.NONE


@pytest.mark.nats
async def test_nothing_is_claimed_while_nats_is_away_and_the_note_is_back_after_a_wipe(rig, store, file_url):
    await rig.worker(FOLIOCAST_DATABASE_URL=file_url)
    async with opened(f"{file_url}.other") as database:
        await becomes(Mismatch.OTHER, store, database)
        rig.server.kill()
        await becomes(None, store, database)
        await rig.server.restart(empty=True)
        await becomes(Mismatch.OTHER, store, database)


async def test_a_newer_database_is_named_and_left_untouched_while_snapshots_are_served(rig, file_url, tmp_path, caplog):
    await create_newer_file(tmp_path / "named.db")
    before = (tmp_path / "named.db").read_bytes()
    rig.variables["FOLIOCAST_DATABASE_URL"] = file_url
    await rig.worker()
    async with rig.agent() as agent:
        assert f"it has format {VERSION + 1}" in (await agent.refusal())["message"]
        rig.platform.fill("buy", 2)
        await rig.announce()
        assert held(await agent.reads_from("snapshot")) == 2
        for tool in "portfolio_history", "list_alerts":
            assert f"it has format {VERSION + 1}" in (await agent.error(tool))["message"]
    await until(lambda: "Upgrade foliocast. Snapshots are still served." in caplog.text)
    assert re.match(f"FAIL.*it has format {VERSION + 1}", history_line(await rig.run("doctor")))
    assert (tmp_path / "named.db").read_bytes() == before


async def test_a_bug_in_a_database_job_stops_no_snapshot(rig, file_url, monkeypatch):
    starts = []

    async def buggy(*arguments):
        starts.append(arguments)
        raise KeyError

    monkeypatch.setattr(database_jobs, "run", buggy)
    monkeypatch.setattr(app, "RESTART_JOBS_AFTER", 0.1)
    await rig.worker(FOLIOCAST_DATABASE_URL=file_url)
    await until(lambda: len(starts) > 1)
    rig.platform.fill()
    await rig.announce()
    await rig.shows(1)


async def test_an_outage_of_postgresql_is_told_without_its_password_and_ends_by_itself(rig, store, postgres, file_url):
    messages = await rig.nats.subscribe(">")
    worker = await rig.worker_process(FOLIOCAST_DATABASE_URL=postgres.url)
    await postgres.stop()
    async with opened(file_url) as elsewhere:
        await becomes(Mismatch.FAILING, store, elsewhere)
    doctor = await rig.run("doctor", FOLIOCAST_DATABASE_URL=postgres.url)
    assert re.match("FAIL.*Connection refused", history_line(doctor))
    assert re.search("^ok +worker", doctor.stdout, re.M)
    await postgres.start()
    await until(lambda: "The database can be used again" in worker.log)
    postgres.freeze()
    rig.platform.fill()
    await rig.announce()
    await rig.shows(1)
    assert await worker.terminate() == 0
    on_nats = [(await messages.next_msg()).data for _ in range(messages.pending_msgs)]
    assert postgres.password not in f"{worker.log} {doctor.stdout} {doctor.stderr} {on_nats}"


async def test_the_handshake_and_a_read_neither_load_sqlalchemy_nor_open_the_database(rig, file_url, tmp_path):
    await rig.worker()
    async with rig.agent_process(FOLIOCAST_DATABASE_URL=file_url, PYTHONPROFILEIMPORTTIME=1) as agent:
        await agent.client.list_tools()
        await until(lambda: agent.reads_from("snapshot"))
    imported = (rig.folder / "gateway.log").read_text()
    assert "database.access" in imported
    assert "sqlalchemy" not in imported
    assert not (tmp_path / "named.db").exists()


@pytest.mark.nats
async def test_with_the_example_s_permissions_a_gateway_sees_the_note_and_a_subscriber_an_alert(rig, file_url):
    roles = await ExampleRoles(rig).up()
    rig.variables["FOLIOCAST_DATABASE_URL"] = file_url
    await rig.worker(NATS_URL=roles.url_of("worker"))
    doctor = await rig.run("doctor", NATS_URL=roles.url_of("gateway"))
    assert history_line(doctor).startswith("ok")
    async with await nats.connect(roles.url_of("subscriber")) as subscriber:
        alerts = await subscriber.subscribe("foliocast.alerts.paper-001")
        await subscriber.flush()
        await subscriber.flush()  # the first may overtake the subscription
        async with await nats.connect(roles.url_of("worker")) as worker:
            await worker.publish("foliocast.alerts.paper-001", b"fired")
        assert (await alerts.next_msg(20)).data == b"fired"
    assert "Violation" not in roles.log


@pytest.mark.nats
@pytest.mark.parametrize("has_database", [False, True])
async def test_the_first_release_s_permissions_serve_snapshots_and_suffice_without_one(rig, file_url, has_database):
    roles = await ExampleRoles(rig, without="# with a database").up()
    rig.variables["FOLIOCAST_DATABASE_URL"] = file_url if has_database else ""
    await rig.worker(NATS_URL=roles.url_of("worker"))
    async with rig.agent(NATS_URL=roles.url_of("gateway")) as agent:
        await agent.trade("buy", 2)
        assert held(await agent.reads_from("snapshot")) == 2
    assert has_database or "Violation" not in roles.log


async def test_without_a_database_no_process_asks_nats_about_one(rig):
    messages = await rig.nats.subscribe(">")
    worker = await rig.worker()
    assert (await rig.run("doctor")).returncode == 0
    await stop(worker)
    await rig.nats.flush()
    seen = [await messages.next_msg() for _ in range(messages.pending_msgs)]
    requests = " ".join(f"{message.subject} {message.data}" for message in seen if message.reply)
    assert "=handovers" in requests
    assert not re.search("=databases|foliocast_history|foliocast_alerts", requests)


async def test_the_embedded_stack_uses_the_database_that_is_named(newcomer, database_url, tmp_path):
    """scripts/check-wheel runs this on the installed wheel."""
    program = os.environ.get("INSTALLED_FOLIOCAST", FOLIOCAST)
    environ = newcomer | {"FOLIOCAST_DATABASE_URL": database_url}
    environ["PATH"] += f"{os.pathsep}{Path(FOLIOCAST).parent}"  # where scripts/setup may have put nats-server
    doctor = await run("doctor", environ=environ, program=program, cwd=tmp_path)
    assert history_line(doctor).startswith("ok")
    assert not (tmp_path / "home" / "foliocast.db").exists()
    files = [file for file in (tmp_path / "home").rglob("*") if file.is_file()]
    with_url = {file.name: file.stat().st_mode for file in files if database_url.encode() in file.read_bytes()}
    assert with_url == dict.fromkeys(["state.json", "env"], stat.S_IFREG | 0o600)


async def test_a_running_stack_does_not_override_a_command_s_database_and_lends_its_own(
    newcomer, file_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(connector, "CHECK_STACK_EVERY", 0.1)
    named = newcomer | {"FOLIOCAST_DATABASE_URL": file_url}
    gateway = Connector(read_settings(newcomer))
    await gateway.open()
    assert "started with another FOLIOCAST_DATABASE_URL" in (await run("status", environ=named)).stderr
    assert "A worker uses another database" in history_line(await run("doctor", environ=named))
    await run("down", environ=newcomer)
    assert "FOLIOCAST_DATABASE_URL" not in (await run("status", environ=named)).stderr
    assert history_line(await run("doctor", environ=named)).startswith("ok")

    async def uses_the_stack_s():
        return (await gateway.open()).settings.database_url == file_url

    await until(lambda: gateway.nats_connected)  # to the new stack, which has the old one's addresses
    following = asyncio.create_task(gateway.follow_stack())
    await until(uses_the_stack_s)
    following.cancel()
    await gateway.aclose()


async def test_a_stack_from_before_there_was_a_database_is_replaced(newcomer):
    await status(newcomer)
    folder = stack_folder(newcomer)
    state = folder.state()
    del state.variables["FOLIOCAST_DATABASE_URL"]
    folder.save(state)
    assert "an older foliocast had started" in (await run("status", environ=newcomer)).stderr
    assert "FOLIOCAST_DATABASE_URL" in folder.state().variables


async def test_the_stacks_of_two_homes_share_a_database(newcomer, database_url, tmp_path):
    first = newcomer | {"FOLIOCAST_DATABASE_URL": database_url}
    second = first | {"FOLIOCAST_HOME": str(tmp_path / "second")}
    try:
        doctors = await asyncio.gather(run("doctor", environ=first), run("doctor", environ=second))
        assert [doctor.returncode for doctor in doctors] == [0, 0], doctors
        assert (await run("down", environ=first)).returncode == 0
        assert (await run("doctor", environ=second)).returncode == 0
    finally:
        await run("down", environ=second)


@pytest.mark.parametrize("command", [["demo"], ["sandbox"], ["replay", ROOT / "examples/recordings/options.jsonl"]])
async def test_a_throwaway_stack_leaves_the_user_s_database_alone(newcomer, file_url, tmp_path, command):
    result = await run(*command, environ=newcomer | {"FOLIOCAST_DATABASE_URL": file_url})
    assert result.returncode == 0, result.stderr
    assert list(tmp_path.rglob("*.db")) == []


async def test_after_a_kill_a_backup_has_every_commit_and_so_has_the_file_alone_after_down(newcomer, tmp_path):
    path = tmp_path / "home" / "foliocast.db"
    await run("doctor", environ=newcomer)
    async with opened(sqlite_url(path)) as gateway:
        await add(gateway, "a")
        await kill_stack(newcomer)
        assert (await run("backup", tmp_path / "backup.zip", environ=newcomer)).returncode == 0
        assert (await run("down", environ=newcomer)).returncode == 0
        await run(path, tmp_path / "copy.db", environ=None, program="cp")
    await run("restore", tmp_path / "backup.zip", environ=newcomer | {"FOLIOCAST_HOME": str(tmp_path / "second")})
    assert await added_to_file(tmp_path / "copy.db") == ["a"]
    assert await added_to_file(tmp_path / "second" / "foliocast.db") == ["a"]


async def test_a_damaged_history_is_named_and_keeps_no_account_from_being_read(newcomer, tmp_path):
    path = tmp_path / "home" / "foliocast.db"
    path.parent.mkdir()
    await create_file(path, "a")
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)
    assert (await status(newcomer))["freshness"]["source"] == "snapshot"
    for command in "doctor", "down":
        result = await run(command, environ=newcomer)
        assert result.returncode == 1
        assert re.search(r"foliocast\.db.* is damaged.*No account is lost", result.stdout + result.stderr)
