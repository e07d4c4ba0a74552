"""Reading one environment variable. A bad value is refused by name, and an empty one counts as unset."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from schemas.errors import Misconfigured, printable

MAX_SECONDS = 366 * 86_400
LOWEST_RATE_LIMIT = 10
"""A rebuild takes five requests, and they must fit into half of the limit."""
TRUE_WORDS = ("1", "true", "yes", "on")
FALSE_WORDS = ("0", "false", "no", "off")


class Variables:
    """An environment, with a method that reads each kind of value. Each raises `Misconfigured` for a bad value."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.names_read: set[str] = set()
        """Every variable that has been asked for, whether or not it is set."""

    def overlaid(self, values: Mapping[str, str]) -> "Variables":
        """A copy in which `values` take the place of the variables of the same names."""
        return Variables({**self._environ, **values})

    def text(self, name: str) -> str | None:
        self.names_read.add(name)
        return self._environ.get(name, "").strip() or None

    def items(self, name: str) -> list[str]:
        """Separated by commas."""
        return [item.strip() for item in (self.text(name) or "").split(",") if item.strip()]

    def refusal(self, name: str, expected: str) -> Misconfigured:
        """The error to raise for a bad value. It repeats the value, so it is not for a secret."""
        shown = printable(self.text(name) or "", 60)
        return Misconfigured(f"{name} must be {expected}, not {shown!r}.")

    def seconds(self, name: str, default: float, *, positive: bool = False, endless: bool = False) -> float:
        """From 0 up to a year. `positive` refuses 0, and `endless` also accepts `inf`."""
        least = "above 0" if positive else "from 0"
        expected = f"a number of seconds {least} up to a year"
        if endless:
            expected += ", or inf"
        try:
            value = float(self.text(name) or default)
        except ValueError:
            raise self.refusal(name, expected) from None
        if value == 0 and not positive:
            return value
        if value == math.inf and endless:
            return value
        if 0 < value <= MAX_SECONDS:
            return value
        raise self.refusal(name, expected)

    def whole_number(self, name: str, default: int, *, low: int, high: int) -> int:
        text = self.text(name) or str(default)
        if not re.fullmatch("[0-9]{1,12}", text) or not low <= int(text) <= high:
            raise self.refusal(name, f"a whole number from {low} to {high:,}")
        return int(text)

    def choice(self, name: str, *words: str) -> str:
        """One of `words`, typed in any case. The first is the default."""
        word = (self.text(name) or words[0]).lower()
        if word not in words:
            raise self.refusal(name, " or ".join(words))
        return word

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.text(name)
        if text is None:
            return default
        if text.lower() in TRUE_WORDS:
            return True
        if text.lower() in FALSE_WORDS:
            return False
        raise self.refusal(name, "1 or 0")

    def secret(self, name: str) -> str | None:
        """A value that can go in an HTTP header. The error does not repeat it."""
        text = self.text(name)
        if text and not fits_in_a_header(text):
            raise Misconfigured(f"{name} holds a space or a character that cannot go in a header. Copy it again.")
        return text

    def path(self, name: str) -> Path | None:
        """An absolute path, with `~` expanded. It need not exist."""
        text = self.text(name)
        if text is None:
            return None
        try:
            return Path(text).expanduser().absolute()
        except RuntimeError:  # `~name` names a user whose home is unknown.
            raise self.refusal(name, "a path") from None

    def file(self, name: str) -> Path | None:
        path = self.path(name)
        if path is not None and not path.is_file():
            raise self.refusal(name, "the path of a file that exists")
        return path

    def url(self, name: str, schemes: tuple[str, ...] = ("http", "https")) -> str | None:
        text = self.text(name)
        if text is None:
            return None
        return checked_url(name, text, schemes)

    def rate_limit(self, name: str) -> float | None:
        """Requests a minute, where 0 means no limit."""
        text = self.text(name)
        if text is None:
            return None
        try:
            limit = float(text)
        except ValueError:
            raise self.refusal(name, "a number of requests a minute") from None
        return checked_rate_limit(name, limit)


def fits_in_a_header(secret: str) -> bool:
    """Whether it is printable ASCII with no space, and not too long."""
    return re.fullmatch("[!-~]{1,8192}", secret) is not None


def checked_rate_limit(name: str, limit: float) -> float:
    if limit != 0 and not LOWEST_RATE_LIMIT <= limit < math.inf:
        raise Misconfigured(
            f"{name} must be 0 (no limit) or at least {LOWEST_RATE_LIMIT} requests a minute, not {limit:g}: "
            "one rebuild takes five."
        )
    return limit


def checked_url(name: str, text: str, schemes: tuple[str, ...], *, credentials: bool = False) -> str:
    """The URL without a final slash. With `credentials` it may hold a user name and a password, as NATS's may.

    The error does not repeat the URL, because of that password.
    """
    if _is_url(text, schemes, credentials=credentials):
        return text.rstrip("/")
    if credentials:
        raise Misconfigured(f"{name} must be a URL like {schemes[0]}://127.0.0.1:4222.")
    raise Misconfigured(f"{name} must be a URL like {schemes[0]}://127.0.0.1:8700, with no user name or query.")


def is_https_or_loopback(url: str) -> bool:
    """Whether nobody between here and its host can read or change what passes."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1"))


def _is_url(text: str, schemes: tuple[str, ...], *, credentials: bool) -> bool:
    if not re.fullmatch("[!-~]+", text):  # Printable ASCII, with no space.
        return False
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        return False
    if parts.scheme not in schemes or port == 0 or parts.query or parts.fragment:
        return False
    if "@" in parts.netloc and not credentials:
        return False
    name_or_ipv6_address = r"[\w.-]+|[0-9a-f:.]+"
    return re.fullmatch(name_or_ipv6_address, parts.hostname or "") is not None
