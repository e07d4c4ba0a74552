"""Asking each backend which account its credentials select, when a worker starts."""

import asyncio
import logging
import random

from backends.fanout import bugs_as_failures
from runtime.backoff import Backoff
from schemas.errors import Failure
from worker.options import AccountConfig

log = logging.getLogger(__name__)

BACKOFF = Backoff(first=1, longest=10)
SLOTS = 32
"""How many backends are asked at once, so that a thousand accounts do not open a thousand connections."""
SLOT_TIME = 0.25
"""A backend that takes longer gives up its slot, so that accounts that hang cannot hold up the rest."""


class AccountIdentifier:
    """Learns the ids of a worker's accounts, a few at a time."""

    def __init__(self, timeout: float, jitter: random.Random) -> None:
        self._timeout = timeout
        self._jitter = jitter
        self._slots = asyncio.Semaphore(SLOTS)

    async def identify(self, config: AccountConfig) -> str:
        """The account's id. Returns once the backend has answered, however long it fails first."""
        await self._slots.acquire()
        asking = asyncio.create_task(self._ask_until_answered(config))
        try:
            try:
                await asyncio.wait([asking], timeout=SLOT_TIME)
            finally:
                self._slots.release()  # also when a reload has removed the account
            return await asking
        finally:
            asking.cancel()

    async def _ask_until_answered(self, config: AccountConfig) -> str:
        failures = 0
        while True:
            try:
                async with asyncio.timeout(self._timeout):
                    with bugs_as_failures():
                        return await config.backend.identify()
            except TimeoutError:
                failure = Failure("backend_unavailable", "The backend did not answer.")
            except Failure as error:
                failure = error
            log.warning("Cannot tell which account %s is: %s", config.label, failure)
            failures += 1
            await asyncio.sleep(failure.retry_after_s or BACKOFF.jittered(failures, self._jitter))
