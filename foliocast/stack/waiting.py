"""Waiting until the running stacks know of what has been changed in `FOLIOCAST_HOME`.

Each function that blocks returns the stacks that were still behind when its time was up.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from foliocast.home import token_files
from foliocast.stack.folder import StackFolder, StackState
from paper_backend.repository.outbox import OutboxRepository

TOKEN_TIMEOUT = 30.0
PUBLISH_TIMEOUT = 10.0
TRADE_TIMEOUT = 1.0
LOOK_EVERY = 0.02


def wait_until_tokens_are_taken(home: Path) -> list[StackFolder]:
    """Until each stack's worker has the token that is now in its token file."""

    def is_behind(state: StackState) -> bool:
        if state.token_file is None:
            return False
        token = token_files.read_if_usable(Path(state.token_file))
        return token is not None and token != state.variables["TRADING_TOKEN"]

    return _wait(home, is_behind, TOKEN_TIMEOUT)


def wait_until_published(home: Path, db: sqlite3.Connection) -> list[StackFolder]:
    """Until each stack's NATS has stored the events that are now in the outbox. Every later read then shows them."""
    return _wait(home, _lacks_events(db), PUBLISH_TIMEOUT)


async def until_others_have_published(home: Path, db: sqlite3.Connection, own_destination: str) -> None:
    """The same for a paper backend that is about to answer a trade, since several stacks can serve one account."""
    is_behind = _lacks_events(db, but_for=own_destination)
    deadline = time.monotonic() + TRADE_TIMEOUT
    with contextlib.suppress(OSError, sqlite3.Error):  # the trade is made, and must be answered
        while _behind(StackFolder.all_in(home), is_behind) and time.monotonic() < deadline:
            await asyncio.sleep(LOOK_EVERY)


def _lacks_events(db: sqlite3.Connection, but_for: str | None = None) -> Callable[[StackState], bool]:
    outbox = OutboxRepository(db)
    last = outbox.last_seq()

    def is_behind(state: StackState) -> bool:
        if state.outbox_destination is None or state.outbox_destination == but_for:
            return False
        return any(row.seq <= last for row in outbox.unsent(state.outbox_destination, limit=1))

    return is_behind


def _wait(home: Path, is_behind: Callable[[StackState], bool], timeout: float) -> list[StackFolder]:
    deadline = time.monotonic() + timeout
    behind = StackFolder.all_in(home)
    while True:
        behind = _behind(behind, is_behind)
        if not behind or time.monotonic() > deadline:
            return behind
        time.sleep(LOOK_EVERY)


def _behind(folders: list[StackFolder], is_behind: Callable[[StackState], bool]) -> list[StackFolder]:
    return [folder for folder in folders if folder.running.held_elsewhere() and is_behind(folder.state())]
