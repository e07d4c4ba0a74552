import asyncio
import sys

import pytest

from foliocast.stack import children, parts
from foliocast.stack.children import ChildProcess
from foliocast.stack.parts import TaskPart
from schemas.errors import CommandFailed, Misconfigured
from tests.harness.processes import free_port, listening
from tests.harness.waiting import until

# It is ready at its first start and then exits. Every later start fails.
STARTS_ONCE = """
import pathlib, socket, sys, time
marker = pathlib.Path(sys.argv[1])
if marker.exists():
    sys.exit("the cause")
marker.touch()
listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
while marker.read_text() != "exit":
    time.sleep(0.01)
"""

IGNORES_SIGTERM = """
import signal, socket, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
time.sleep(60)
"""


async def test_each_failed_restart_is_reported_with_its_cause(tmp_path):
    port = free_port()
    command = [sys.executable, "-c", STARTS_ONCE, str(tmp_path / "marker"), str(port)]
    child = ChildProcess("child", command, {}, port=port)
    await child.start()
    reports = []
    restarting = asyncio.create_task(child.keep_running(reports.append))
    (tmp_path / "marker").write_text("exit")
    await until(lambda: len(reports) >= 3)
    restarting.cancel()
    await child.stop()
    assert "the cause" in reports[1]
    assert "the cause" in reports[2]


async def test_a_child_that_ignores_sigterm_is_killed_also_in_the_clean_up_of_a_cancelled_task(monkeypatch):
    monkeypatch.setattr(children, "STOP_TIMEOUT", 0.1)
    port = free_port()
    child = ChildProcess("child", [sys.executable, "-c", IGNORES_SIGTERM, str(port)], {}, port=port)
    await child.start()

    async def be_cancelled():
        asyncio.current_task().cancel()
        try:
            await asyncio.Event().wait()
        finally:
            await child.stop()

    await asyncio.wait([asyncio.create_task(be_cancelled())])
    assert not listening(port)


class Runs:
    """A part's function. Each run is ready at once, and raises what is put in `errors`."""

    def __init__(self):
        self.count = 0
        self.errors = asyncio.Queue()

    async def __call__(self, on_ready):
        self.count += 1
        on_ready()
        raise await self.errors.get()


@pytest.fixture
async def kept():
    runs = Runs()
    part = TaskPart("worker", runs)
    await part.start()
    reports = []
    restarting = asyncio.create_task(part.keep_running(reports.append))
    yield part, runs, reports
    restarting.cancel()
    await part.stop()


async def test_a_task_that_hits_a_bug_is_logged_and_started_again(kept, caplog):
    part, runs, reports = kept
    runs.errors.put_nowait(KeyError("the detail"))
    await until(lambda: runs.count == 2 and part.is_ready)
    assert reports == ["worker stopped (It hit a bug: KeyError). Starting it again."]
    assert "the detail" in caplog.text


async def test_a_restart_that_was_asked_for_is_not_reported(kept):
    part, runs, reports = kept
    await part.restart()
    await until(lambda: runs.count == 2 and part.is_ready)
    assert reports == []


async def test_a_task_that_fails_at_start_up_says_why():
    async def run(on_ready):
        raise Misconfigured("Two accounts are one.")

    with pytest.raises(CommandFailed, match=r"worker stopped at start-up\. Two accounts are one\."):
        await TaskPart("worker", run).start()


async def test_a_clean_up_that_hangs_is_cut_short(monkeypatch):
    monkeypatch.setattr(parts, "STOP_TIMEOUT", 0.05)
    ended = asyncio.Event()

    async def run(on_ready):
        on_ready()
        try:
            await asyncio.Event().wait()
        finally:
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

    part = TaskPart("worker", run)
    await part.start()
    await part.stop()
    assert ended.is_set()
