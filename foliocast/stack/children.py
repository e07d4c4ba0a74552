"""One child process of the stack: starting it, starting it again, and ending it."""

import asyncio
import contextlib
import os
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence

import psutil

from runtime.backoff import Backoff
from schemas.errors import CommandFailed

START_TIMEOUT = 60.0
STOP_TIMEOUT = 5.0
RESTART_BACKOFF = Backoff(first=0.1, longest=10)


class Child:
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
        """A child with a `port` is ready when it listens there. Any other says so itself, through `--ready-fd`."""
        self.name, self._command, self._environ, self._port = name, command, environ, port
        self._on_line, self._on_start = on_line, on_start
        self._process: asyncio.subprocess.Process | None = None
        self._output: asyncio.Task[None] | None = None
        self._last_lines: deque[str] = deque(maxlen=5)

    async def start(self) -> None:
        """Return once the child is ready."""
        readiness, announce = os.pipe()
        os.set_blocking(readiness, False)
        try:
            process = await self._spawn(announce)
            async with asyncio.timeout(START_TIMEOUT):
                while process.returncode is None and not await self._ready(readiness):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise CommandFailed(self._obituary(f"did not start within {START_TIMEOUT:g} s")) from None
        except OSError as error:
            raise CommandFailed(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        finally:
            os.close(readiness)
            os.close(announce)
        if process.returncode is not None:
            await self.stop()
            raise CommandFailed(self._obituary(f"stopped at start-up with status {process.returncode}"))

    async def keep_running(self, report: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        failures = 1
        while True:
            assert self._process
            started = loop.time()
            status = await self._process.wait()
            report(f"{self.name} stopped with status {status}. Starting it again.")
            failures = 1 if loop.time() - started > 1 else failures + 1
            await asyncio.sleep(RESTART_BACKOFF.pause(failures))
            try:
                await self.start()
            except CommandFailed:
                await self.stop()

    async def stop(self) -> None:
        if (process := self._process) is None:
            return
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), STOP_TIMEOUT)
            except TimeoutError:
                process.kill()
        await process.wait()
        if self._output:
            await asyncio.wait([self._output], timeout=1)

    async def _spawn(self, announce: int) -> asyncio.subprocess.Process:
        self._last_lines.clear()
        self._process = process = await asyncio.create_subprocess_exec(
            *self._command,
            *([] if self._port else ["--ready-fd", str(announce)]),
            env=self._environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[] if self._port else [announce],
            limit=2**24,
        )
        self._on_start(self.name, process.pid)
        self._output = asyncio.create_task(self._relay(process))
        return process

    async def _ready(self, readiness: int) -> bool:
        try:
            if self._port is None:
                return bool(os.read(readiness, 16))
            _, writer = await asyncio.open_connection("127.0.0.1", self._port)
            writer.close()
        except OSError:
            return False
        return True

    async def _relay(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        async for line in process.stderr:
            self._last_lines.append(text := line.decode(errors="replace").rstrip())
            self._on_line(text)

    def _obituary(self, fate: str) -> str:
        return "\n  ".join([f"The embedded {self.name} {fate}.", *self._last_lines])


def mark(pid: int) -> tuple[int, float]:
    try:
        return pid, psutil.Process(pid).create_time()
    except psutil.Error:
        return pid, 0


async def end(marks: Iterable[tuple[int, float]], timeout: float = STOP_TIMEOUT) -> int:
    """End the marked processes that still run, which need not be our children. Returns how many there were."""
    processes = []
    for pid, started in marks:
        with contextlib.suppress(psutil.Error):
            # The start time is reckoned from the boot time, which moves a little when the clock is adjusted.
            if abs((process := psutil.Process(pid)).create_time() - started) < 2 and _alive(process):
                process.terminate()
                processes.append(process)
    deadline = asyncio.get_running_loop().time() + timeout
    while survivors := [process for process in processes if _alive(process)]:
        if asyncio.get_running_loop().time() > deadline:
            for process in survivors:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        await asyncio.sleep(0.02)
    return len(processes)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
