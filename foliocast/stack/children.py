"""A server that foliocast runs as a child process."""

import asyncio
import contextlib
import subprocess
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from foliocast.stack.parts import START_TIMEOUT, Part
from foliocast.stack.process_ids import STOP_TIMEOUT
from schemas.errors import CommandFailed


class ChildProcess(Part):
    """It is ready when it listens on `port`.

    `on_line` gets each line of its standard error, and `on_start` its name and each new pid. Neither may raise.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environ: Mapping[str, str],
        *,
        port: int,
        on_line: Callable[[str], None] = lambda line: None,
        on_start: Callable[[str, int], None] = lambda name, pid: None,
    ) -> None:
        super().__init__(name)
        self._command = command
        self._environ = environ
        self._port = port
        self._on_line = on_line
        self._on_start = on_start
        self._process: asyncio.subprocess.Process | None = None
        self._output_reader: asyncio.Task[None] | None = None
        self._last_lines: deque[str] = deque(maxlen=5)

    async def stop(self) -> None:
        """It also waits for the last of the child's output."""
        process = self._process
        if process is None:
            return
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
            try:
                # Before Python 3.11.3, `asyncio.timeout` raises no `TimeoutError` in a task that was cancelled.
                await asyncio.wait_for(process.wait(), STOP_TIMEOUT)
            except TimeoutError:
                process.kill()
        await process.wait()
        if self._output_reader:
            await asyncio.wait([self._output_reader], timeout=1)

    async def _launch(self) -> None:
        try:
            process = await self._spawn()
            async with asyncio.timeout(START_TIMEOUT):
                while process.returncode is None and not await self._listens():
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise CommandFailed(self._failure_message(f"did not start within {START_TIMEOUT:g} s")) from None
        except OSError as error:
            raise CommandFailed(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        if process.returncode is not None:
            await self.stop()
            raise CommandFailed(self._failure_message(f"stopped at start-up with status {process.returncode}"))

    async def _until_it_ends(self) -> str:
        assert self._process
        return f"stopped with status {await self._process.wait()}"

    async def _spawn(self) -> asyncio.subprocess.Process:
        self._last_lines.clear()
        process = await asyncio.create_subprocess_exec(
            *self._command,
            env=self._environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            limit=2**24,  # the longest line of output that can be read
        )
        self._process = process
        self._on_start(self.name, process.pid)
        self._output_reader = asyncio.create_task(self._read_output(process))
        return process

    async def _listens(self) -> bool:
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            return False
        writer.close()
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
