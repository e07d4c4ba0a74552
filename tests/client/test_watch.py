import asyncio
import re
import sys
import time

import pytest

from foliocast_client import Client, NatsUnavailable
from schemas import wire
from tests.harness.client import first, with_cash
from tests.harness.platform import reply
from tests.harness.processes import NatsServer, Process, free_port
from tests.harness.samples import snapshot, stock
from tests.harness.user_programs import CLIENT, user_environ
from tests.harness.waiting import until

pytestmark = pytest.mark.nats

STREAM = "KV_foliocast_snapshots"


def encoded(cash, *, age=0, ttl=600, **options):
    return wire.encode(snapshot(cash, at=time.time() - age, ttl=ttl, **options))


async def put(rig, value, key="a"):
    """As a worker would, once NATS is there."""

    async def stored():
        try:
            bucket = await rig.nats.jetstream(timeout=1).create_key_value(bucket="foliocast_snapshots", history=16)
            return await bucket.put(key, value)
        except TimeoutError:
            return None

    await until(stored)


async def next_cash(updates):
    return (await first(updates, lambda update: True)).snapshot.account.balance


async def restart(rig):
    await rig.server.restart()


async def wipe(rig):
    await rig.server.restart(empty=True)


async def delete_bucket(rig):
    await rig.nats.jetstream().delete_stream(STREAM)


async def purge_bucket(rig):
    await rig.nats.jetstream().purge_stream(STREAM)


async def delete_key(rig):
    await (await rig.bucket()).delete("a")


async def delete_consumer(rig):
    [consumer] = await rig.nats.jetstream().consumers_info(STREAM)
    await rig.nats.jetstream().delete_consumer(STREAM, consumer.name)


@pytest.mark.parametrize("loss", [restart, wipe, delete_bucket, purge_bucket, delete_key, delete_consumer])
async def test_a_watch_goes_on_after_a_loss_and_repeats_nothing(rig, watch, loss):
    updates = watch("a")
    for cash in range(3):
        await put(rig, encoded(cash))
        assert await next_cash(updates) == cash
    await loss(rig)
    await put(rig, encoded(3))
    assert await next_cash(updates) == 3


@pytest.mark.parametrize("age", [0, 60], ids=["the same", "an older one"])
async def test_what_a_restored_bucket_holds_is_not_yielded_again(rig, watch, age):
    updates = watch()
    seen = encoded(1)
    await put(rig, seen)
    assert await next_cash(updates) == 1
    await wipe(rig)
    await put(rig, encoded(0, age=age) if age else seen)
    await put(rig, encoded(2, account_id="b"), "b")
    assert await next_cash(updates) == 2


async def test_a_watch_may_start_before_nats_and_its_bucket_and_logs_why_it_waits(rig, caplog):
    rig.server.kill()
    async with Client(rig.server.url) as client:
        waiting = asyncio.create_task(next_cash(client.watch("paper-001")))
        await until(lambda: "Cannot reach NATS" in caplog.text)
        await rig.server.up()
        await until(lambda: "There is no bucket foliocast_snapshots" in caplog.text)
        await rig.worker()
        assert await waiting == 100_000


async def test_a_watch_on_the_user_s_connection_outlives_a_wipe_but_not_that_connection(rig):
    async with Client(rig.nats) as client:
        updates = client.watch("a")
        await put(rig, encoded(1))
        assert await next_cash(updates) == 1
        await wipe(rig)
        await put(rig, encoded(2))
        assert await next_cash(updates) == 2
        await rig.nats.close()
        with pytest.raises(NatsUnavailable, match="closed"):
            await anext(updates)


async def test_the_client_s_own_connection_is_replaced_when_nats_py_gives_up(rig):
    async with Client(rig.server.url, allow_reconnect=False) as client:
        updates = client.watch("a")
        await put(rig, encoded(1))
        assert await next_cash(updates) == 1
        await restart(rig)
        await put(rig, encoded(2))
        assert await next_cash(updates) == 2


async def test_a_snapshot_goes_stale_also_while_nats_is_down(rig, watch):
    updates = watch("a")
    await put(rig, encoded(1, ttl=3))
    fresh = await anext(updates)
    rig.server.kill()
    notice = await anext(updates)
    assert not fresh.stale
    assert notice.stale
    assert notice.snapshot == fresh.snapshot
    assert time.time() >= fresh.snapshot.freshness.fresh_until.timestamp() - 0.01


async def test_junk_and_another_account_s_snapshot_are_skipped_and_logged(rig, watch, caplog):
    updates = watch("a")
    await put(rig, encoded(1))
    await anext(updates)
    for value in b"junk", encoded(2, account_id="b"), encoded(3):
        await put(rig, value)
    assert await next_cash(updates) == 3
    assert caplog.text.count("is skipped") == 2


async def test_watching_one_account_leaves_out_the_others(rig, watch):
    await put(rig, encoded(1, account_id="b"), "b")
    await put(rig, encoded(2))
    assert await next_cash(watch("a")) == 2


async def test_all_accounts_arrive_through_one_consumer_though_they_need_flow_control(rig, watch):
    stocks = [stock(f"S{number}") for number in range(1000)]
    for number in range(60):
        await put(rig, encoded(number, account_id=f"a{number}", stocks=stocks), f"a{number}")
    updates = watch()
    assert [await next_cash(updates) for _ in range(60)] == list(range(60))
    assert len(await rig.nats.jetstream().consumers_info(STREAM)) == 1


