"""One child process of the stack: starting it, starting it again, and ending it."""

import asyncio
import contextlib
import os
import subprocess
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from foliocast.stack.process_ids import STOP_TIMEOUT
from runtime.backoff import Backoff
from schemas.errors import CommandFailed

START_TIMEOUT = 60.0
RESTART_BACKOFF = Backoff(first=0.1, longest=10)
HEALTHY_UPTIME = 1.0
"""A child that ran for longer than this is started again after the shortest pause."""


class ChildProcess:
    """A program that the stack runs.

    A child with a `port` is ready when it listens there. Any other says so itself, by writing to the pipe that
    `--ready-fd` names. `on_line` gets each line of its standard error, and `on_start` its name and each new pid.
    Neither may raise. `environ` is read anew at each start.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environ: Mapping[str, str],
        *,
        on_line: Callable[[str], None] = lambda line: None,
        on_start: Callable[[str, int], None] = lambda name, pid: None,
        port: int | None = None,
    ) -> None:
        self.name = name
        self._command = command
        self._environ = environ
        self._on_line = on_line
        self._on_start = on_start
        self._port = port
        self._process: asyncio.subprocess.Process | None = None
        self._output_reader: asyncio.Task[None] | None = None
        self._last_lines: deque[str] = deque(maxlen=5)
        self._restart_wanted = False
        self.is_ready = False
        """Whether the latest start has succeeded, and the child has not been found dead or asked to end since."""

    async def start(self) -> None:
        """Return once the child is ready. Raises `CommandFailed`."""
        read_end, write_end = os.pipe()
        os.set_blocking(read_end, False)
        try:
            process = await self._spawn(write_end)
            async with asyncio.timeout(START_TIMEOUT):
                while process.returncode is None and not await self._is_ready(read_end):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise CommandFailed(self._failure_message(f"did not start within {START_TIMEOUT:g} s")) from None
        except OSError as error:
            raise CommandFailed(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        finally:
            os.close(read_end)
            os.close(write_end)
        if process.returncode is not None:
            await self.stop()
            raise CommandFailed(self._failure_message(f"stopped at start-up with status {process.returncode}"))
        self.is_ready = not self._restart_wanted

    async def keep_running(self, report: Callable[[str], None]) -> None:
        """After `start`: start the child again whenever it stops, however often that fails. Runs until cancelled.

        `report` is told of each stop that was not asked for, and why each start failed.
        """
        loop = asyncio.get_running_loop()
        failures = 0
        while True:
            assert self._process
            started = loop.time()
            status = await self._process.wait()
            self.is_ready = False
            if not self._restart_wanted:
                report(f"{self.name} stopped with status {status}. Starting it again.")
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
        """End the child, for `keep_running` to start it again."""
        self._restart_wanted = True
        self.is_ready = False
        await self.stop()

    async def stop(self) -> None:
        """End the child, by force if it takes too long, and wait for the last of its output."""
        process = self._process
        if process is None:
            return
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), STOP_TIMEOUT)
            except TimeoutError:
                process.kill()
        await process.wait()
        if self._output_reader:
            await asyncio.wait([self._output_reader], timeout=1)

    async def _spawn(self, write_end: int) -> asyncio.subprocess.Process:
        self._last_lines.clear()
        self._restart_wanted = False
        command = list(self._command)
        inherited = []
        if self._port is None:
            command += ["--ready-fd", str(write_end)]
            inherited.append(write_end)
        process = await asyncio.create_subprocess_exec(
            *command,
            env=self._environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=inherited,
            limit=2**24,  # the longest line of output that can be read
        )
        self._process = process
        if self._restart_wanted:
            process.terminate()  # it was asked for while the process was being created, with the old environment
        self._on_start(self.name, process.pid)
        self._output_reader = asyncio.create_task(self._read_output(process))
        return process

    async def _is_ready(self, read_end: int) -> bool:
        try:
            if self._port is None:
                return bool(os.read(read_end, 16))
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.close()
        except OSError:
            return False
        return True

    async def _read_output(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        async for line in process.stderr:
            text = line.decode(errors="replace").rstrip()
            self._last_lines.append(text)
            self._on_line(text)

    def _failure_message(self, what_happened: str) -> str:
        """A sentence, followed by the last lines that the child printed."""
        return "\n  ".join([f"The embedded {self.name} {what_happened}.", *self._last_lines])
