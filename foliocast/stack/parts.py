"""The parts of a stack, and starting one again when it stops."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from foliocast.stack.process_ids import STOP_TIMEOUT
from runtime.backoff import Backoff
from schemas.errors import CommandFailed, Failure, Misconfigured, NatsUnavailable

log = logging.getLogger(__name__)

START_TIMEOUT = 60.0
RESTART_BACKOFF = Backoff(first=0.1, longest=10)
HEALTHY_UPTIME = 1.0
"""A part that ran for longer than this is started again after the shortest pause."""


class Part(ABC):
    """Something that a stack keeps running: nats-server, the paper backend or the worker."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_ready = False
        """Whether the latest start has succeeded, and it has not been found dead or asked to end since."""
        self._restart_wanted = False

    async def start(self) -> None:
        """Return once it is ready. Raises `CommandFailed`."""
        self._restart_wanted = False
        await self._launch()
        if self._restart_wanted:
            await self.stop()  # it was asked for meanwhile, and this run may have the old settings
        self.is_ready = not self._restart_wanted

    async def keep_running(self, report: Callable[[str], None]) -> None:
        """After `start`: start it again whenever it stops, however often that fails. Runs until cancelled.

        `report` is told of each stop that was not asked for, and why each start failed.
        """
        loop = asyncio.get_running_loop()
        failures = 0
        while True:
            started = loop.time()
            how_it_ended = await self._until_it_ends()
            self.is_ready = False
            if not self._restart_wanted:
                report(f"{self.name} {how_it_ended}. Starting it again.")
            if self._restart_wanted or loop.time() - started > HEALTHY_UPTIME:
                failures = 0
            while True:
                failures += 1
                await asyncio.sleep(RESTART_BACKOFF.pause(failures))
                try:
                    await self.start()
                    break
                except (CommandFailed, OSError) as error:
                    report(f"{self.name} could not be started, and will be tried again. {error}")
                    await self.stop()

    async def restart(self) -> None:
        """End it, for `keep_running` to start it again."""
        self._restart_wanted = True
        self.is_ready = False
        await self.stop()

    @abstractmethod
    async def stop(self) -> None:
        """End it, by force if it takes too long."""

    @abstractmethod
    async def _launch(self) -> None:
        """Return once it is ready. Raises `CommandFailed`."""

    @abstractmethod
    async def _until_it_ends(self) -> str:
        """Returns the words that follow its name in the log."""


class TaskPart(Part):
    """A part that runs in the supervisor's own process. `run` is given a function to call once it is ready."""

    def __init__(self, name: str, run: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
        super().__init__(name)
        self._run = run
        # Its result is why it ended.
        self._task: asyncio.Task[str] | None = None

    async def stop(self) -> None:
        task = self._task
        if task is None:
            return
        if not task.cancelling():
            task.cancel()
        await asyncio.wait([task], timeout=STOP_TIMEOUT)
        if task.cancel():  # a second cancel cuts its clean-up short
            await asyncio.wait([task], timeout=STOP_TIMEOUT)

    async def _launch(self) -> None:
        ready = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run_to_its_end(lambda: ready.set_result(None)))
        await asyncio.wait([ready, self._task], timeout=START_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
        if self._task.done():
            raise CommandFailed(f"The embedded {self.name} stopped at start-up. {self._cause()}")
        if not ready.done():
            raise CommandFailed(f"The embedded {self.name} did not start within {START_TIMEOUT:g} s.")

    async def _until_it_ends(self) -> str:
        assert self._task
        await asyncio.wait([self._task])
        return f"stopped ({self._cause().removesuffix('.')})"

    async def _run_to_its_end(self, on_ready: Callable[[], None]) -> str:
        try:
            await self._run(on_ready)
        except (CommandFailed, Failure, Misconfigured, NatsUnavailable, OSError) as error:
            return str(error)
        except Exception as error:  # the other parts must go on
            log.exception("The %s hit a bug.", self.name)
            return f"It hit a bug: {type(error).__name__}."
        return "It ended by itself."

    def _cause(self) -> str:
        assert self._task
        return "It was asked to." if self._task.cancelled() else self._task.result()
