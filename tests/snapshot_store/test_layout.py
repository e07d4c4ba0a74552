"""Creating the stream and the buckets while other clients do the same."""

import asyncio

import pytest
from nats.js import JetStreamContext
from nats.js.errors import BadRequestError

from schemas.errors import NatsUnavailable
from schemas.names import Names
from snapshot_store import NatsConnection, NatsOptions, NatsStore

pytestmark = pytest.mark.nats


async def first_read(server, namespace, *, after):
    connection = NatsConnection(NatsOptions(urls=(server.url,), names=Names(namespace)), "test", timeout=10)
    await connection.open()
    try:
        await asyncio.sleep(after)  # not a wait: it spreads the reads over the time that a creation takes
        return await NatsStore(connection).read_lease("a")
    finally:
        await connection.close()


async def test_clients_that_start_together_do_not_crash_the_server(server):
    # nats-server 2.9.10 lost this race once in about 30 rounds.
    for number in range(120):
        spacing = 0.0005 * (number % 4)
        reads = [first_read(server, f"round{number}", after=client * spacing) for client in range(4)]
        assert await asyncio.gather(*reads) == [(0, None)] * 4


async def test_a_stream_that_overlaps_only_with_itself_was_created_by_another_client(store, monkeypatch):
    add_stream = JetStreamContext.add_stream

    async def lose_the_race(jetstream, config):
        await add_stream(jetstream, config)
        raise BadRequestError(code=400, err_code=10065, description="subjects overlap with an existing stream")

    monkeypatch.setattr(JetStreamContext, "add_stream", lose_the_race)
    assert await store.last_event("a") is None


async def test_an_overlap_with_somebody_else_s_stream_is_an_error(store):
    await store.connection.jetstream().add_stream(name="theirs", subjects=["foliocast.trades.*"])
    with pytest.raises(NatsUnavailable, match="10065"):
        await store.last_event("a")
