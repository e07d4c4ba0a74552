"""`foliocast paper` as a process, with real files."""

import contextlib
import resource
import time

import pytest

from backends.platform import PlatformBackend
from paper_backend import accounts, database
from tests.harness.adapters import failure_of
from tests.harness.paper import plan
from tests.harness.platform import TOKEN
from tests.harness.processes import FOLIOCAST, Process, clean_environ, free_port, listening
from tests.harness.waiting import until


@pytest.fixture
async def paper(tmp_path, pool):
    with contextlib.closing(database.connect(tmp_path / "paper.db")) as db:
        accounts.open_account(db, TOKEN, "simulated", time.time())
    port = free_port()
    command = [FOLIOCAST, "paper", "--listen", f"127.0.0.1:{port}"]
    paper = Process(command, tmp_path / "paper.log", clean_environ(tmp_path)).start()
    try:
        paper.client = PlatformBackend(pool, f"http://127.0.0.1:{port}", TOKEN)
        await until(lambda: listening(port), timeout=60)
        await paper.client.identify()
        yield paper
    finally:
        paper.kill()


async def test_the_server_refuses_trades_once_its_database_is_deleted(paper, tmp_path):
    (tmp_path / "paper.db").unlink()
    assert "paper.db was deleted" in str(await failure_of(plan(paper)))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's files")
async def test_the_server_names_a_disk_that_refuses_writes_and_trades_again_when_it_takes_them(paper):
    planned = await plan(paper)
    soft, hard = resource.prlimit(paper.popen.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(paper.popen.pid, resource.RLIMIT_FSIZE, (1, hard))
    failure = await failure_of(paper.client.confirm(planned.trade_id, 20))
    assert failure.code == "rejected"
    assert "disk" in str(failure)
    resource.prlimit(paper.popen.pid, resource.RLIMIT_FSIZE, (soft, hard))
    assert (await paper.client.confirm(planned.trade_id, 20)).new_position.quantity == 2
