"""Reading a recording's file, a line at a time, with warnings of likely slips."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from cachetools import LRUCache

from foliocast.recordings import lines
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import MAX_LINE_LENGTH, Line
from foliocast.recordings.slips import keys
from foliocast.recordings.slips.repeats import RepeatChecker
from schemas.errors import CommandFailed, printable

log = logging.getLogger(__name__)

MAX_SAME_WARNINGS = 10


def read(path: Path) -> Iterator[tuple[int, Line]]:
    """Each line that is not blank, with its number. Likely slips are logged as warnings. Raises `CommandFailed`."""
    with contextlib.closing(RepeatChecker()) as repeats:
        yield from _checked_lines(path, repeats)


def _checked_lines(path: Path, repeats: RepeatChecker) -> Iterator[tuple[int, Line]]:
    warnings = _WarningLog(path)
    for number, text in _numbered_texts(path):
        if len(text) <= MAX_LINE_LENGTH and not text.strip():
            continue
        try:
            fields = lines.decoded(text)
            # A mistyped key may be why the line is invalid, so it is reported first.
            warnings.add(number, keys.repeated_key_warnings(text))
            warnings.add(number, keys.slips(fields))
            line = lines.line_of(fields, default_id=f"line-{number}")
        except InvalidLine as error:
            raise CommandFailed(with_location(path, number, str(error))) from None
        warnings.add(number, repeats.warnings(number, line))
        yield number, line


class _WarningLog:
    """Logs each warning with its line, but the same one for only a few lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._counts: LRUCache[str, int] = LRUCache(1000)

    def add(self, number: int, warnings: Iterable[str | keys.Slip]) -> None:
        for warning in map(str, warnings):
            count = self._counts[warning] = self._counts.get(warning, 0) + 1
            if count < MAX_SAME_WARNINGS:
                log.warning("%s", with_location(self._path, number, warning))
            elif count == MAX_SAME_WARNINGS:
                log.warning("%s", with_location(self._path, number, f"{warning} Later lines like it are not named."))


def with_location(path: Path, number: int, message: str) -> str:
    """The message, after the file and the line that it is about."""
    return printable(f"{path}, line {number}: {message}", 1000)


def _numbered_texts(path: Path) -> Iterator[tuple[int, str]]:
    """A line is cut just past the limit, so that one which is too long is never held in memory whole."""
    try:
        # Bytes that are not UTF-8 are let through, so that `decoded` can refuse them with their line's number.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            texts = iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
            yield from enumerate(texts, start=1)
    except OSError as error:
        raise CommandFailed(f"Cannot read {path}: {error.strerror}.") from None
