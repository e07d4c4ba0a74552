"""Reading one environment variable. A bad value is refused by name, and an empty one counts as unset."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from schemas.errors import Misconfigured, printable

MAX_SECONDS = 366 * 86_400
LOWEST_RATE_LIMIT = 10
"""Below this, half the limit has no room for one rebuild."""


class Variables:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def overlaid(self, values: Mapping[str, str]) -> "Variables":
        return Variables({**self._environ, **values})

    def text(self, name: str) -> str | None:
        return self._environ.get(name, "").strip() or None

    def refuse(self, name: str, expected: str) -> Misconfigured:
        return Misconfigured(f"{name} must be {expected}, not {printable(self.text(name) or '', 60)!r}.")

    def seconds(self, name: str, default: float, *, positive: bool = False, endless: bool = False) -> float:
        try:
            value = float(self.text(name) or default)
        except ValueError:
            value = math.nan
        if (0 < value <= MAX_SECONDS) or (value == 0 and not positive) or (value == math.inf and endless):
            return value
        least = "above 0" if positive else "from 0"
        raise self.refuse(name, f"a number of seconds {least} up to a year" + (", or inf" if endless else ""))

    def whole(self, name: str, default: int, low: int, high: int) -> int:
        text = self.text(name) or str(default)
        if not re.fullmatch("[0-9]{1,12}", text) or not low <= int(text) <= high:
            raise self.refuse(name, f"a whole number from {low} to {high:,}")
        return int(text)

    def choice(self, name: str, *words: str) -> str:
        """The first word is the default."""
        if (word := (self.text(name) or words[0]).lower()) not in words:
            raise self.refuse(name, " or ".join(words))
        return word

    def flag(self, name: str, default: bool = False) -> bool:
        word = (self.text(name) or str(default)).lower()
        if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
            raise self.refuse(name, "1 or 0")
        return word in ("1", "true", "yes", "on")

    def secret(self, name: str) -> str | None:
        text = self.text(name)
        if text and not re.fullmatch("[!-~]{1,8192}", text):
            raise Misconfigured(f"{name} holds a space or a character that cannot go in a header. Copy it again.")
        return text

    def path(self, name: str) -> Path | None:
        text = self.text(name)
        try:
            return Path(text).expanduser().absolute() if text else None
        except RuntimeError:
            raise self.refuse(name, "a path") from None

    def file(self, name: str) -> Path | None:
        if (path := self.path(name)) and not path.is_file():
            raise self.refuse(name, "the path of a file that exists")
        return path

    def url(self, name: str, schemes: tuple[str, ...] = ("http", "https")) -> str | None:
        text = self.text(name)
        return checked_url(name, text, schemes) if text else None

    def rate_limit(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            return checked_rate_limit(name, float(text))
        except ValueError:
            raise self.refuse(name, "a number of requests a minute") from None


def checked_rate_limit(name: str, limit: float) -> float:
    if limit != 0 and not LOWEST_RATE_LIMIT <= limit < math.inf:
        raise Misconfigured(
            f"{name} must be 0 (no limit) or at least {LOWEST_RATE_LIMIT} requests a minute, not {limit:g}: "
            "one rebuild takes five."
        )
    return limit


def checked_url(name: str, text: str, schemes: tuple[str, ...], *, login: bool = False) -> str:
    """The error does not repeat the URL, which may hold a password."""
    try:
        parts = urlsplit(text)
        plain = re.fullmatch("[!-~]+", text) and not (parts.query or parts.fragment) and parts.port != 0
        host = re.fullmatch(r"[\w.-]+|[0-9a-f:.]+", parts.hostname or "")
        if plain and host and parts.scheme in schemes and (login or "@" not in parts.netloc):
            return text.rstrip("/")
    except ValueError:
        pass
    rest = "" if login else ", with no user name or query"
    raise Misconfigured(f"{name} must be a URL like {schemes[0]}://127.0.0.1:{4222 if login else 8700}{rest}.")
