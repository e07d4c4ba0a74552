"""NATS as a provider runs it: an account with limits, reached through a leaf node."""

import asyncio
import contextlib

import pytest

from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from schemas.errors import NatsUnavailable
from snapshot_store import NatsConnection, NatsStore
from tests.harness.agent import exact, held
from tests.harness.processes import FOLIOCAST, NatsServer, free_port, hosted_account, run
from tests.harness.samples import snapshot, stock
from tests.harness.waiting import until

pytestmark = pytest.mark.nats


async def store_with(rig, **variables):
    connection = NatsConnection(wiring.nats_options(read_settings(rig.environ(**variables))), "test")
    rig.stack.push_async_callback(connection.close)
    await connection.open()
    return NatsStore(connection)


async def assert_a_trade_reaches_the_bucket_and_a_watcher(rig, **variables):
    rig.spawn(FOLIOCAST, "worker", **variables)
    await rig.settled(timeout=60)  # a busy machine starts the worker slowly
    store = await store_with(rig, **variables)
    async with rig.agent(**variables) as agent, contextlib.aclosing(store.watch("paper-001")) as snapshots:
        await anext(snapshots)
        assert "announced" not in await agent.trade("buy", 2)
        while not (await anext(snapshots)).stock_positions:
            pass
        assert held(await until(lambda: agent.reads_from("snapshot"))) == 2
    await rig.acknowledged()


@pytest.mark.parametrize("server", [hosted_account(max_bytes_required=True)], indirect=True)
async def test_an_account_that_demands_a_size_for_each_stream_works_with_one(rig):
    await assert_a_trade_reaches_the_bucket_and_a_watcher(rig, FOLIOCAST_NATS_MAX_BYTES=1_000_000)


@pytest.mark.parametrize(
    ("server", "variables", "setting"),
    [
        (hosted_account(max_bytes_required=True), {}, "FOLIOCAST_NATS_MAX_BYTES"),
        (
            hosted_account(disk_max_stream_bytes=50_000),
            {"FOLIOCAST_NATS_MAX_BYTES": 60_000},
            "Lower FOLIOCAST_NATS_MAX",
        ),
        (hosted_account(max_file=100_000), {"FOLIOCAST_NATS_MAX_BYTES": 60_000}, "FOLIOCAST_NATS_MAX_BYTES"),
        ({}, {"FOLIOCAST_NATS_DOMAIN": "elsewhere"}, "FOLIOCAST_NATS_DOMAIN"),
        ({}, {"FOLIOCAST_REPLICAS": 3}, "FOLIOCAST_REPLICAS"),
    ],
    indirect=["server"],
)
async def test_a_stream_that_cannot_be_created_names_the_setting_to_change(rig, variables, setting):
    store = await store_with(rig, **variables)
    with pytest.raises(NatsUnavailable, match=setting):
        await store.create()


async def test_a_bucket_that_has_reached_its_size_drops_history_and_takes_the_next_snapshot(rig):
    store = await store_with(rig, FOLIOCAST_NATS_MAX_BYTES=20_000)
    large = snapshot(stocks=[stock(f"S{number}") for number in range(22)])
    for revision in range(10):
        assert await store.write(large, revision)
    assert (await rig.nats.jetstream().stream_info("KV_foliocast_snapshots")).state.bytes <= 20_000
    assert (await store.read("a")).value == large


async def test_a_snapshot_that_would_fill_the_bucket_alone_is_refused_and_names_the_setting(rig):
    store = await store_with(rig, FOLIOCAST_NATS_MAX_BYTES=20_000)
    with pytest.raises(NatsUnavailable, match="FOLIOCAST_NATS_MAX_BYTES"):
        await store.write(snapshot(stocks=[stock(f"S{number}") for number in range(200)]), 0)


@pytest.mark.parametrize("server", [hosted_account(max_ack_pending=100)], indirect=True)
async def test_an_account_that_limits_unacknowledged_events_works_at_its_limit(rig):
    await assert_a_trade_reaches_the_bucket_and_a_watcher(rig)
    consumer = await rig.nats.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
    assert consumer.config.max_ack_pending == 100


async def test_jetstream_is_reached_in_its_domain_through_a_leaf_node_that_has_its_own(rig, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    hub = NatsServer(tmp_path / "hub", domain="hub", server_name="hub", leafnodes={"listen": address})
    remotes = [{"url": f"nats-leaf://{address}"}]
    leaf = NatsServer(tmp_path / "leaf", domain="leaf", server_name="leaf", leafnodes={"remotes": remotes})
    for server in hub, leaf:
        rig.stack.callback(server.kill)
        await server.up()
    await rig.connect(servers=hub.url)
    await assert_a_trade_reaches_the_bucket_and_a_watcher(rig, NATS_URL=leaf.url, FOLIOCAST_NATS_DOMAIN="hub")
    await rig.connect(servers=leaf.url)
    assert await rig.nats.jetstream().streams_info() == []


@pytest.mark.parametrize("server", [hosted_account(max_payload=4096)], indirect=True)
async def test_a_snapshot_over_the_account_s_own_max_payload_is_read_direct_and_the_log_says_why(rig):
    worker = await rig.worker_process()
    await rig.settled()
    for number in range(40):
        rig.platform.fill(symbol=f"S{number}")
    await rig.announce()
    await until(lambda: "`max_payload`" in worker.log)
    async with rig.agent() as agent:
        assert len((await agent.reads_from("direct"))["stock_positions"]) == 40


@pytest.mark.parametrize("server", [hosted_account(max_payload=4096)], indirect=True)
async def test_a_snapshot_that_the_server_hung_up_on_is_not_sent_again(store):
    large = snapshot(stocks=[stock(f"S{number}") for number in range(4000)])
    for _ in range(2):
        [refusal] = await asyncio.gather(store.write(large, 0), return_exceptions=True)
        assert "`max_payload`" in str(refusal)
        await until(lambda: store.connection.connected)
    assert await store.write(snapshot(), 0)
    assert store.connection.connects == 2


async def test_the_settings_for_another_server_do_not_reach_the_embedded_one(newcomer):
    environ = newcomer | {"FOLIOCAST_NATS_DOMAIN": "hub", "FOLIOCAST_NATS_MAX_BYTES": "999999999999"}
    status = await run("status", "--json", environ=environ)
    assert status.returncode == 0, status.stderr
    assert exact(status.stdout)["freshness"]["source"] == "snapshot"
