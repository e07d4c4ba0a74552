"""Bringing the embedded JetStream back after a full disk, from which nats-server never recovers by itself."""

import asyncio
import contextlib
from pathlib import Path

from foliocast.home.files import has_room
from foliocast.stack import nats_server
from foliocast.stack.children import ChildProcess
from foliocast.stack.log import StackLog

CHECK_EVERY = 2.0
ANSWER_TIMEOUT = 3.0
SILENCES_TO_FAIL = 2
"""One question that goes unanswered may only mean that the machine is busy."""
PAUSE_AFTER_RESTART = 8.0
"""A disk may pass `has_room` and still have too little for nats-server, which must not be restarted without rest."""


class JetStreamWatch:
    """Notices that JetStream has failed, and restarts the server as soon as the disk has room.

    After a write has failed, a recent server says so in its log and goes on answering questions. Version 2.9.10 logs
    nothing, and answers no more. So both are watched.
    """

    def __init__(self, folder: Path, log: StackLog) -> None:
        self._folder = folder
        self._log = log
        self._write_failed = False

    def read_log_line(self, line: str) -> None:
        if nats_server.reports_full_disk(line):
            self._write_failed = True

    async def run(self, server: ChildProcess, url: str) -> None:
        """Runs until cancelled."""
        while True:
            await self._until_failure(url)
            if not has_room(self._folder):
                self._log.warn(f"The disk that holds {self._folder} is full. JetStream is off until it has room.")
            while not has_room(self._folder):
                await asyncio.sleep(CHECK_EVERY)
            self._log.warn("JetStream has stopped, as it does after a full disk. There is room, so it is restarted.")
            await server.restart()
            self._write_failed = False
            await asyncio.sleep(PAUSE_AFTER_RESTART)

    async def _until_failure(self, url: str) -> None:
        silences = 0
        while not self._write_failed and silences < SILENCES_TO_FAIL:
            await asyncio.sleep(CHECK_EVERY)
            if await _is_silent(url):
                silences += 1
            else:
                silences = 0


async def _is_silent(url: str) -> bool:
    """Whether the server is up and its JetStream does not answer. One that is down is restarted anyway."""
    # Imported only now, so that the stack's start does not wait for it.
    from nats.aio.client import Client
    from nats.errors import Error, NoRespondersError

    async def ignore(error: Exception) -> None:
        """nats-py would otherwise log a traceback for each try."""

    client = Client()
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT):
            await client.connect(url, name="foliocast supervisor", allow_reconnect=False, error_cb=ignore)
        await client.request("$JS.API.INFO", timeout=ANSWER_TIMEOUT)
    except (TimeoutError, NoRespondersError):
        return client.is_connected
    except (Error, OSError):
        return False
    finally:
        with contextlib.suppress(Error, OSError):
            await client.close()
    return False