@pytest.mark.parametrize("account_id", ["paper-001", None])
async def test_keep_warm_replaces_snapshots_though_the_worker_s_own_is_off(rig, watch, account_id):
    await rig.worker(CACHE_TTL_PORTFOLIO=2, FOLIOCAST_KEEP_WARM=0)
    updates = watch(account_id, keep_warm=True)
    await anext(updates)
    for cash in 99_900, 99_800:
        rig.platform.fill()
        await first(updates, with_cash(cash))


async def test_warming_goes_on_while_the_reader_is_busy_and_after_a_failure(rig, watch, caplog):
    await rig.worker(CACHE_TTL_PORTFOLIO=1)
    await anext(watch("paper-001", keep_warm=True))
    with rig.platform.answering(reply({}, 503)):
        await until(lambda: "Cannot keep 'paper-001' warm" in caplog.text)
    rig.platform.fill()
    await rig.shows(1)


async def test_without_keep_warm_a_watch_costs_the_backend_nothing(rig, watch):
    await rig.worker(CACHE_TTL_PORTFOLIO=1)
    await rig.settled()
    rebuilds = rig.platform.rebuilds
    await first(watch("paper-001"), lambda update: update.stale)
    assert rig.platform.rebuilds == rebuilds


@pytest.mark.parametrize("nats_is_down", [False, True])
async def test_closing_the_client_ends_its_watches_and_leaves_no_task(rig, nats_is_down):
    await put(rig, encoded(1))
    await rig.nats.close()
    tasks_before = asyncio.all_tasks()
    async with Client(rig.server.url) as client:
        updates = client.watch("a", keep_warm=True)
        await anext(updates)
        reader = asyncio.create_task(anext(updates, "ended"))
        if nats_is_down:
            rig.server.kill()
            await until(lambda: not client._connection.session)
    assert await reader == "ended"
    await until(lambda: asyncio.all_tasks() <= tasks_before)


async def test_a_closed_client_s_watch_yields_nothing_more(rig):
    moment = time.time()
    for account_id in "ab":
        await put(rig, wire.encode(snapshot(at=moment, ttl=2, account_id=account_id)), account_id)
    async with Client(rig.nats) as client:
        updates = client.watch_all()
        await first(updates, lambda update: update.stale)
    assert await anext(updates, "ended") == "ended"


async def test_leaving_the_loop_stops_the_watch(rig, client):
    await put(rig, encoded(1))
    async for _ in client.watch("a"):
        break

    async def has_no_subscriber():
        return not any(info.push_bound for info in await rig.nats.jetstream().consumers_info(STREAM))

    await until(has_no_subscriber)


async def test_the_bucket_is_found_in_its_domain_through_a_leaf_node(rig, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    hub = NatsServer(tmp_path / "hub", domain="hub", server_name="hub", leafnodes={"listen": address})
    remotes = [{"url": f"nats-leaf://{address}"}]
    leaf = NatsServer(tmp_path / "leaf", domain="leaf", server_name="leaf", leafnodes={"remotes": remotes})
    for server in hub, leaf:
        rig.stack.callback(server.kill)
        await server.up()
    await rig.worker(NATS_URL=hub.url)
    async with Client.from_env({"NATS_URL": leaf.url, "FOLIOCAST_NATS_DOMAIN": "hub"}) as client:
        updates = client.watch("paper-001")
        await first(updates, with_cash(100_000))
        rig.platform.fill()
        await client.announce("paper-001")
        await first(updates, with_cash(99_900))
        assert (await client.read("paper-001")).account.balance == 99_900


async def test_the_readme_s_lines_follow_an_account_through_a_restart_and_a_wipe(rig, tmp_path):
    code = re.search(r"```python\n(.*?)```", (CLIENT / "README.md").read_text(), re.S)[1]
    assert len(code.splitlines()) <= 20
    # scripts/check-wheel names the Python of an environment that has nothing but the installed client.
    environ = user_environ(tmp_path, NATS_URL=rig.server.url)
    python = environ.get("CLIENT_PYTHON", sys.executable)
    if "CLIENT_PYTHON" in environ:
        del environ["PYTHONPATH"]
    follower = Process([python, "-c", code], tmp_path / "follower.log", environ, tmp_path).start()
    rig.stack.callback(follower.kill)
    rig.stack.callback(rig.show_log, follower)

    worker = await rig.worker(CACHE_TTL_PORTFOLIO=3)
    await until(lambda: "cash 100000" in follower.log)
    for quantity, cash, empty in (1, 99_900, False), (2, 99_700, True):
        await rig.server.restart(empty=empty)
        await rig.settled()
        rig.platform.fill(quantity=quantity)
        await rig.announce()
        await until(lambda: f"cash {cash}" in follower.log)  # noqa: B023
    worker.cancel()
    await until(lambda: "stale since" in follower.log.rpartition("cash 99700")[2])
    assert re.findall(r"^buy (\d) SPY at 100", follower.log, re.M) == ["1", "2"]
    assert "Traceback" not in follower.log
