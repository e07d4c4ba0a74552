"""JetStream answers, but stores nothing more."""

import pytest

from tests.harness.agent import held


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
