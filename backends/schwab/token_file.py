"""The token file, in schwab-py's format, which other programs may share."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from runtime.files import write_atomically

LOGIN_DAYS = 7
"""Schwab ends a login after this long, however often its access token is refreshed."""


class _Token(msgspec.Struct):
    access_token: str
    refresh_token: str
    expires_at: float = 0


class _Document(msgspec.Struct):
    creation_timestamp: float
    token: _Token


class TokenFile(NamedTuple):
    """The contents of a token file. Its repr shows no secret."""

    access_token: str
    refresh_token: str
    expires_at: float
    """When the access token runs out."""
    login_ends_at: float
    document: dict[str, Any]
    """The whole file, so that a refresh keeps the fields that we do not know."""

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "TokenFile":
        """Raises `ValueError`."""
        parsed = msgspec.convert(document, _Document, strict=False)
        token = parsed.token
        if not (token.access_token.isascii() and token.access_token.isprintable()):
            raise ValueError("the access token cannot go in a header")
        return cls(
            access_token=token.access_token,
            refresh_token=token.refresh_token,
            expires_at=token.expires_at,
            login_ends_at=parsed.creation_timestamp + LOGIN_DAYS * 86_400,
            document=document,
        )

    @classmethod
    def read(cls, path: Path) -> "TokenFile":
        """Raises `OSError` or `ValueError`."""
        return cls.from_document(json.loads(path.read_text(encoding="utf-8-sig")))

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.document).encode())

    def __repr__(self) -> str:
        return "TokenFile(…)"
