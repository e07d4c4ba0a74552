"""The sample positions exports, and short ways to read one that a test has written."""

from pathlib import Path

import pytest

from backends.holdings_file.reading import read_export
from schemas.errors import Failure

_TESTS = Path(__file__).parent.parent
_FOLDERS = (_TESTS.parent / "examples" / "holdings", _TESTS / "holdings_file" / "samples")
SAMPLES = {path.stem: path for folder in _FOLDERS for path in sorted(folder.glob("*.csv"))}


def sample_text(name):
    return SAMPLES[name].read_text(encoding="utf-8")


def read_text(folder, text, part=None):
    path = folder / "positions.csv"
    path.unlink(missing_ok=True)  # ext4 waits for the disk when a file is overwritten, and tests do this in thousands
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_export(path, part)


def refusal(folder, text, part=None):
    """The message with which the file's contents are refused."""
    with pytest.raises(Failure) as raised:
        read_text(folder, text, part)
    assert raised.value.code == "bad_backend_reply"
    return str(raised.value)


def rows(export):
    return [(str(row.instrument), row.kind, row.quantity, row.price, row.value, row.cost) for row in export.holdings]


def total(export):
    return sum(row.value for row in export.holdings) + (export.cash or 0)
