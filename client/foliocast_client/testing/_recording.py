"""Reading one account's lines from a recording, by the rules of `foliocast replay`.

The sandbox's input differs from a replay in its defaults, which this makes up for. All else that a line means is left
to the sandbox.
"""

import contextlib
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from foliocast_client import _wire
from foliocast_client.testing._process import SandboxError

SCENARIOS = Path(__file__).parent / "scenarios"


@dataclass(frozen=True)
class RecordedLine:
    """A line, with its keys in lower case and without those that are null or blank."""

    location: str
    fields: dict[str, Any]
    time: datetime

    @property
    def type(self) -> str:
        return str(self.fields.get("type")).strip().lower()

    @property
    def is_of_format_2(self) -> bool:
        data = self.fields.get("data")
        if self.type in ("price.changed", "cash.moved", "trade.working"):
            # `record` of 0.1.0 wrote such an event without its data, and it then only moves the clock.
            is_empty = not isinstance(data, dict) or data.keys() <= {"reason"}
            return not (is_empty and "specversion" in self.fields)
        if self.type not in ("trade.planned", "trade.executed") or not isinstance(data, dict):
            return False
        is_order = self.type == "trade.planned" and not data.keys().isdisjoint({"limit_price", "stop_price", "legs"})
        return is_order or "short" in str(data.get("side")).lower()


@dataclass(frozen=True)
class Recording:
    """One account's lines, in the file's order and without repeats."""

    lines: list[RecordedLine]
    ends_at: datetime
    """Where the account's clock stands at the end of a replay."""


def read(source: str | os.PathLike[str], subject: str | None, id_prefix: str) -> Recording:
    """`source` is a file or a scenario's name. A line's `id` defaults to the prefix and its number."""
    path = _path_of(source)
    lines = list(_lines(path, id_prefix))
    subjects = list(dict.fromkeys(line.fields["subject"] for line in lines))
    if not subjects:
        raise SandboxError(f"{path} has no events.")
    if subject is None and len(subjects) == 1:
        subject = subjects[0]
    if subject not in subjects:
        names = ", ".join(map(repr, subjects))
        raise SandboxError(f"Choose one of the accounts in {path} with `subject`: {names:.500}.")
    own = list(_without_repeats([line for line in lines if line.fields["subject"] == subject]))
    # In a recording of format 1, all accounts share one clock.
    on_its_clock = own if any(line.is_of_format_2 for line in lines) else lines
    return Recording(own, max(line.time for line in on_its_clock))


def parse_time(time: object) -> datetime:
    """Raises `SandboxError`."""
    moment = time
    if isinstance(time, str):
        with contextlib.suppress(ValueError):
            moment = datetime.fromisoformat(time.strip().upper())
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise SandboxError(f"A time needs a UTC offset, like 2026-05-26T10:00:00-04:00, and {time!r:.80} is not one.")
    # With a fixed offset, because Python compares and adds times of one zone by their wall clocks.
    return datetime.fromisoformat(moment.isoformat())


def _path_of(source: str | os.PathLike[str]) -> Path:
    """Text is first tried as a scenario's name."""
    scenarios = {path.stem: path for path in sorted(SCENARIOS.glob("*.jsonl"))}
    if isinstance(source, str) and source in scenarios:
        return scenarios[source]
    if not Path(source).exists():
        raise SandboxError(f"There is no file or scenario {os.fspath(source)!r}. Scenarios: {', '.join(scenarios)}.")
    return Path(source)


def _lines(path: Path, id_prefix: str) -> Iterator[RecordedLine]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, text in enumerate(file, start=1):
                if text.strip():
                    yield _line(text, f"{path}, line {number}", f"{id_prefix}{number}")
    except OSError as error:
        raise SandboxError(f"Cannot read {path}: {error.strerror}.") from None


def _line(text: str, location: str, default_id: str) -> RecordedLine:
    try:
        fields = {"id": default_id, **_normalized(_wire.decode(text.strip().encode(), dict[str, Any]))}
        for name in "id", "subject":
            if type(fields.get(name)) is int:
                fields[name] = str(fields[name])
        for name in "id", "subject", "time":
            if not isinstance(fields.get(name), str):
                raise SandboxError(f"`{name}` is missing, or is not text.")
        time = parse_time(fields["time"])
    except UnicodeError:
        raise SandboxError(f"{location}: The line is not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, SandboxError) as error:
        raise SandboxError(f"{location}: {error}") from None
    data = fields.get("data")
    if isinstance(data, dict):
        fields["data"] = data = _normalized(data)
        for name, rows in data.items():
            if isinstance(rows, list):
                data[name] = [_normalized(row) if isinstance(row, dict) else row for row in rows]
    return RecordedLine(location, fields, time)


def _normalized(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in fields.items() if not _is_absent(value)}


def _is_absent(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _without_repeats(lines: list[RecordedLine]) -> Iterator[RecordedLine]:
    firsts: dict[str, RecordedLine] = {}
    for line in lines:
        first = firsts.setdefault(line.fields["id"], line)
        if first is line:
            yield line
        elif (first.type, first.fields.get("data")) != (line.type, line.fields.get("data")):
            warnings.warn(f"{line.location}: An earlier line has the same `id`, so this is skipped.", stacklevel=1)
