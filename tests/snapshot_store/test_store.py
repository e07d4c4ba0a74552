import asyncio
import contextlib
import json

import pytest

from schemas.errors import NatsUnavailable
from schemas.events import EventData, account_changed, trade_event
from schemas.names import Names
from schemas.times import UtcTime
from snapshot_store import DurableConsumer, NatsConnection, NatsOptions, NatsStore, delivered_event
from tests.harness.samples import NOW, snapshot, stock
from tests.harness.waiting import until

pytestmark = pytest.mark.nats


def changed(account_id="a"):
    return account_changed(account_id, "test", source="test", time=UtcTime.at(NOW))


async def test_an_event_is_a_cloud_event_and_equal_ids_collapse(store, rig):
    event = trade_event("executed", "a.b", EventData(trade_id="t1"), source="test", time=UtcTime.at(NOW))
    await store.publish(event)
    await store.publish(event)
    message = await rig.nats.jetstream().get_last_msg("foliocast_trades", "foliocast.trades.a=2Eb")
    assert message.seq == 1
    assert message.headers["Nats-Msg-Id"] == "a=2Eb:t1:executed"
    assert json.loads(message.data) == {
        "specversion": "1.0",
        "id": "t1:executed",
        "source": "test/a=2Eb",
        "type": "trade.executed",
        "subject": "a.b",
        "time": "2026-05-26T14:14:33+00:00",
        "data": {"trade_id": "t1"},
    }


async def test_an_event_says_in_a_header_that_it_is_a_cloud_event(store, rig):
    await store.publish(changed())
    message = await rig.nats.jetstream().get_msg("foliocast_trades", 1)
    assert message.headers.get("Content-Type") == "application/cloudevents+json"


async def test_equal_trade_ids_of_two_accounts_differ_in_source_and_two_announcers_still_collapse(store):
    for account_id, source in ("a", "gateway"), ("a", "paper"), ("b", "gateway"):
        data = EventData(trade_id="1")
        await store.publish(trade_event("executed", account_id, data, source=source, time=UtcTime.at(NOW)))
    [first] = [json.loads(body) async for _, body in store.events("a")]
    [second] = [json.loads(body) async for _, body in store.events("b")]
    assert first["id"] == second["id"] == "1:executed"
    assert first["source"] != second["source"]


async def test_the_last_event_is_the_account_s_own(store):
    assert await store.last_event("a") is None
    for account_id in "a", "b", "a", "b":
        await store.publish(changed(account_id))
    assert (await store.last_event("a")).seq == 3


async def test_a_delivered_event_has_the_same_mark_as_the_stream_gives(store):
    delivered = asyncio.Queue()
    await DurableConsumer(store.connection).ensure()
    await store.connection.subscribe("foliocast.deliveries", "foliocast_workers", delivered.put)
    for _ in range(30):
        await store.publish(changed("é.1"))
        assert delivered_event(await delivered.get()) == ("é.1", await store.last_event("é.1"))


async def test_a_write_wins_only_over_the_revision_that_it_read(store):
    assert await store.read("a") == (0, None)
    assert await store.write(snapshot(1), 0)
    assert not await store.write(snapshot(2), 0)
    revision, stored = await store.read("a")
    assert stored == snapshot(1)
    assert await store.write(snapshot(3), revision)
    assert not await store.write(snapshot(4), revision)


async def test_junk_and_another_account_s_snapshot_read_as_none_and_can_be_replaced(store, rig):
    await store.write(snapshot(account_id="b"), 0)
    bucket = await rig.bucket()
    for value in b"{not json", (await bucket.get("b")).value:
        revision = await bucket.put("a", value)
        assert await store.read("a") == (revision, None)
    assert await store.write(snapshot(), revision)


async def test_a_watch_goes_on_after_the_server_loses_everything(store, server):
    await store.write(snapshot(1), 0)
    async with contextlib.aclosing(store.watch("a")) as snapshots:
        assert await anext(snapshots) == snapshot(1)
        await server.restart(empty=True)
        await until(lambda: store.connection.connects == 2)
        await store.write(snapshot(2), 0)
        assert await anext(snapshots) == snapshot(2)


async def test_while_disconnected_a_request_is_refused_without_the_password(server):
    server.kill()
    connection = NatsConnection(
        NatsOptions(urls=(server.url.replace("//", "//me:hunter2@"),), names=Names("foliocast")), "test"
    )
    await connection.open()
    with pytest.raises(NatsUnavailable, match=f"Cannot reach NATS at {server.url} "):
        await NatsStore(connection).last_event("a")
    await server.up()
    await until(lambda: connection.connected)
    await connection.close()


@pytest.mark.parametrize("server", [{"max_payload": 4096}], indirect=True)
async def test_a_snapshot_just_under_max_payload_can_be_read_back(store):
    large = snapshot(stocks=[stock(f"S{number}") for number in range(22)])
    assert 3600 < len(store.encode(large)) < 4096
    assert await store.write(large, 0)
    assert (await store.read("a")).value == large


async def test_a_cancel_that_nats_py_swallows_still_stops_the_task(store):
    async def careless_request():
        with store.connection.guarded(), contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    task = asyncio.create_task(careless_request())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


async def unacknowledged_limit(store):
    info = await store.connection.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
    return info.config.max_ack_pending


async def test_workers_settle_on_the_limit_of_unacknowledged_events_that_the_largest_needs(store):
    small = DurableConsumer(store.connection, accounts=1)
    await small.ensure()
    assert await unacknowledged_limit(store) == 2003
    await DurableConsumer(store.connection, accounts=9000).ensure()
    assert not await small.ensure(), "a new limit is no loss of data"
    assert await unacknowledged_limit(store) == 29_000


async def test_the_first_release_s_limit_of_unacknowledged_events_is_lowered(store):
    await DurableConsumer(store.connection).ensure()
    jetstream = store.connection.jetstream()
    config = (await jetstream.consumer_info("foliocast_trades", "foliocast_workers")).config
    await jetstream.add_consumer("foliocast_trades", config.evolve(max_ack_pending=30_000))
    await DurableConsumer(store.connection).ensure()
    assert await unacknowledged_limit(store) == 2003


async def test_requests_that_are_on_their_way_are_still_handled_when_serving_stops(store):
    handled = []

    async def handle(body, reply_to):
        handled.append(body)

    await store.serve_refresh("a", handle)
    await store.keep_warm("a")
    await asyncio.sleep(0)  # in which nats-py sends it, and too short for it to come back
    assert handled == []
    await store.stop_serving_refresh("a")
    assert handled == [b""]


async def test_serving_that_stops_while_nats_is_frozen_does_not_begin_again(store, server):
    async def echo(body, reply_to):
        await store.reply(reply_to, body)

    connection = store.connection
    await store.serve_refresh("gone", echo)
    await store.serve_refresh("kept", echo)
    await connection.flush()
    connection.timeout = 0.1
    server.freeze()
    await store.stop_serving_refresh("gone")
    server.thaw()
    connection.timeout = 5
    await until(lambda: connection.connects == 2 and connection.connected)
    assert await connection.request("foliocast.refresh.kept", b"hello") == b"hello"
    with pytest.raises(NatsUnavailable, match="Nobody"):
        await connection.request("foliocast.refresh.gone")
