"""Recognising and ending processes that need not be our children, such as those of an earlier supervisor."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import psutil

STOP_TIMEOUT = 5.0
"""How long a process has to end by itself before it is killed."""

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


async def terminate(process_ids: Iterable[ProcessId], timeout: float = STOP_TIMEOUT) -> int:
    """End those that still run, and kill any that outlasts `timeout`. Returns how many were running."""
    signalled = []
    for process_id in process_ids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(process_id.pid)
            is_the_same = abs(process.create_time() - process_id.started_at) < _START_TIME_TOLERANCE
            if is_the_same and _is_alive(process):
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
