"""Log lines on standard error: one line each, as text or JSON, and a lasting failure once a minute."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from cachetools import LRUCache

from schemas.errors import printable

REPEAT_AFTER = 60.0
OUR_PACKAGES = ("backends", "foliocast", "mcp_gateway", "paper_backend", "portfolio", "snapshot_store", "web", "worker")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """What the caller logged as `extra={"fields": ...}`."""
    return getattr(record, "fields", {})


def _package(record: logging.LogRecord) -> str:
    return record.name.partition(".")[0]


class _WarningKey(NamedTuple):
    """Two warnings with the same key are repeats of each other."""

    text: str
    account: object

    @classmethod
    def of(cls, record: logging.LogRecord) -> Self:
        # A library's warning may quote what a stranger sent, so only its template counts.
        text = record.getMessage() if _package(record) in OUR_PACKAGES else str(record.msg)
        return cls(text, _fields(record).get("account"))


@dataclass
class _WarningHistory:
    shown_at: float = 0
    hidden_since: int = 0
    """How many repeats have been left out since `shown_at`."""


class RepeatLimitingHandler(logging.Handler):
    """Writes a warning once a minute for each account, and then says how often it came in between."""

    def __init__(self, target: logging.Handler) -> None:
        super().__init__()
        self._target = target
        self._history: LRUCache[_WarningKey, _WarningHistory] = LRUCache(20_000)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self._target.handle(record)
            return
        key = _WarningKey.of(record)
        history = self._history.setdefault(key, _WarningHistory())
        elapsed = record.created - history.shown_at  # negative if the clock was set back
        if 0 <= elapsed < REPEAT_AFTER:
            history.hidden_since += 1
            return
        self._history[key] = _WarningHistory(shown_at=record.created)
        if history.hidden_since:
            fields = {**_fields(record), "repeats": history.hidden_since}
            record = logging.makeLogRecord({**vars(record), "fields": fields})
        self._target.handle(record)


class LogFormatter(logging.Formatter):
    """Formats a record as one line of text or of JSON. In text, a traceback follows on lines of its own."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        part = _package(record)
        message = record.getMessage()
        if self._as_json:
            entry = {"time": time, "level": level, "part": part, "message": message, **_fields(record)}
            if record.exc_info:
                entry["traceback"] = self.formatException(record.exc_info)
            return json.dumps(entry)
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        text = printable(f"{time} {level:7} {part}: {message}{fields}", 2000)
        if record.exc_info:
            text += "\n" + self.formatException(record.exc_info)
        return text


def configure(*, as_json: bool, level: int = logging.INFO) -> None:
    """Log our own packages from `level` up. Libraries log nothing below a warning."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LogFormatter(as_json=as_json))
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[RepeatLimitingHandler(handler)], force=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)


@contextlib.contextmanager
def redirected(handler: logging.Handler) -> Iterator[None]:
    """Inside the block, the process logs to `handler` alone."""
    root = logging.getLogger()
    earlier = list(root.handlers)
    limiting = RepeatLimitingHandler(handler)
    root.addHandler(limiting)
    for each in earlier:
        root.removeHandler(each)
    try:
        yield
    finally:
        for each in earlier:
            root.addHandler(each)
        root.removeHandler(limiting)
