"""The paper backend when its file, its disk, its clock or NATS fails it."""

import asyncio
import contextlib
import shutil
import sqlite3

import httpx
import pytest

from paper_backend import database, publisher
from paper_backend.ledger import Ledger
from schemas.errors import NatsUnavailable
from tests.harness.adapters import failure_of, snapshot_of
from tests.harness.paper import plan, trade
from tests.harness.platform import ACCOUNT, Platform
from tests.harness.waiting import until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "platform.db"


@pytest.fixture
def other_file(tmp_path):
    """A database whose account has the same id and token, and no trades."""
    Platform(tmp_path / "other").db.close()
    return tmp_path / "other" / "platform.db"


@pytest.fixture(params=["deleted", "replaced", "overwritten", "wal was deleted"])
def lose_file(request, path, other_file):
    """A way to lose the database, named by the word that the refusal must have."""

    def lose():
        if request.param == "deleted":
            path.unlink()
        elif request.param == "replaced":
            other_file.replace(path)
        elif request.param == "overwritten":
            shutil.copy(other_file, path)
        else:
            path.with_name("platform.db-wal").unlink()
        return request.param

    return lose


async def test_no_trade_is_acknowledged_once_the_database_is_lost(paper, lose_file):
    planned = await plan(paper)
    cause = lose_file()
    failure = await failure_of(paper.client.confirm(planned.trade_id, 30))
    assert failure.code == "rejected"
    assert cause in str(failure)


async def test_no_read_is_answered_once_the_database_is_lost(paper, lose_file):
    cause = lose_file()
    failure = await failure_of(snapshot_of(paper.client))
    assert failure.code == "rejected"
    assert cause in str(failure)
    assert "`foliocast restore`" in str(failure)


def damage_accounts(db):
    """The table is made to begin at an index's page. Writing to the file itself would be noticed as overwriting."""
    db.executescript(
        "PRAGMA writable_schema = ON;"
        "UPDATE sqlite_master SET rootpage = (SELECT rootpage FROM sqlite_master WHERE name = 'history')"
        " WHERE name = 'accounts';"
        "PRAGMA writable_schema = RESET"
    )


async def probe(paper, path):
    """With no token."""
    async with httpx.AsyncClient(trust_env=False) as http:
        response = await http.get(paper.url + path)
    return response.status_code, response.text


async def test_the_backend_is_alive_but_not_ready_once_the_database_is_lost(paper, lose_file, caplog):
    assert await probe(paper, "/readyz") == (200, "ready\n")
    cause = lose_file()
    assert await probe(paper, "/readyz") == (503, "not ready\n")
    assert cause in caplog.text
    assert await probe(paper, "/healthz") == (200, "alive\n")


async def test_the_backend_is_not_ready_when_its_accounts_cannot_be_read(paper):
    damage_accounts(paper.db)
    assert await probe(paper, "/readyz") == (503, "not ready\n")


async def test_the_backend_stays_ready_on_a_full_disk(paper):
    with full_disk(paper.db):
        assert await probe(paper, "/readyz") == (200, "ready\n")


async def test_a_damaged_table_refuses_reads_and_trades_alike_and_names_the_file(paper):
    damage_accounts(paper.db)
    for request in snapshot_of(paper.client), plan(paper):
        failure = await failure_of(request)
        assert failure.code == "rejected"
        assert "platform.db is damaged" in str(failure)
        assert "`foliocast restore`" in str(failure)


async def test_the_old_database_s_trades_do_not_leak_into_the_file_that_replaced_it(paper, path, other_file):
    await trade(paper)
    other_file.replace(path)
    await paper.http.get("/account")
    paper.db.close()
    with contextlib.closing(database.connect(path)) as db:
        assert Ledger(db, ACCOUNT).holdings() == []


@pytest.mark.parametrize("mode", ["PASSIVE", "TRUNCATE"])
async def test_another_process_s_checkpoint_is_not_taken_for_a_loss(paper, path, mode):
    with contextlib.closing(sqlite3.connect(path)) as other:
        for _ in range(3):
            await trade(paper)
            await paper.client.identify()
            other.execute(f"PRAGMA wal_checkpoint({mode})")
    assert (await trade(paper)).new_position.quantity == 8


