"""Putting a question to the history, once the workers have recorded the snapshot that it is to end with."""

import asyncio
from collections.abc import Callable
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


async def consult(
    database: Database, snapshot: Snapshot, question: Callable[[Timeline], T], deadline: Deadline, *, waits: bool
) -> T:
    """`question` runs in a thread, inside one transaction. Raises `Failure`."""
    account = stored_account(snapshot)
    books = Origin.parse(snapshot.freshness.origin or "").books
    wait_until = deadline.clock() + (min(LONGEST_WAIT, WAIT_SHARE * deadline.left()) if waits else 0)

    def attempt(connection: Connection, *, is_last: bool) -> list[T]:
        """The answer, or nothing yet."""
        state = load_progress(connection, account)
        if is_last or _has_caught_up(state, books, snapshot):
            return [question(Timeline(connection, state, books, snapshot))]
        return []

    async with database_failures(deadline):
        attempts = 0
        while True:
            answers = await database.read(partial(attempt, is_last=deadline.clock() >= wait_until))
            if answers:
                return answers[0]
            attempts += 1
            await asyncio.sleep(LOOK_AGAIN.pause(attempts))


def _has_caught_up(state: Progress | None, books: str, snapshot: Snapshot) -> bool:
    """Whether waiting for the workers would add nothing."""
    if state is None or state.recorded_through is None or state.recorded_through < snapshot.freshness.built_at:
        return False
    return state.books != books or not state.fetches_wanted or state.failures > 0
