"""NATS that loses data, goes away, or cannot carry the snapshot."""

import asyncio
import contextlib
import sys

import psutil
import pytest

from tests.harness.agent import held
from tests.harness.local_gateway import local_agent
from tests.harness.waiting import until

pytestmark = pytest.mark.nats

RECONNECTS = 61
"""One more than nats-py makes by default."""

QUICK_TO_RECONNECT = """
from snapshot_store import connection
connection.CONNECT_TIMEOUT = 0.2
connection.RECONNECT_WAIT = 0.05
from foliocast.cli import main
main()
"""
"""The `foliocast` command, with attempts to connect that are short enough for a test to wait for so many."""


@pytest.mark.parametrize("fault", ["down", "frozen"])
@pytest.mark.timeout(400)
async def test_without_nats_trades_work_and_reads_are_direct_and_both_return_to_normal(rig, fault):
    foliocast = (sys.executable, "-P", "-c", QUICK_TO_RECONNECT)
    worker = rig.spawn(*foliocast, "worker")
    await until(lambda: "The worker is ready" in worker.log, 60)
    gateway = rig.agent_process({"command": (*foliocast, "gateway")}, FOLIOCAST_TIMEOUT=5)
    async with gateway as agent, contextlib.AsyncExitStack() as outage:
        await until(lambda: agent.reads_from("snapshot"))
        await rig.nats.close()
        if fault == "down":
            rig.server.kill()
        else:
            rig.server.freeze()
        assert (await agent.trade("buy", 2))["announced"] is False
        assert held(await agent.reads_from("direct")) == 2

        # The worker has two connections and the gateway one, and all three try at the same pace.
        attempts = set()
        if fault == "down":

            def hang_up(reader, writer):
                attempts.add(writer)
                writer.close()

            await outage.enter_async_context(await asyncio.start_server(hang_up, "127.0.0.1", rig.server.port))
            await until(lambda: len(attempts) >= 3 * RECONNECTS, 120)
        else:
            process = psutil.Process(worker.popen.pid)
            while len(attempts) < 2 * RECONNECTS + 2:
                sockets = [c for c in process.net_connections() if c.raddr and c.raddr.port == rig.server.port]
                assert len(sockets) < 10, "failed attempts leave their sockets open"
                attempts.update(connection.laddr for connection in sockets)
                await asyncio.sleep(0.1)  # half of an attempt
        assert (await agent.trade("buy", 3))["announced"] is False
        assert held(await agent.reads_from("direct")) == 5

        await outage.aclose()
        if fault == "down":
            await rig.server.up()
        else:
            rig.server.thaw()
        await rig.connect()
        await rig.shows(5)
        assert held(await until(lambda: agent.reads_from("snapshot"))) == 5
        assert "announced" not in await agent.trade()
    assert len(worker.log.splitlines()) < 40, "a lasting failure floods the log"


async def test_the_bucket_is_right_again_within_5_s_of_any_loss(rig):
    await rig.worker_process()
    jetstream = rig.nats.jetstream()
    losses = [
        lambda: jetstream.delete_stream("foliocast_trades"),
        lambda: jetstream.delete_consumer("foliocast_trades", "foliocast_workers"),
        lambda: jetstream.delete_key_value("foliocast_snapshots"),
        lambda: jetstream.purge_stream("KV_foliocast_snapshots"),
        lambda: rig.server.restart(empty=True),
    ]
    async with rig.agent_process() as agent:
        for done, lose in enumerate(losses):
            await rig.shows(2 * done)
            rig.platform.fill()  # its event is what the loss takes
            await lose()
            await rig.shows(2 * done + 1, timeout=5)
            assert held(await until(lambda: agent.reads_from("snapshot"))) == 2 * done + 1
            await agent.trade()
            await rig.acknowledged()
        await rig.shows(2 * len(losses))


async def test_a_bucket_that_a_gateway_created_again_first_is_still_filled(rig):
    worker = await rig.worker_process()
    await rig.settled()
    worker.freeze()
    await rig.nats.jetstream().delete_key_value("foliocast_snapshots")
    async with rig.agent():
        worker.thaw()
        assert await rig.shows(0)


@pytest.mark.parametrize("server", [{"max_payload": 4096}], indirect=True)
async def test_a_snapshot_over_max_payload_is_read_direct_and_the_log_names_the_setting(rig):
    worker = await rig.worker_process()
    await rig.settled()
    for number in range(40):
        rig.platform.fill(symbol=f"S{number}")
    await rig.announce()
    async with local_agent(rig.environ()) as agent:
        for _ in range(3):
            assert len((await agent.reads_from("direct"))["stock_positions"]) == 40
    assert "`max_payload`" in worker.log
    assert "max_payload" in (await rig.refresh())["error"]["message"]


@pytest.mark.parametrize("junk", [b"{not json", b'{"schema_version": 1}', b""])
async def test_a_stored_snapshot_that_cannot_be_read_is_rebuilt(rig, junk):
    await rig.worker_process()
    await rig.settled()
    await (await rig.bucket()).put("paper-001", junk)
    async with local_agent(rig.environ()) as agent:
        answer = await agent.reads_from("snapshot")
    assert (await rig.settled())["account"]["balance"] == answer["account"]["balance"] == 100_000