@contextlib.contextmanager
def full_disk(db):
    """SQLite fails at its limit of pages with the same error as on a full disk. Each new event needs a page."""
    db.execute("CREATE TABLE ballast (bytes)")
    db.execute("CREATE TRIGGER grow AFTER INSERT ON outbox BEGIN INSERT INTO ballast VALUES (zeroblob(9000)); END")
    db.execute("PRAGMA max_page_count = 1")
    yield
    db.execute("PRAGMA max_page_count = 100000")


async def test_a_trade_on_a_full_disk_is_refused_by_that_name_and_goes_through_when_there_is_space(paper):
    planned = await plan(paper)
    before = await snapshot_of(paper.client)
    with full_disk(paper.db):
        failure = await failure_of(paper.client.confirm(planned.trade_id, 30))
        assert failure.code == "rejected"
        assert "disk" in str(failure)
        assert await snapshot_of(paper.client) == before
    assert (await paper.client.confirm(planned.trade_id, 30)).status == "executed"


class Stream:
    """Stores events, except at the tries whose numbers are in `refused`."""

    def __init__(self, refused=()):
        self.refused = refused
        self.tries = 0
        self.ids = []

    async def publish(self, event):
        self.tries += 1
        if self.tries in self.refused:
            raise NatsUnavailable("not stored")
        self.ids.append(event.id)


@contextlib.asynccontextmanager
async def publishing(paper, stream):
    """Yields a function that waits for one more round of the outbox's loop."""
    changed = asyncio.Event()
    task = asyncio.create_task(publisher.keep_publishing(paper.db, stream, "test", changed))

    async def one_round():
        changed.set()
        await until(lambda: not changed.is_set())

    try:
        yield one_round
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_an_event_that_was_not_stored_is_sent_again_and_none_passes_it(paper):
    trade_id = (await trade(paper)).trade_id
    stream = Stream(refused=[2, 3])
    async with publishing(paper, stream) as one_round:
        for _ in range(4):
            await one_round()
    assert stream.ids == [f"{trade_id}:planned", f"{trade_id}:executed"]


async def test_events_are_published_once_while_the_database_cannot_be_written(paper, clock):
    trade_id = (await plan(paper)).trade_id
    clock.now += 61
    paper.db.execute("PRAGMA query_only = ON")
    stream = Stream()
    async with publishing(paper, stream) as one_round:
        for _ in range(3):
            await one_round()
    assert stream.ids == [f"{trade_id}:planned"]


async def test_a_trade_made_after_the_clock_stepped_back_is_first_in_the_history(paper, clock):
    for _ in range(20):
        paper.fill()
    clock.now -= 600
    newest = await trade(paper)
    assert (await paper.client.history()).trades[0].trade_id == newest.trade_id


@pytest.mark.parametrize("step", [5, 600])
@pytest.mark.parametrize(("age", "status"), [(59, 200), (60, 409)])
async def test_a_plan_lasts_its_60_seconds_when_the_clock_steps_back(paper, clock, monotonic, step, age, status):
    planned = await plan(paper)
    clock.now += age - step
    monotonic.now += age
    assert (await paper.http.post(f"/trades/{planned.trade_id}/confirm")).status_code == status


async def test_a_plan_lapses_if_the_clock_stepped_back_while_the_backend_was_down(paper, clock, tmp_path):
    await plan(paper)
    clock.now -= 600
    async with Platform(tmp_path, clock).running() as restarted:
        response = await paper.http.get(f"{restarted.url}/api/v1/trading/trades/pending")
    restarted.db.close()
    assert response.json() == {"trades": []}


async def test_plans_lapse_and_are_announced_after_the_clock_stepped_back(paper, clock, monotonic):
    stream = Stream()
    trade_id = (await plan(paper)).trade_id
    clock.now += 61 - 600
    monotonic.now += 61
    await paper.client.identify()
    async with publishing(paper, stream) as one_round:
        await one_round()
    assert stream.ids == [f"{trade_id}:planned", f"{trade_id}:expired"]
