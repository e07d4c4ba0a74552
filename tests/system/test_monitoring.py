import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from foliocast.settings import read_settings
from foliocast.stack import log
from foliocast.stack.folder import StackFolder
from tests.harness.agent import http_agent
from tests.harness.platform import TOKEN, reply
from tests.harness.processes import ROOT, free_port
from tests.harness.waiting import until

PROMTOOL = shutil.which("promtool", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


class Probe:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    async def get(self, path):
        async with httpx.AsyncClient(trust_env=False) as http:
            return await http.get(f"http://{self.address}{path}")

    async def value(self, name, **labels):
        samples = (
            s for family in text_string_to_metric_families((await self.get("/metrics")).text) for s in family.samples
        )
        return sum(s.value for s in samples if s.name == f"foliocast_{name}" and labels.items() <= s.labels.items())

    async def reaches(self, name, least=1, **labels):
        async def reached():
            return await self.value(name, **labels) >= least

        await until(reached)

    async def turns(self, status):
        async def turned():
            return (await self.get("/readyz")).status_code == status

        await until(turned)


async def test_a_trade_a_read_and_an_outage_are_each_counted(rig):
    worker = Probe()
    gateway = Probe()
    process = await rig.worker_process(
        "--metrics", worker.address, FOLIOCAST_RATE_LIMIT=600, FOLIOCAST_LOG_FORMAT="json"
    )
    await rig.settled()
    async with http_agent(await rig.http_gateway("--metrics", gateway.address), TOKEN) as agent:
        assert await gateway.value("reads_total") == 0
        assert await worker.value("rebuilds_total") == 1
        await agent.trade()
        await rig.shows(1)
        await agent.status()
        assert await gateway.value("trades_total", outcome="pending") == 1
        assert await gateway.value("trades_total", outcome="executed") == 1
        assert await gateway.value("reads_total", source="snapshot") == 1
        assert await gateway.value("snapshot_age_seconds_count") == 1
        await worker.reaches("rebuilds_total", cause="event", outcome="written")
        await worker.reaches("event_to_snapshot_seconds_count")
        assert await worker.value("budget_left_ratio") > 0

        with rig.platform.answering(reply({}, 500)):
            await rig.announce()
            await rig.announce("stranger")
            await agent.error()
            assert await gateway.value("failed_reads_total", code="backend_unavailable") == 1
            assert await worker.value("budget_left_ratio") < 1
            await worker.reaches("rebuilds_total", outcome="backend_unavailable")
            await worker.reaches("events_total", account="foreign")
            for gauge in "failing_accounts", "consumer_lag_events":
                await worker.reaches(gauge)

        async def trade_between_the_calls(request):
            rig.platform.fill(fee=1)

        with rig.platform.hooked(trade_between_the_calls, "/positions"):
            assert not (await agent.status())["freshness"]["verified"]
        await worker.reaches("unverified_snapshots_total")

        rig.server.kill()
        await worker.turns(503)
        assert await agent.reads_from("direct")
        assert await gateway.value("reads_total", source="direct") == 1
        assert await gateway.value("nats_connected") == 0
        assert (await worker.get("/healthz")).status_code == 200
        assert (await gateway.get("/readyz")).status_code == 200
        await rig.server.up()
        await worker.turns(200)

        exposed = (await worker.get("/metrics")).text + (await gateway.get("/metrics")).text
    assert "paper-001" not in exposed
    assert "stranger" not in exposed
    documented = set(re.findall(r"`(foliocast_\w+)", (ROOT / "docs" / "monitoring.md").read_text()))
    assert documented == {
        name for name in re.findall(r"# TYPE (foliocast_\w+)", exposed) if not name.endswith("_created")
    }
    assert all(name in exposed for name in re.findall(r"foliocast_\w+", (ROOT / "examples" / "alerts.yml").read_text()))
    lines = [json.loads(line) for line in process.log.splitlines()]
    assert sum(line.get("outcome") == "written" for line in lines) >= 3


@pytest.mark.skipif(not PROMTOOL, reason="promtool is not installed")
def test_the_alert_rules():
    checked = subprocess.run(
        [PROMTOOL, "check", "rules", ROOT / "examples" / "alerts.yml"], capture_output=True, text=True
    )
    tested = subprocess.run(
        [PROMTOOL, "test", "rules", ROOT / "tests/fixtures/alerts-test.yml"], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked
    assert tested.returncode == 0, tested


def test_the_stack_s_log_is_rotated(newcomer, monkeypatch):
    monkeypatch.setattr(log, "LOG_BYTES", 1000)
    folder = StackFolder.of(read_settings(newcomer))
    folder.create()
    stack_log = log.StackLog(folder.log, as_json=False, echo=None)
    for _ in range(500):
        stack_log.warn("x" * 50)
    stack_log.close()
    sizes = [path.stat().st_size for path in folder.path.glob("stack.log*")]
    assert len(sizes) == 4
    assert max(sizes) <= 1000
