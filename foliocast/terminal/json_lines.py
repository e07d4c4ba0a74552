"""JSON for standard output, which may be a terminal."""

import json
import re
import sys

_BEYOND_PLAIN_ASCII = re.compile("[\x7f-\U0010ffff]")


def escaped(encoded: bytes) -> bytes:
    """The same JSON, with each character that a terminal might obey, such as U+009B or U+202E, as an escape.

    A JSON encoder escapes only those below U+0020. The others can occur only inside a string, where an escape is valid.
    """
    return _BEYOND_PLAIN_ASCII.sub(_escape_if_unprintable, encoded.decode()).encode()


def print_line(encoded: bytes) -> None:
    """Print one JSON document, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(escaped(encoded) + b"\n")
    sys.stdout.buffer.flush()


def _escape_if_unprintable(match: re.Match[str]) -> str:
    char = match[0]
    return char if char.isprintable() else json.dumps(char).strip('"')
