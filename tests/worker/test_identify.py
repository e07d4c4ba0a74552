import asyncio
import random
from types import SimpleNamespace

from worker import AccountConfig, identify


async def test_accounts_that_are_removed_while_being_asked_give_back_their_slots():
    asked = asyncio.Event()

    async def hangs():
        asked.set()
        await asyncio.Event().wait()

    async def answers():
        return "late"

    def account(method):
        return AccountConfig(SimpleNamespace(identify=method), 0, "test")

    identifier = identify.AccountIdentifier(10, random.Random(0))
    for _ in range(identify.SLOTS):
        asked.clear()
        asking = asyncio.create_task(identifier.identify(account(hangs)))
        await asked.wait()
        asking.cancel()
    assert await asyncio.wait_for(identifier.identify(account(answers)), 10) == "late"
