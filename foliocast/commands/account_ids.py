"""Asking backends which accounts they have. Apart from a paper account's, no entry in the settings holds its id."""

import asyncio
from collections.abc import Sequence

from backends.fanout import bugs_as_failures
from backends.http import HttpPool
from backends.origin import stored_backend
from foliocast.bootstrap import wiring
from foliocast.settings import AccountSettings
from schemas.account_ref import AccountRef
from schemas.errors import Failure

ASKED_AT_ONCE = 32


async def ask_for_ids(accounts: Sequence[AccountSettings], timeout: float) -> list[AccountRef | Failure]:
    """In the order of `accounts`. Each has `timeout` seconds from when its turn comes."""
    pool = HttpPool()
    slots = asyncio.Semaphore(ASKED_AT_ONCE)

    async def ask(account: AccountSettings) -> AccountRef | Failure:
        try:
            async with slots, asyncio.timeout(timeout):
                with bugs_as_failures():
                    backend = wiring.backend(account, pool)
                    account_id = await backend.identify()
        except TimeoutError:
            return Failure("backend_unavailable", "It did not answer in time.")
        except Failure as failure:
            return failure
        return AccountRef(stored_backend(backend.server), account_id)

    try:
        return await asyncio.gather(*map(ask, accounts))
    finally:
        await pool.close()
