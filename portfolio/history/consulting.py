"""Putting a question to the history, once the workers have recorded the snapshot that it is to end with."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from backends.origin import Origin
from database.access import Database
from database.history.progress import Progress
from database.history.timeline import Timeline, load_progress
from portfolio.deadline import Deadline
from portfolio.stored import database_failures, stored_account
from runtime.backoff import Backoff
from schemas.snapshot import Snapshot

T = TypeVar("T")

WAIT_SHARE = 0.5
"""Of the time that a call has left. After that it answers from what there is, with a warning if that is too little."""
LONGEST_WAIT = 20.0
LOOK_AGAIN = Backoff(first=0.005, longest=0.1)


class _Behind(Exception):
    """The workers have more to record."""


async def consult(
    database: Database,
    snapshot: Snapshot,
    question: Callable[[Timeline], T],
    deadline: Deadline,
    *,
    waits: bool,
    why_behind: Callable[[], Awaitable[str | None]] | None = None,
) -> T:
    """`question` runs in a thread, inside one transaction. Raises `Failure`.

    `why_behind` is asked if the wait was in vain, and its answer becomes the timeline's `problem`.
    """
    account = stored_account(snapshot)
    books = Origin.parse(snapshot.freshness.origin or "").books
    wait_until = deadline.clock() + (min(LONGEST_WAIT, WAIT_SHARE * deadline.left()) if waits else 0)

    def if_caught_up(connection: Connection) -> T:
        state = load_progress(connection, account)
        if not _has_caught_up(state, books, snapshot):
            raise _Behind
        return question(Timeline(connection, state, books, snapshot))

    def as_it_is(connection: Connection, problem: str | None) -> T:
        return question(Timeline(connection, load_progress(connection, account), books, snapshot, problem))

    async with database_failures(deadline):
        attempts = 0
        while deadline.clock() < wait_until:
            with contextlib.suppress(_Behind):
                return await database.read(if_caught_up)
            attempts += 1
            await asyncio.sleep(LOOK_AGAIN.pause(attempts))
        problem = await why_behind() if waits and why_behind else None
        return await database.read(partial(as_it_is, problem=problem))


def _has_caught_up(state: Progress | None, books: str, snapshot: Snapshot) -> bool:
    """Whether waiting for the workers would add nothing."""
    if state is None or state.recorded_through is None or state.recorded_through < snapshot.freshness.built_at:
        return False
    return state.books != books or not state.fetches_wanted or state.failures > 0
