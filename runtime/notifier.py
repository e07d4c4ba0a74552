"""Sending a text to the Apprise URLs of FOLIOCAST_NOTIFY.

A URL holds a password or a token. Everything outside this module knows one only by its place and its digest.
Apprise takes half a second to import, so it is imported only where there is a URL to check or to use.
"""

import asyncio
import hashlib
import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runtime.threads import in_daemon_thread
from runtime.variables import Variables
from schemas.errors import Misconfigured

if TYPE_CHECKING:
    from apprise import NotifyBase

NAME = "FOLIOCAST_NOTIFY"
MAX_URLS = 20
SEND_SECONDS = 30
"""Apprise's own time-outs are shorter, but a server that answers a byte at a time never meets them."""
_LIBRARIES_THAT_LOG_URLS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")


class NotSent(Exception):
    """A message may not have arrived. The exception's text says why, and holds no secret."""


@dataclass(frozen=True)
class NotifyUrl:
    """One URL of FOLIOCAST_NOTIFY."""

    place: int
    """From 1."""
    secret: str = field(repr=False)

    def __str__(self) -> str:
        return f"URL {self.place} of {NAME}"

    @property
    def digest(self) -> str:
        """Long enough to tell a few URLs apart, and far too short to find one from."""
        return hashlib.sha256(self.secret.encode(errors="surrogateescape")).hexdigest()[:8]

    def check(self) -> None:
        """Raises `Misconfigured` unless Apprise can use the URL. It sends nothing, and it blocks."""
        if self._service() is None:
            raise Misconfigured(
                f"{self} is not one that Apprise can use: its service is unknown, lacks a part or needs another "
                "package. Separate URLs by spaces, and write each like ntfys://HOST/TOPIC. "
                "`apprise --dry-run -vv URL` says what is wrong with one."
            )

    async def send(self, title: str, text: str, *, timeout: float = SEND_SECONDS) -> None:
        """Raises `NotSent`. Each message has a thread of its own, which holds up no other and no exit."""
        result = in_daemon_thread(lambda: self._send(title, text), "notify")
        try:
            async with asyncio.timeout(timeout):
                is_sent = await asyncio.wrap_future(result)
        except TimeoutError:
            raise NotSent(f"{self} did not answer within {timeout:g} s.") from None
        if not is_sent:
            raise NotSent(f"{self} could not be reached, or refused the message.")

    def _send(self, title: str, text: str) -> bool:
        try:
            from apprise import Apprise, NotifyFormat

            service = self._service()
            return service is not None and bool(Apprise(service).notify(text, title, body_format=NotifyFormat.TEXT))
        except Exception:  # its text may quote the URL
            return False

    def _service(self) -> "NotifyBase | None":
        for name in _LIBRARIES_THAT_LOG_URLS:
            logger = logging.getLogger(name)
            logger.handlers = [logging.NullHandler()]
            logger.propagate = False
        from apprise import Apprise, AppriseAsset

        # Without `async_mode` Apprise starts no threads of its own, for which the process's exit would wait.
        asset = AppriseAsset(app_id="foliocast", async_mode=False, service_timeout=0, interpret_emojis=False)
        try:
            return Apprise.instantiate(self.secret, asset=asset)
        except Exception:  # its text may quote the URL
            return None


def read_urls(variables: Variables) -> tuple[NotifyUrl, ...]:
    """Without repeats. Only a worker, which uses them, asks Apprise whether they are good."""
    places: dict[str, int] = {}
    for place, secret in enumerate((variables.text(NAME) or "").split(), start=1):
        places.setdefault(secret, place)
    if len(places) > MAX_URLS:
        raise Misconfigured(f"{NAME} takes at most {MAX_URLS} URLs, not {len(places)}.")
    return tuple(NotifyUrl(place, secret) for secret, place in places.items())
