"""The stack's log file, which gathers the output of all its processes."""

import contextlib
import logging
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path

from foliocast.process.logs import LogFormatter

LOG_BYTES = 5 * 2**20
OLD_LOGS = 3


class StackLog:
    """A rotated file of log lines. With `echo`, each line also goes to standard error."""

    def __init__(self, path: Path, *, as_json: bool, echo: bool) -> None:
        self._file = RotatingFileHandler(path, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8", delay=True)
        self._formatter = LogFormatter(as_json=as_json)
        self._echo = echo

    def write(self, line: str) -> None:
        """Add a line that one of our own processes has already formatted."""
        with contextlib.suppress(OSError):  # a full disk or a closed terminal must not stop the stack
            self._file.emit(logging.makeLogRecord({"msg": line}))
            if self._echo:
                print(line, file=sys.stderr)

    def warn(self, message: str, source: str = "foliocast") -> None:
        record = logging.LogRecord(
            name=source, level=logging.WARNING, pathname="", lineno=0, msg=message, args=None, exc_info=None
        )
        self.write(self._formatter.format(record))

    def write_from_nats(self, line: str) -> None:
        """Add a line of nats-server's, in our format, unless it is one that every healthy run prints."""
        is_routine = "[INF]" in line or "Plaintext passwords" in line
        if not is_routine:
            self.warn(line, source="nats-server")

    def close(self) -> None:
        self._file.close()
