"""Stopping the stacks that an older foliocast has left running.

Their paper backend would fail on every request once `paper.db` is in a newer format, and it lacks the newer routes.
"""

import logging
import re
from pathlib import Path

from foliocast import __version__
from foliocast.home.files import home_errors
from foliocast.settings import database_url
from foliocast.stack import process_ids
from foliocast.stack.folder import StackFolder, StackState
from paper_backend import tables
from schemas.errors import CommandFailed

log = logging.getLogger(__name__)


async def stop_older_stacks(home: Path, own: StackFolder | None = None) -> list[Path]:
    """Stop those that use `paper.db`, and `own` whatever it uses. Returns the folders of those that were running.

    Call it before `paper.db` is opened. It raises `CommandFailed` if one cannot be stopped.
    """
    stopped = []
    for folder in StackFolder.all_in(home):
        state = folder.state()
        is_own = own is not None and folder.path == own.path
        if is_older(state) and (is_own or "paper" in state.ports) and await _stop(folder, state):
            log.warning("Stopped the stack in %s, which an older foliocast had started.", folder.path)
            stopped.append(folder.path)
    return stopped


def is_older(state: StackState) -> bool:
    """Whether the state was saved by a foliocast older than this one. A newer one serves this one's clients too."""
    if not state.processes:
        return False  # no state was saved, or it cannot be read
    has_history = database_url.NAME in state.variables
    theirs = (_numbers_of(state.version), state.paper_format, has_history)
    return theirs < (_numbers_of(__version__), tables.VERSION, True)


async def _stop(folder: StackFolder, state: StackState) -> bool:
    """Only the processes that `state` names are ended, so a stack that another client is starting there is safe."""
    marks = folder.marks()
    supervisors = [state.processes["supervisor"]] if "supervisor" in state.processes else []
    ended = await process_ids.terminate(supervisors, marks, timeout=process_ids.SUPERVISOR_STOP_TIMEOUT)
    ended += await process_ids.terminate(state.processes.values(), marks)
    with home_errors(folder.path):
        is_ready = folder.ready.held_elsewhere()
    if is_ready and folder.state().processes == state.processes:
        raise CommandFailed(
            f"The stack in {folder.path} is from an older foliocast, and cannot be stopped from here. "
            "Run `foliocast down` where it was started, as the same user, and try again."
        )
    return ended > 0


def _numbers_of(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)[:3]]
