"""How many rebuilds a worker starts while none of them ends. It runs on a virtual clock."""

import asyncio
import random
from types import SimpleNamespace

from backends.protocol import ServerInfo
from runtime.clocks import Clocks
from tests.simulation.loop import VirtualLoop, monotonic, now
from worker import AccountConfig, WorkerOptions
from worker.engine import Engine

ACCOUNTS = 100


class SilentStore:
    """It answers no request of a rebuild."""

    def __init__(self):
        self.rebuilds_begun = 0

    async def read(self, account_id):
        self.rebuilds_begun += 1
        await self.never_answer()

    async def never_answer(self, *request):
        await asyncio.Event().wait()

    async def accept(self, *request):
        pass

    last_event = read_lease = never_answer
    serve_refresh = write_checked_credentials = accept


def config_of(account_id):
    async def identify():
        return account_id

    backend = SimpleNamespace(identify=identify, server=ServerInfo("http://simulated"), fingerprint=account_id)
    return AccountConfig(backend, rate_limit=0, label=account_id)


def rebuilds_begun_in_five_seconds(pass_a_tenth_of_a_second):
    async def run():
        store = SilentStore()
        engine = Engine(store, WorkerOptions(), Clocks(now, monotonic), random.Random(1))
        await asyncio.gather(*(engine.add_account(config_of(f"account-{number}")) for number in range(ACCOUNTS)))
        for _ in range(50):
            await pass_a_tenth_of_a_second()
        begun = store.rebuilds_begun
        await engine.stop(0)
        return begun

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(run())


def test_rebuilds_that_wait_for_others_hold_up_no_account():
    assert rebuilds_begun_in_five_seconds(lambda: asyncio.sleep(0.1)) == ACCOUNTS


def test_a_worker_that_is_short_of_cpu_starts_no_more_rebuilds_than_it_has_slots():
    async def compute():
        asyncio.get_running_loop().spend(0.1)
        await asyncio.sleep(0)

    assert rebuilds_begun_in_five_seconds(compute) == 32
