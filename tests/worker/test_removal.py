"""What is left of an account that a reload has taken from a worker."""

import asyncio
import random

import pytest

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from runtime.clocks import Clocks
from tests.harness.waiting import until
from worker import AccountConfig, WorkerOptions
from worker.engine import Engine


@pytest.fixture
async def engine(rig, store):
    """It serves one account, and has built its snapshot."""
    pool = HttpPool()
    engine = Engine(store, WorkerOptions(timeout=5), Clocks(), random.Random(1))
    backend = wiring.backend(read_settings(rig.environ()).accounts[0], pool)
    await store.create()
    await engine.add_account(AccountConfig(backend, 120, "test"))
    await rig.settled()
    yield engine
    await engine.stop(1)
    await pool.close()


async def remove_all(engine):
    await engine.remove_accounts([account.config for account in engine.accounts.values()])


async def test_its_budget_no_longer_counts(engine):
    assert engine.least_budget_left < 1
    await remove_all(engine)
    assert engine.least_budget_left == 1


async def test_a_request_that_crosses_the_removal_is_told_of_it(rig, store, engine, monkeypatch):
    [account_id] = engine.accounts
    looking = []
    removed = asyncio.Event()
    last_event = store.last_event

    async def after_the_removal(account_id):
        looking.append(account_id)
        await removed.wait()
        return await last_event(account_id)

    await engine.wait_for_work_in_flight(5)
    monkeypatch.setattr(store, "last_event", after_the_removal)
    request = asyncio.create_task(rig.refresh(b'{"max_age_s": 0}', account_id))
    await until(lambda: looking)
    await remove_all(engine)
    removed.set()
    assert (await request)["error"]["message"] == "This worker no longer has the account."
