"""JetStream answers, but stores nothing more."""

import pytest

from tests.harness.agent import held
from tests.harness.waiting import until


async def refuse_writes(rig, stream):
    jetstream = rig.nats.jetstream()
    config = (await jetstream.stream_info(stream)).config
    await jetstream.update_stream(config.evolve(max_msg_size=10))


@pytest.mark.parametrize(("bucket", "source"), [("leases", "direct"), ("snapshots", "snapshot")])
async def test_reads_go_on_and_doctor_names_the_cause(rig, bucket, source):
    await rig.worker(CACHE_TTL_PORTFOLIO=0)
    await rig.settled()
    await refuse_writes(rig, f"KV_foliocast_{bucket}")
    rig.platform.fill("buy", 4)
    async with rig.agent(FOLIOCAST_TIMEOUT=5) as agent:
        answer = await agent.status()
    assert held(answer) == 4
    assert answer["freshness"]["source"] == source
    doctor = await rig.run("doctor")
    assert doctor.returncode == 1
    assert "JetStream refused" in doctor.stdout


async def test_events_do_not_repeat_the_calls_for_a_snapshot_that_cannot_be_stored(rig):
    await rig.worker()
    await rig.settled()
    await refuse_writes(rig, "KV_foliocast_snapshots")
    rig.platform.requests.clear()

    async def third_try_amid_events():
        await rig.announce()
        return rig.platform.rebuilds >= 3

    await until(third_try_amid_events)
    first, second, third = (request.at for request in rig.platform.calls("/positions")[:3])
    assert second - first >= 0.5
    assert third - second >= 1
