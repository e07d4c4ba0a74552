"""`PageAccounts`: how the database knows each account that the page is of."""

import asyncio
import time

from backends.origin import account_ref
from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup, accounts_of
from portfolio.service import AccountService
from runtime.tasks import together
from schemas.account_ref import AccountRef
from schemas.errors import Failure

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 15.0


class PageAccounts:
    """Only a read tells an account's id. It is kept, so that a halt needs nothing but the database.

    `account` is the name of one of a group's accounts, or None for all that the page is of.
    """

    def __init__(self) -> None:
        self._scope: AccountOrGroup | None = None
        self._stored: dict[str, AccountRef] = {}
        self._unread: list[AccountService] = []
        self._reading = asyncio.Lock()
        self._pause = FIRST_PAUSE
        self._next_try = 0.0

    async def identify(self, scope: AccountOrGroup, deadline: Deadline) -> None:
        """An account that cannot be read is tried again by a later call, ever more seldom."""
        async with self._reading:
            if scope is not self._scope:  # it may be another account, as after `foliocast account use`
                self._scope = scope
                self._stored = {}
                self._unread = accounts_of(scope)
                self._pause = FIRST_PAUSE
                self._next_try = 0.0
            if self._unread and time.monotonic() >= self._next_try:
                await together(*(self._read(member, deadline) for member in self._unread))
                self._next_try = time.monotonic() + self._pause
                self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def stored(self, account: str | None) -> dict[str, AccountRef]:
        """By name. A positions export has no orders, and is left out."""
        return {name: self._stored[name] for name in sorted(self._stored) if account in (None, name)}

    def unread(self, account: str | None) -> list[str]:
        return [member.name or "The account" for member in self._unread if account in (None, member.name)]

    async def _read(self, member: AccountService, deadline: Deadline) -> None:
        try:
            snapshot = (await member.read(deadline)).snapshot
        except Failure:
            return
        self._unread = [other for other in self._unread if other is not member]
        stored = None if snapshot.is_from_a_file else account_ref(snapshot)
        if stored is not None:
            self._stored[member.name or snapshot.account.account_id] = stored
