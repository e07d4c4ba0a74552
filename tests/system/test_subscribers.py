import shutil
import sys

import pytest

from tests.harness.processes import ROOT
from tests.harness.waiting import until

pytestmark = pytest.mark.nats

EXAMPLES = ROOT / "examples"
HAS_NODE = shutil.which("node") and (EXAMPLES / "node_modules").exists()
COMMANDS = [
    pytest.param([sys.executable, EXAMPLES / "subscriber.py"], id="python"),
    pytest.param(
        ["node", EXAMPLES / "subscriber.mjs"], id="node", marks=pytest.mark.skipif(not HAS_NODE, reason="no Node")
    ),
]


@pytest.mark.parametrize("command", COMMANDS)
async def test_the_example_follows_trades_through_restarts_and_notices_expiry(rig, command):
    subscriber = rig.spawn(*command)
    await rig.worker(CACHE_TTL_PORTFOLIO=1)
    await until(lambda: "cash 100000" in subscriber.log)
    for cash, empty in (99_900, False), (99_800, True):
        await rig.server.restart(empty=empty)
        await rig.settled()
        rig.platform.fill()
        await rig.announce()
        await until(lambda: f"cash {cash}" in subscriber.log, 15)  # noqa: B023
    await until(lambda: "stale since" in subscriber.log.rpartition("cash 99800")[2])
