"""Why a whole file is refused."""

from schemas.errors import printable


class BadExport(Exception):
    """The message says what is wrong and what to do. The caller puts the file's name before it."""


def cut_short(evidence: str, advice: str = "Export it again.") -> BadExport:
    return BadExport(f"It is incomplete: {evidence}. {advice}")


def cut_in_line(line: int, advice: str = "Export it again.") -> BadExport:
    return cut_short(f"it ends in the middle of line {line}", advice)


def quoted(text: str) -> str:
    """A piece of the file, for a message."""
    return f'"{printable(text, 60)}"'
