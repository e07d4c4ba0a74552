import asyncio
import sys

from foliocast.stack.children import ChildProcess
from tests.harness.waiting import until

# It is ready at its first start and then exits. Every later start fails.
STARTS_ONCE = """
import os, pathlib, sys, time
marker = pathlib.Path(sys.argv[1])
if marker.exists():
    sys.exit("the cause")
marker.touch()
os.write(int(sys.argv[-1]), b"ready")
while marker.read_text() != "exit":
    time.sleep(0.01)
"""


async def test_each_failed_restart_is_reported_with_its_cause(tmp_path):
    child = ChildProcess("child", [sys.executable, "-c", STARTS_ONCE, str(tmp_path / "marker")], {})
    await child.start()
    reports = []
    restarting = asyncio.create_task(child.keep_running(reports.append))
    (tmp_path / "marker").write_text("exit")
    await until(lambda: len(reports) >= 3)
    restarting.cancel()
    await child.stop()
    assert "the cause" in reports[1]
    assert "the cause" in reports[2]
