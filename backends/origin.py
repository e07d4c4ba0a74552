"""Which backend a snapshot was built from.

An account id is unique only within its backend: every paper home has a `paper-001`. So a snapshot carries an origin,
which is a digest of the backend's address and, after dots, one of each id that the backend gave.
"""

import hashlib
import socket
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from backends.protocol import ServerInfo
from schemas.account_ref import AccountRef
from schemas.snapshot import Snapshot

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@lru_cache(maxsize=1024)
def origin_of(server: ServerInfo) -> str:
    parts = urlsplit(server.url)
    # The same loopback address on two machines is two backends.
    host = f"loopback of {socket.gethostname()}" if parts.hostname in _THIS_MACHINE else parts.hostname
    address = _digest(f"{parts.scheme} {host} {parts.port} {parts.path.rstrip('/')}")
    ids = [_digest(each) if each else "" for each in (server.backend_id, server.ledger_id, server.books_id)]
    return ".".join([address, *ids, "+".join(map(_digest, server.covers))]).rstrip(".")


class Origin(NamedTuple):
    """The digests in an origin. One is empty if the backend gave no such id. `ServerInfo` says what each means."""

    address: str
    backend: str = ""
    ledger: str = ""
    books: str = ""
    covers: str = ""
    """Several, joined by `+`."""

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, origin: str) -> "Origin":
        return cls(*origin.split(".")[: len(cls._fields)])

    @property
    def lasting(self) -> str:
        """The digest that is least likely to change, under which the database keeps the backend's accounts."""
        return self.ledger or self.backend or self.address


def same_backend(one: str, other: str) -> bool | None:
    """Whether two origins are one backend. None if they cannot tell: one backend can have several addresses."""
    first = Origin.parse(one)
    second = Origin.parse(other)
    if first.backend and second.backend:
        return first.backend == second.backend
    if first.address == second.address:
        return True
    return None


def covered_accounts(snapshot: Snapshot) -> list[str]:
    """The digests of `ServerInfo.covers`."""
    covers = Origin.parse(snapshot.freshness.origin or "").covers
    return covers.split("+") if covers else []


def account_ref(snapshot: Snapshot) -> AccountRef | None:
    """None for a snapshot that a worker of the first release built, which does not say where it is from."""
    if snapshot.freshness.origin is None:
        return None
    return AccountRef(Origin.parse(snapshot.freshness.origin).lasting, snapshot.account.account_id)


def stored_backend(server: ServerInfo) -> str:
    """What `account_ref` gives as the backend of this server's snapshots, once the server has said what it is."""
    return Origin.parse(origin_of(server)).lasting


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
