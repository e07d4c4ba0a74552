"""What the store makes of a JetStream that is busy, full or off."""

import contextlib
import json

import pytest

from schemas.errors import NatsUnavailable
from schemas.events import account_changed
from schemas.leases import CheckedCredentials
from schemas.times import UtcTime
from tests.harness.processes import hosted_account
from tests.harness.samples import NOW, snapshot

pytestmark = pytest.mark.nats

EVENT = account_changed("a", "test", source="test", time=UtcTime.at(NOW))
STORED = {"stream": "any", "seq": 7}


def error(code, err_code, description):
    return {"error": {"code": code, "err_code": err_code, "description": description}, "stream": "any", "seq": 0}


DUPLICATE_IN_PROCESS = error(409, 10158, "duplicate message id is in process")
NOT_STORED_YET = [
    DUPLICATE_IN_PROCESS,
    {"stream": "any", "seq": 0, "duplicate": True},  # nats-server 2.10's answer to the same race
    error(503, 10008, "JetStream system temporarily unavailable"),
    error(503, 10063, "expected stream sequence does not match"),
    error(503, 10163, "expected last sequence per subject temporarily unavailable"),
    error(429, 10167, "too many requests"),
]


async def answer_writes(store, *answers):
    """Stand in for a stream's leader, which repeats its last answer. Returns a list that grows by each write."""
    writes = []

    async def answer(message):
        reply = answers[min(len(writes), len(answers) - 1)]
        writes.append(message)
        await message.respond(json.dumps(reply).encode())

    for subject in "foliocast.trades.*", "$KV.>":
        await store.connection.subscribe(subject, "", answer)
    return writes


async def refusal_of(call):
    """Why the call failed, or "" if it did not."""
    try:
        await call
    except NatsUnavailable as refusal:
        return str(refusal)
    return ""


@pytest.mark.parametrize("answer", NOT_STORED_YET)
async def test_a_write_that_a_cluster_has_not_stored_yet_is_sent_again(store, answer):
    writes = await answer_writes(store, answer, STORED, answer, STORED)
    assert await refusal_of(store.publish(EVENT)) == ""
    assert len(writes) == 2
    assert await store.write(snapshot(), 0)
    assert len(writes) == 4


async def test_an_event_that_never_gets_a_sequence_is_not_taken_for_stored(store):
    store.connection.timeout = 0.5
    await answer_writes(store, {"stream": "any", "seq": 0, "duplicate": True})
    assert await refusal_of(store.publish(EVENT))


@pytest.mark.parametrize("server", [hosted_account(max_file=20_000)], indirect=True)
async def test_an_account_whose_storage_is_used_up_is_told_so(store):
    with contextlib.suppress(NatsUnavailable):
        for _ in range(1000):
            await store.write_checked_credentials("key", CheckedCredentials("a", NOW))
            await store.publish(account_changed("a", "test", source="test", time=UtcTime.at(NOW)))
    assert "storage" in await refusal_of(store.write(snapshot(), 0))


@pytest.mark.parametrize("server", [hosted_account(max_streams=1)], indirect=True)
async def test_an_account_with_too_few_streams_is_told_how_many_are_needed(store):
    assert "four streams" in await refusal_of(store.create())


async def test_a_write_to_a_full_disk_names_the_disk(store):
    await answer_writes(store, error(503, 10077, "write /data/1.blk: no space left on device"))
    assert "disk" in await refusal_of(store.publish(EVENT))


async def test_a_write_that_gets_no_answer_may_have_met_a_full_disk(store):
    """nats-server 2.15 goes on answering reads after a write error, and answers no write."""

    async def say_nothing(message):
        pass

    store.connection.timeout = 0.2
    await store.connection.subscribe("foliocast.trades.*", "", say_nothing)
    assert "disk" in await refusal_of(store.publish(EVENT))


@pytest.mark.parametrize("server", [{"jetstream": False}], indirect=True)
async def test_a_jetstream_that_is_off_may_have_had_a_full_disk(store):
    assert "disk" in await refusal_of(store.last_event("a"))
    assert "disk" in await refusal_of(store.publish(EVENT))
    assert "disk" in await refusal_of(store.create())
