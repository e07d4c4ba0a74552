"""Log lines on standard error: one line each, as text or JSON, and a lasting failure once a minute."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from cachetools import LRUCache

from schemas.errors import printable

REPEAT_AFTER = 60.0
OUR_PACKAGES = ("backends", "foliocast", "mcp_gateway", "paper_backend", "portfolio", "snapshot_store", "worker")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return getattr(record, "fields", {})


class Repeats(logging.Filter):
    """Lets a warning through once a minute for each account, and then says how often it came in between."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: LRUCache[tuple[str, object], tuple[float, int]] = LRUCache(20_000)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        # A library's warning may quote what a stranger sent, so only its template counts.
        text = record.getMessage() if record.name.partition(".")[0] in OUR_PACKAGES else str(record.msg)
        key = text, _fields(record).get("account")
        shown_at, hidden = self._seen.get(key, (0, 0))
        if 0 <= record.created - shown_at < REPEAT_AFTER:
            self._seen[key] = shown_at, hidden + 1
            return False
        self._seen[key] = record.created, 0
        if hidden:
            record.fields = {**_fields(record), "repeats": hidden}
        return True


class Lines(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        part, level = record.name.partition(".")[0], record.levelname.lower()
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if self._as_json:
            line = {"time": time, "level": level, "part": part, "message": record.getMessage()}
            return json.dumps({**line, **_fields(record), **trace})
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        return "\n".join([printable(f"{time} {level:7} {part}: {record.getMessage()}{fields}", 2000), *trace.values()])


def configure(*, as_json: bool, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Lines(as_json=as_json))
    handler.addFilter(Repeats())
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    for package in OUR_PACKAGES:
        logging.getLogger(package).setLevel(level)
