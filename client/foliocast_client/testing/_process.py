"""One `foliocast sandbox` process, which takes a line and answers with a line."""

import contextlib
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from foliocast_client import _wire
from foliocast_client._errors import FoliocastError

SHORTEST_START_TIMEOUT = 60.0
STOP_TIMEOUT = 5.0
SHOWN_LOG_BYTES = 2000

NOT_INSTALLED = """The sandbox needs the `foliocast` command, which is not on PATH.
foliocast is not on PyPI, and needs an environment of its own. In a clone of its repository, run:

    sudo apt install nats-server    # or: brew install nats-server
    pipx install .                  # or `uv tool install .`; or git+URL in place of the dot"""


class SandboxError(FoliocastError):
    """The sandbox refused a line, or does not run.

    `code` is `invalid_request` for what cannot be read, `rejected` for what cannot have happened, and `unavailable`
    if the sandbox is not installed, has ended or hangs. `backend_unavailable` means that the change was made, but that
    no snapshot can be built.
    """

    def __init__(self, message: str, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.code = code


class _Ready(msgspec.Struct, frozen=True):
    env: dict[str, str]


class SandboxProcess:
    """Any thread may use it. It ends by itself when this process does."""

    def __init__(self, environ: Mapping[str, str], timeout: float) -> None:
        """Returns once the sandbox is ready. Raises `SandboxError`."""
        command = _find_command(environ)
        self._timeout = timeout
        self._lock = threading.Lock()
        self._unread = bytearray()
        # Why it takes no more lines. None while it does.
        self._ended_because: str | None = None
        # Not a pipe, which would fill up, and not ours, which pytest swaps for each test.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        try:
            self._popen = subprocess.Popen(
                [command, "sandbox"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environ
            )
        except OSError as error:
            self._log.close()
            raise SandboxError(f"Cannot run {command}: {error.strerror}.", "unavailable") from None
        assert self._popen.stdin and self._popen.stdout
        self._input = self._popen.stdin
        self._output = self._popen.stdout
        os.set_blocking(self._input.fileno(), False)
        first_line = self._exchange(b"", max(timeout, SHORTEST_START_TIMEOUT))
        try:
            self.env = _wire.decode(first_line, _Ready).env
        except ValueError:
            raise self._fail(f"`{command} sandbox` printed {first_line[:200]!r}, and not its settings.") from None

    @property
    def is_running(self) -> bool:
        return self._ended_because is None and self._popen.poll() is None

    def send(self, line: Mapping[str, object]) -> bytes:
        """The answer, if it is not an error. Raises `SandboxError`."""
        __tracebackhide__ = True
        try:
            text = _wire.encode(line) + b"\n"
        except (TypeError, ValueError) as error:
            raise SandboxError(f"A value cannot be written as JSON: {error}.") from None
        answer = self._exchange(text, self._timeout)
        try:
            problem = _wire.problem_in(answer)
        except ValueError:
            raise self._fail(f"The sandbox answered {answer[:200]!r}, which is not a JSON object.") from None
        if problem is not None:
            raise SandboxError(problem.message, problem.code)
        return answer

    def stop(self) -> None:
        if self._ended_because is not None:
            return
        # Closing its input would do, unless a process that a test has forked holds that open too.
        self._popen.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(STOP_TIMEOUT)
        self._fail("The sandbox has been closed.")

    def _exchange(self, text: bytes, timeout: float) -> bytes:
        __tracebackhide__ = True
        with self._lock:
            if self._ended_because is not None:
                raise SandboxError(self._ended_because, "unavailable")
            try:
                answer = self._write_and_read(text, time.monotonic() + timeout)
            except (BrokenPipeError, EOFError):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._popen.wait(STOP_TIMEOUT)
                raise self._fail(f"The sandbox has ended, with {_status(self._popen.returncode)}.") from None
            except BaseException:
                # Such as a test's own time limit. The answer that is still to come would be taken for the next line's.
                self._fail("The sandbox was ended, because a call to it was interrupted.")
                raise
            if answer is None:
                raise self._fail(f"The sandbox did not answer within {timeout:g} s, and was ended.")
            return answer

    def _write_and_read(self, text: bytes, deadline: float) -> bytes | None:
        """The next line of output, or None at the deadline. A sandbox that hangs can block the write too."""
        unwritten = memoryview(text)
        with selectors.DefaultSelector() as selector:
            selector.register(self._output, selectors.EVENT_READ)
            if unwritten:
                selector.register(self._input, selectors.EVENT_WRITE)
            while b"\n" not in self._unread:
                ready = selector.select(deadline - time.monotonic())
                if not ready:
                    return None
                for key, _ in ready:
                    if key.fileobj is self._output:
                        self._read_some()
                        continue
                    unwritten = unwritten[os.write(key.fd, unwritten) :]
                    if not unwritten:
                        selector.unregister(self._input)
        line, _, self._unread = self._unread.partition(b"\n")
        return bytes(line)

    def _read_some(self) -> None:
        chunk = os.read(self._output.fileno(), 2**16)
        if not chunk:
            raise EOFError
        self._unread += chunk

    def _fail(self, cause: str) -> SandboxError:
        """End the process, and return the error that this and every later line gets."""
        self._popen.kill()  # it leaves no server and no file even so
        self._popen.wait()
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - SHOWN_LOG_BYTES))
        log = self._log.read().decode(errors="replace").strip()
        for file in self._input, self._output, self._log:
            file.close()
        self._ended_because = f"{cause} Its last output:\n{log}" if log else cause
        return SandboxError(self._ended_because, "unavailable")


def _find_command(environ: Mapping[str, str]) -> str:
    """On PATH, or else beside this Python, as in a virtual environment that was not activated."""
    folders = [environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    command = shutil.which("foliocast", path=os.pathsep.join(folders))
    if command is None:
        raise SandboxError(NOT_INSTALLED, "unavailable")
    return command


def _status(code: int | None) -> str:
    if code is None:
        return "its output closed"
    return f"signal {-code}" if code < 0 else f"exit code {code}"
