"""Reads a positions export from disk. Only this module of the reader touches a file or raises `Failure`."""

import os
import stat
from pathlib import Path

from backends.holdings_file.export import Export
from backends.holdings_file.parsing.accounts import select
from backends.holdings_file.parsing.problems import BadExport
from backends.holdings_file.parsing.rows import split_rows
from backends.holdings_file.parsing.statements import is_statement, read_statements
from backends.holdings_file.parsing.tables import read_tables
from schemas.errors import Failure, printable
from schemas.times import UtcTime

MAX_BYTES = 20_000_000

_SAVE_AS_CSV = 'Export it as CSV, or save it from a spreadsheet as "CSV UTF-8".'


def read_export(path: Path, part: str | None = None) -> Export:
    """The account that `part` names, or all of the file's accounts as one. It blocks.

    The `Failure` is `backend_unavailable` if the file cannot be opened, and `bad_backend_reply` for its contents.
    """
    data, modified_at = _load(path)
    try:
        sheet = split_rows(_decode(data))
        contents = read_statements(sheet) if is_statement(sheet) else read_tables(sheet)
        return select(contents, part, modified_at)
    except BadExport as problem:
        raise Failure("bad_backend_reply", f"{printable(str(path))}: {problem}") from None


def _load(path: Path) -> tuple[bytes, UtcTime]:
    try:
        with open(path, "rb", opener=_open_without_waiting) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                return file.read(MAX_BYTES + 1), UtcTime.at(status.st_mtime)
        cause = "it is not an ordinary file"
    except OSError as error:
        cause = (error.strerror or "unknown error").lower()
    raise Failure(
        "backend_unavailable",
        f"{printable(str(path))} cannot be opened: {cause}. Save the positions export there, or correct the path.",
    )


def _open_without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for a writer."""
    return os.open(path, flags | os.O_NONBLOCK)


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise BadExport(f"It is larger than the limit of {MAX_BYTES // 1_000_000} MB. Export only the positions.")
    if b"\0" in data:
        raise BadExport(f"It is not UTF-8 text, and may be a workbook, a PDF or UTF-16. {_SAVE_AS_CSV}")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadExport(f"Line {line} is not UTF-8 text. {_SAVE_AS_CSV}") from None
