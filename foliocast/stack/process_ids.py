"""Recognising and ending processes that need not be our children, such as those of an earlier supervisor."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import psutil

from foliocast.process.lifecycle import FOLIOCAST

STOP_TIMEOUT = 5.0
"""How long a process has to end by itself before it is killed."""
SUPERVISOR_STOP_TIMEOUT = 4 * STOP_TIMEOUT
"""A supervisor needs the time to stop its three parts, one after another."""

_START_TIME_TOLERANCE = 2.0
"""A start time is reckoned from the boot time, which moves a little when the clock is adjusted."""


class ProcessId(NamedTuple):
    """One process. The start time is part of it because the system gives a pid to another process later."""

    pid: int
    started_at: float


def identify(pid: int) -> ProcessId:
    """If the process has already gone, the start time is 0, which matches no process."""
    try:
        return ProcessId(pid, psutil.Process(pid).create_time())
    except psutil.Error:
        return ProcessId(pid, 0)


class StackMarks(NamedTuple):
    """What the processes of one stack carry, by which they are known after a step of the clock has moved their start.

    Only a process with a saved pid is tested for these, so they need only rule out a stranger that was given that pid.
    """

    running_lock: Path
    """The supervisor has this file open."""
    nats_url: str | None
    """Each child has this in its environment. It holds the stack's random password."""
    nats_config: Path
    """The argument of the child that is not one of foliocast's own commands."""

    def are_on(self, process: psutil.Process) -> bool:
        if self.nats_url and process.environ().get("NATS_URL") == self.nats_url:
            # A program of the user's has the variable too, if it was started with the stack's `env` file.
            command = process.cmdline()
            is_our_command = tuple(command[1 : len(FOLIOCAST)]) == FOLIOCAST[1:]
            is_nats_server = any(Path(word).parts[-3:] == self.nats_config.parts[-3:] for word in command)
            return is_our_command or is_nats_server
        lock = str(self.running_lock.resolve())
        return any(file.path == lock for file in process.open_files())


async def terminate(process_ids: Iterable[ProcessId], marks: StackMarks, timeout: float = STOP_TIMEOUT) -> int:
    """End those that still run, and kill any that outlasts `timeout`. Returns how many were running."""
    signalled = []
    for process_id in process_ids:
        # The caller holds the supervisor's lock, and may itself have been given one of the saved pids.
        if process_id.pid == os.getpid():
            continue
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(process_id.pid)
            started_then = abs(process.create_time() - process_id.started_at) < _START_TIME_TOLERANCE
            if _is_alive(process) and (started_then or marks.are_on(process)):
                process.terminate()
                signalled.append(process)
    await _wait_or_kill(signalled, timeout)
    return len(signalled)


async def _wait_or_kill(processes: list[psutil.Process], timeout: float) -> None:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    while True:
        survivors = [process for process in processes if _is_alive(process)]
        if not survivors:
            return
        if loop.time() > deadline:
            for process in survivors:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        await asyncio.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
