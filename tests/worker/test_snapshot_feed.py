"""The feed of snapshots to the jobs that need the database, on a real nats-server."""

import asyncio
import contextlib
import itertools
from decimal import Decimal

import msgspec
import pytest
from prometheus_client import REGISTRY

from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from schemas.errors import DatabaseUnavailable, NatsUnavailable
from snapshot_store import NatsConnection, NatsStore, snapshot_consumer
from tests.harness.processes import NatsServer, free_port, hosted_account
from tests.harness.roles import ExampleRoles
from tests.harness.samples import snapshot
from tests.harness.waiting import until
from worker import snapshot_feed, subscriber
from worker.snapshot_feed import SnapshotFeed

pytestmark = pytest.mark.nats

STREAM = "KV_foliocast_snapshots"


class Job:
    """A feed, and what it has handed over. Each snapshot is known by its cash."""

    def __init__(self, store, name):
        self.store = store
        self.batches = []
        self.error = None
        self.failures = 0
        self.task = asyncio.create_task(SnapshotFeed(store.connection, name, self.handle).run())

    async def handle(self, batch):
        numbers = [int(written.snapshot.account.balance) for written in batch]
        if self.error:
            self.failures += 1
            raise self.error
        if 666 in numbers:
            raise ValueError
        self.batches.append(numbers)

    @property
    def seen(self):
        return list(itertools.chain(*self.batches))

    async def write(self, *numbers, account_id="a"):
        sample = snapshot()
        for number in numbers:
            account = msgspec.structs.replace(sample.account, account_id=account_id, balance=Decimal(number))
            changed = msgspec.structs.replace(sample, account=account)

            async def stored(changed=changed):
                with contextlib.suppress(NatsUnavailable):
                    return await self.store.write(changed, (await self.store.read(account_id)).revision)

            await until(stored)

    async def gets(self, *numbers):
        await until(lambda: set(numbers) <= set(self.seen))

    async def has_acknowledged_all(self, name="history"):
        async def drained():
            with contextlib.suppress(NatsUnavailable):
                return (await snapshot_consumer.ensure_snapshot_consumer(self.store.connection, name)).lag == 0

        await until(drained)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(snapshot_consumer, "ACK_WAIT", 1.0)
    monkeypatch.setattr(snapshot_feed, "CHECK_CONSUMER_EVERY", 0.1)
    monkeypatch.setattr(snapshot_feed, "ASK_WHEN_DENIED_AFTER", 0.1)
    monkeypatch.setattr(subscriber, "RESTART_WHEN_DENIED_AFTER", 0.1)


async def start(rig, name="history", **variables):
    connection = NatsConnection(wiring.nats_options(read_settings(rig.environ(**variables))), "worker", timeout=0.5)
    rig.stack.push_async_callback(connection.close)
    await connection.open()
    job = Job(NatsStore(connection), name)
    rig.stack.push_async_callback(asyncio.wait, [job.task])
    rig.stack.callback(job.task.cancel)
    return job


def lag():
    return REGISTRY.get_sample_value("foliocast_feed_lag_snapshots", {"feed": "history"})


async def test_each_job_gets_every_snapshot_in_order_and_no_junk(rig):
    history = await start(rig)
    alerts = await start(rig, "alerts")
    await history.write(1)
    await (await rig.bucket()).put("b", b"junk")
    await (await rig.bucket()).delete("b")
    await history.write(2, 3)
    for job in history, alerts:
        await job.gets(3)
        assert list(dict.fromkeys(job.seen)) == [1, 2, 3]
    await history.has_acknowledged_all()


async def test_snapshots_that_come_during_the_pause_make_one_batch(rig, monkeypatch):
    monkeypatch.setattr(snapshot_feed, "GATHER_SECONDS", 2)
    job = await start(rig)
    await job.write(0)
    await job.gets(0)
    await job.write(1, 2, 3)
    await job.gets(3)
    assert job.batches[:2] == [[0], [1, 2, 3]]


async def test_more_snapshots_than_the_bucket_keeps_wait_for_the_database_and_show_as_lag(rig):
    job = await start(rig)
    await job.write(0)
    await job.gets(0)
    job.error = DatabaseUnavailable("It is away.")
    await job.write(*range(1, 41))
    await until(lambda: lag() == 40)
    job.error = None
    await job.gets(*range(41))
    await until(lambda: lag() == 0)


