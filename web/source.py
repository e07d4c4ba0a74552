"""Where the page's server gets its account or group."""

from typing import Protocol

from portfolio.deadline import Deadline
from portfolio.groups.service import AccountOrGroup
from schemas.errors import Failure


class Source(Protocol):
    """The account or group is another object after the embedded stack has been started anew."""

    def new_deadline(self) -> Deadline: ...

    async def scope(self, deadline: Deadline) -> AccountOrGroup:
        """It starts the embedded stack if that is not running. Raises `Failure`."""

    def outage(self) -> Failure | None:
        """Why no change would be heard of just now. It starts nothing."""

    def was_stopped(self) -> bool:
        """Whether someone has stopped the embedded stack on purpose, so that an open page must not start it again."""


async def chosen(source: Source, account: str | None, deadline: Deadline) -> AccountOrGroup:
    """The whole scope, or that one of a group's accounts."""
    scope = await source.scope(deadline)
    return await scope.select(account, deadline) if account else scope
