"""The gateway's settings, and the time that one call has."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_REQUEST_BYTES = 2**20


@dataclass(frozen=True, kw_only=True)
class Policy:
    ttl: float = 10
    timeout: float = 10
    stale_if_error: float = 0
    max_positions: int = 200
    read_only: bool = False
    quote_ttl: float = 5
    chain_ttl: float = 10
    pulse_ttl: float = 15


class Call(NamedTuple):
    """When a call began, and when its answer must be on its way."""

    began: float
    deadline: float

    @classmethod
    def starting(cls, now: float, timeout: float) -> "Call":
        return cls(now, now + timeout - min(0.25, timeout / 10))
