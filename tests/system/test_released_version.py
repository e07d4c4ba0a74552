"""The first release beside this version. Its files come from git, so a copy without the history skips these tests."""

import asyncio
import os

import pytest

from foliocast.settings.database_url import sqlite_url
from tests.harness import roles
from tests.harness.agent import held, stdio_agent
from tests.harness.processes import FOLIOCAST
from tests.harness.release import RELEASE, unpack_release
from tests.harness.waiting import until

URI = "portfolio://status"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    release = unpack_release(tmp_path_factory.mktemp("released"))
    if release is None:
        pytest.skip(f"there is no git, or the history lacks the commit {RELEASE}")
    return release


async def released_worker(rig, released):
    process = rig.spawn(*released.command, "worker")
    await until(lambda: "The worker is ready" in process.log, 60)
    return process


async def each_reads_the_other_s_trades(*agents):
    for agent in agents:
        shares = held(await until(lambda agent=agent: agent.reads_from("snapshot")))
    for trader in agents * 3:
        assert "announced" not in await trader.trade()
        shares += 1
        for status in await asyncio.gather(*(agent.status() for agent in agents)):
            assert held(status) == shares
            assert status["freshness"]["source"] == "snapshot"


@pytest.mark.parametrize("has_database", [False, True])
async def test_both_gateways_work_with_either_worker_and_with_both(rig, released, has_database):
    """In the order of an upgrade, and then of going back."""
    new = {"FOLIOCAST_DATABASE_URL": sqlite_url(rig.folder / "foliocast.db")} if has_database else {}
    old_worker = await released_worker(rig, released)
    async with (
        stdio_agent(rig.environ(), command=(*released.command, "gateway")) as old_gateway,
        rig.agent(**new) as new_gateway,
    ):
        await each_reads_the_other_s_trades(old_gateway, new_gateway)
        new_worker = await rig.worker(**new)
        await each_reads_the_other_s_trades(old_gateway, new_gateway)
        assert await old_worker.terminate() == 0
        await each_reads_the_other_s_trades(old_gateway, new_gateway)
        new_worker.cancel()
        await asyncio.wait([new_worker])
        await released_worker(rig, released)
        await each_reads_the_other_s_trades(old_gateway, new_gateway)
    assert "Traceback" not in old_worker.log


@pytest.mark.parametrize("command", [["worker"], ["paper", "--listen", "127.0.0.1:0"]], ids=["worker", "paper"])
async def test_a_supervisor_of_the_release_is_told_when_a_child_of_this_version_is_ready(rig, command):
    """After an upgrade in place, it starts this version's code in its own way."""
    read_end, write_end = os.pipe()
    child = await asyncio.create_subprocess_exec(
        FOLIOCAST, *command, "--ready-fd", str(write_end), env=rig.environ(), pass_fds=[write_end]
    )
    os.close(write_end)
    try:
        assert await asyncio.to_thread(os.read, read_end, 16) == b"ready"
    finally:
        os.close(read_end)
        child.terminate()
        await child.wait()


async def test_the_released_permissions_serve_a_deployment_that_uses_nothing_new(rig, released, monkeypatch):
    monkeypatch.setattr(roles, "USERS", released.folder / "examples" / "cluster" / "users.conf")
    server = await roles.ExampleRoles(rig).up()
    await asyncio.gather(*(rig.worker(NATS_URL=server.url_of("worker")) for _ in range(2)))
    await rig.connect(servers=server.url_of("subscriber"))
    seen = await rig.watch()
    url = server.url_of("gateway")
    async with (
        rig.agent(NATS_URL=url) as first,
        rig.agent(NATS_URL=url) as second,
        second.client.listen(resource_subscriptions=[URI]) as changes,
    ):
        await each_reads_the_other_s_trades(first, second)
        assert (await asyncio.wait_for(anext(changes), 20)).uri == URI
    await until(lambda: seen and held(seen[-1]) == 6)
    assert held(await rig.refresh()) == 6
    await rig.connect(servers=server.url_of("worker"), inbox_prefix="foliocast.inbox.worker")
    await rig.acknowledged()
    assert "violation" not in server.log.lower()
