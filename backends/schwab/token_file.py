"""The token file, in schwab-py's format, which other programs may share."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from runtime.files import write_atomically

LOGIN_DAYS = 7


class _Token(msgspec.Struct):
    access_token: str
    refresh_token: str
    expires_at: float = 0


class _Shape(msgspec.Struct):
    creation_timestamp: float
    token: _Token


class TokenFile(NamedTuple):
    access_token: str
    refresh_token: str
    expires_at: float
    login_ends_at: float
    document: dict[str, Any]
    """All of it, so that a refresh keeps the fields that we do not know."""

    @classmethod
    def of(cls, document: dict[str, Any]) -> "TokenFile":
        """Raises `ValueError`."""
        shape = msgspec.convert(document, _Shape, strict=False)
        if not (shape.token.access_token.isascii() and shape.token.access_token.isprintable()):
            raise ValueError("the access token cannot go in a header")
        ends = shape.creation_timestamp + LOGIN_DAYS * 86_400
        return cls(shape.token.access_token, shape.token.refresh_token, shape.token.expires_at, ends, document)

    @classmethod
    def read(cls, path: Path) -> "TokenFile":
        """Raises `OSError` or `ValueError`."""
        return cls.of(json.loads(path.read_text(encoding="utf-8-sig")))

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.document).encode())

    def __repr__(self) -> str:
        return "TokenFile(…)"
