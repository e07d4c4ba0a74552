"""Waiting until the running stacks know of what a command has changed in `FOLIOCAST_HOME`.

Each function returns the stacks that were still behind when its time was up.
"""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from foliocast.home import token_files
from foliocast.stack.folder import StackFolder, StackState
from paper_backend.repository.outbox import OutboxRepository

TOKEN_TIMEOUT = 30.0
PUBLISH_TIMEOUT = 10.0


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
    outbox = OutboxRepository(db)
    last = outbox.last_seq()

    def is_behind(state: StackState) -> bool:
        if state.outbox_destination is None:
            return False
        return any(row.seq <= last for row in outbox.unsent(state.outbox_destination, limit=1))

    return _wait(home, is_behind, PUBLISH_TIMEOUT)


def _wait(home: Path, is_behind: Callable[[StackState], bool], timeout: float) -> list[StackFolder]:
    deadline = time.monotonic() + timeout
    behind = StackFolder.all_in(home)
    while True:
        behind = [folder for folder in behind if folder.running.held_elsewhere() and is_behind(folder.state())]
        if not behind or time.monotonic() > deadline:
            return behind
        time.sleep(0.02)
