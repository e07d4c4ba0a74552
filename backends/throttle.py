"""Holding back the requests that a host would refuse for its rate limit."""

import math
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from runtime.clocks import Clocks, Now
from schemas.errors import Failure
from schemas.times import Clock

MINUTE = 60
MAX_RETRY_AFTER = 3600.0
DEFAULT_RETRY_AFTER = 5.0


class Throttle:
    """Decides whether one account may send a request to one host now. It refuses a request, and never delays one."""

    def __init__(self, host_name: str, clock: Clock, *, limit: int | None) -> None:
        """With `limit`, a request is also refused if that many were sent in the last minute."""
        self._host_name = host_name
        self._clocks = Clocks(clock)
        self._limit = limit
        # The last 429, and for how long it asked us to send nothing.
        self._blocked_at = self._clocks.now()
        self._blocked_for = 0.0
        # When the last `limit` requests were sent, oldest first.
        self._sent_at: list[Now] = []

    def admit(self) -> None:
        """Count a request that is about to be sent. Raises `Failure` if it must not be."""
        if self._block_left() > 0:
            raise self.blocked_failure()
        if not self._limit:
            return
        if len(self._sent_at) == self._limit:
            wait = MINUTE - self._clocks.age(self._sent_at[0])
            if wait > 0:
                message = f"The requests that {self._host_name} allows in a minute are spent. Wait, then try again."
                raise Failure("rate_limited", message, wait)
            del self._sent_at[0]
        self._sent_at.append(self._clocks.now())

    def block(self, headers: Mapping[str, str]) -> None:
        """Admit nothing for as long as these headers of a 429 ask."""
        now = self._clocks.now()
        self._blocked_for = max(self._block_left(), retry_after(headers, now.wall))
        self._blocked_at = now

    def blocked_failure(self) -> Failure:
        """What a caller is told after a 429, with the wait that is left."""
        message = f"{self._host_name} is limiting this account's requests. Wait, then try again."
        return Failure("rate_limited", message, self._block_left())

    def _block_left(self) -> float:
        return max(0, self._blocked_for - self._clocks.age(self._blocked_at))


def retry_after(headers: Mapping[str, str], now: float) -> float:
    """Seconds to wait after a 429: from `Retry-After` (seconds or a date), else `X-RateLimit-Reset` (epoch)."""
    text = headers.get("retry-after")
    try:
        if text is None:
            wait = float(headers["x-ratelimit-reset"]) - now
        elif ":" in text:
            wait = parsedate_to_datetime(text).timestamp() - now
        else:
            wait = float(text)
    except (KeyError, ValueError):
        return DEFAULT_RETRY_AFTER
    if not math.isfinite(wait):
        return DEFAULT_RETRY_AFTER
    return min(max(wait, 0), MAX_RETRY_AFTER)
