"""The stack's log file, which gathers the lines of all its parts."""

import contextlib
import logging
import sys
from collections import deque
from logging.handlers import RotatingFileHandler
from pathlib import Path

from foliocast.process.logs import LogFormatter

LOG_BYTES = 5 * 2**20
OLD_LOGS = 3
MAX_UNWRITTEN_LINES = 1000


class _RaisingFileHandler(RotatingFileHandler):
    """Passes on the error of a write, which a handler would otherwise print and forget."""

    def handleError(self, record: logging.LogRecord) -> None:
        raise


class StackLog(logging.Handler):
    """A rotated file of log lines. Those from the level `echo` up also go to standard error.

    While the disk is full the lines wait in memory, so that the log can say afterwards what happened.
    """

    def __init__(self, path: Path, *, as_json: bool, echo: int | None) -> None:
        super().__init__()
        self.setFormatter(LogFormatter(as_json=as_json))
        self._path = path
        self._file: _RaisingFileHandler | None = None
        self._echo = echo
        self._unwritten: deque[str] = deque(maxlen=MAX_UNWRITTEN_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        line = self.format(record)
        self._unwritten.append(line)
        self.flush()
        if self._echo is not None and record.levelno >= self._echo:
            with contextlib.suppress(OSError):  # a closed terminal must not stop the stack
                print(line, file=sys.stderr)

    def flush(self) -> None:
        """Write the lines that wait, if the disk takes them."""
        self.acquire()  # the database's threads log too
        try:
            while self._unwritten:
                if self._file is None:
                    self._file = _RaisingFileHandler(
                        self._path, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8", errors="replace"
                    )
                self._file.emit(logging.makeLogRecord({"msg": self._unwritten[0]}))
                self._unwritten.popleft()
        except OSError:
            self._close_file()  # which drops the line from the file's buffer, so that it is not written twice
        finally:
            self.release()

    def warn(self, message: str, source: str = "foliocast") -> None:
        record = logging.LogRecord(
            name=source, level=logging.WARNING, pathname="", lineno=0, msg=message, args=None, exc_info=None
        )
        self.handle(record)

    def write_from_nats(self, line: str) -> None:
        """Add a line of nats-server's, in our format, unless it is one that every healthy run prints."""
        is_routine = "[INF]" in line or "Plaintext passwords" in line
        if not is_routine:
            self.warn(line, source="nats-server")

    def close(self) -> None:
        self._unwritten.clear()  # or the logging module would try them again at exit
        self._close_file()
        super().close()

    def _close_file(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None