async def test_a_snapshot_that_hits_a_bug_is_the_only_one_passed_over(rig, caplog):
    job = await start(rig)
    job.error = DatabaseUnavailable("It is away.")
    await job.write(1, 666, 2)
    await until(lambda: lag() == 3)
    job.error = None
    await job.gets(1, 2)
    await job.has_acknowledged_all()
    assert "hit a bug in the history" in caplog.text


async def test_what_a_stopped_worker_had_not_handled_goes_to_another(rig):
    first = await start(rig)
    first.error = DatabaseUnavailable("It is away.")
    await first.write(1)
    await until(lambda: first.failures)
    await until(lambda: lag() == 1)
    first.task.cancel()
    await until(lambda: lag() == 0)
    await (await start(rig)).gets(1)


@pytest.mark.parametrize("mishap", ["restart", "wipe", "deleted consumer", "deleted bucket"])
async def test_it_goes_on_after_a_mishap_in_nats_and_loses_nothing_that_was_waiting(rig, mishap):
    job = await start(rig)
    await job.write(0)
    await job.gets(0)
    job.error = DatabaseUnavailable("It is away.")
    await job.write(*range(1, 10))
    await until(lambda: lag() == 9)
    if mishap == "deleted consumer":
        await rig.nats.jetstream().delete_consumer(STREAM, "foliocast_history")
    elif mishap == "deleted bucket":
        await rig.nats.jetstream().delete_stream(STREAM)
    else:
        await rig.server.restart(empty=mishap == "wipe")
    await job.write(10)
    await until(lambda: lag() >= 10)
    job.error = None
    await job.gets(*range(11))
    await job.write(11, 12)
    await job.gets(11, 12)
    await job.has_acknowledged_all()


@pytest.mark.parametrize("server", [hosted_account(max_bytes_required=True, max_ack_pending=5)], indirect=True)
async def test_it_works_within_a_hosted_account_s_limits(rig):
    job = await start(rig, FOLIOCAST_NATS_MAX_BYTES=10_000)
    for number in range(30):
        await job.write(number, account_id=f"a{number}")
        await job.gets(number)
    await job.has_acknowledged_all()


async def test_it_works_in_a_domain_through_a_leaf_node(rig, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    hub = NatsServer(tmp_path / "hub", domain="hub", server_name="hub", leafnodes={"listen": address})
    remotes = [{"url": f"nats-leaf://{address}"}]
    leaf = NatsServer(tmp_path / "leaf", domain="leaf", server_name="leaf", leafnodes={"remotes": remotes})
    for server in hub, leaf:
        rig.stack.callback(server.kill)
        await server.up()
    job = await start(rig, NATS_URL=leaf.url, FOLIOCAST_NATS_DOMAIN="hub")
    await job.write(1, 2)
    await job.gets(1, 2)
    await job.has_acknowledged_all()


@pytest.mark.parametrize("name", ["history", "alerts"])
async def test_the_example_s_permissions_are_enough(rig, name):
    roles = await ExampleRoles(rig).up()
    job = await start(rig, name, NATS_URL=roles.url_of("worker"))
    await job.write(1)
    await job.gets(1)
    await job.has_acknowledged_all(name)
    assert "Violation" not in roles.log


@pytest.mark.parametrize("missing", ["# with a database", "DURABLE.CREATE.KV_", "deliveries.history"])
async def test_a_missing_permission_is_named_once_and_it_works_as_soon_as_that_is_given(rig, caplog, missing):
    roles = await ExampleRoles(rig, without=missing).up()
    job = await start(rig, NATS_URL=roles.url_of("worker"))
    await job.write(1)
    await until(lambda: roles.log.count("Subscription Violation") >= 3 or roles.log.count("Publish Violation") >= 4)
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "$JS.API.CONSUMER.DURABLE.CREATE.KV_foliocast_snapshots.foliocast_history" in warning
    assert "subscribe to foliocast.deliveries.history" in warning
    roles.allow_all()
    await job.gets(1)
