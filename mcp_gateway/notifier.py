"""Telling a client that an account's snapshot has changed."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mcp_gateway.failures import unexpected_as_failure
from portfolio.deadline import Deadline
from schemas.errors import Failure
from schemas.snapshot import Snapshot

if TYPE_CHECKING:
    from portfolio.service import AccountService

log = logging.getLogger(__name__)

CHECK_TOKEN_EVERY = 2.0
TRY_MEMBER_EVERY = 10.0
"""How often a member of a group is asked again while its backend refuses it, or has never answered."""

Notify = Callable[[], Awaitable[None]]
FindAgain = Callable[[], Awaitable["AccountService"]]


class ChangeNotifier:
    """Notifies one client of each snapshot of one account that differs from the one before."""

    def __init__(self, service: "AccountService", notify: Notify) -> None:
        self._service = service
        self._notify = notify
        # None until the backend has told it.
        self._account_id: str | None = None
        self._seen: Snapshot | None = None

    async def begin(self, deadline: Deadline) -> str:
        """Note what the client may have seen already. Returns the account's id, or raises `Failure`."""
        self._account_id = await self._service.token_check.account_id(deadline)
        self._seen = await self._service.stored_snapshot(self._account_id)
        return self._account_id

    async def run(self, find_again: FindAgain) -> None:
        """Returns when the backend refuses the credentials."""
        while True:
            try:
                with unexpected_as_failure("Notifying a client"):
                    await self._watch_while_allowed()
                    # A watch ends with its connection: the embedded stack was started anew, and the gateway moved.
                    await self._move_to(await find_again())
            except Failure as failure:
                if failure.code == "unauthorized":
                    return

    async def run_for_member(self, find_again: FindAgain) -> None:
        """A group's client keeps its stream while one login is dead. It hears when that begins, and when it ends."""
        while True:
            await self.run(find_again)
            if self._account_id is not None:
                self._account_id = None
                self._seen = None
                await self._notify()

    async def _move_to(self, service: "AccountService") -> None:
        # On the new stack, the embedded paper account may be another one.
        self._account_id = await service.token_check.account_id(service.new_deadline())
        self._service = service

    async def _watch_while_allowed(self) -> None:
        """Takes at least `CHECK_TOKEN_EVERY`, so that `run` cannot spin on a watch that ends at once."""
        if self._account_id is None:
            await asyncio.sleep(TRY_MEMBER_EVERY)
            return
        watching = asyncio.create_task(self._watch(self._account_id))
        try:
            while True:
                await asyncio.sleep(CHECK_TOKEN_EVERY)
                if watching.done():
                    break
                if await self._service.token_check.refusal():
                    raise Failure("unauthorized", "The token was revoked.")
        finally:
            watching.cancel()
        if watching.exception():
            log.warning("A client's notifications were interrupted: %r", watching.exception())

    async def _watch(self, account_id: str) -> None:
        async with contextlib.aclosing(self._service.watch(account_id)) as snapshots:
            async for snapshot in snapshots:
                # A change that is held back is not marked as seen, so the next snapshot reports it.
                if not self._service.token_check.trusted:
                    continue
                changed = self._seen is None or _differs(self._seen, snapshot)
                self._seen = snapshot
                if changed:
                    await self._notify()


def _differs(old: Snapshot, new: Snapshot) -> bool:
    """A rebuild that found nothing new is no change. If it were, a client that reads on each would never stop."""
    if new.freshness.event_time != old.freshness.event_time:
        return True
    with_old_times = replace(new, freshness=old.freshness, account=replace(new.account, as_of=old.account.as_of))
    return with_old_times != old
