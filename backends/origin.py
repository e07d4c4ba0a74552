"""Which backend a snapshot was built from.

An account id is unique only within its backend: every paper home has a `paper-001`. So a snapshot carries an origin,
which is a digest of the backend's address and, after a dot, one of its id if it gave one.
"""

import hashlib
import socket
from functools import lru_cache
from urllib.parse import urlsplit

from backends.protocol import ServerInfo

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@lru_cache(maxsize=1024)
def origin_of(server: ServerInfo) -> str:
    parts = urlsplit(server.url)
    # The same loopback address on two machines is two backends.
    host = f"loopback of {socket.gethostname()}" if parts.hostname in _THIS_MACHINE else parts.hostname
    address = _digest(f"{parts.scheme} {host} {parts.port} {parts.path.rstrip('/')}")
    if server.backend_id is None:
        return address
    return f"{address}.{_digest(server.backend_id)}"


def same_backend(one: str, other: str) -> bool | None:
    """Whether two origins are one backend. None if they cannot tell: one backend can have several addresses."""
    one_address, _, one_id = one.partition(".")
    other_address, _, other_id = other.partition(".")
    if one_id and other_id:
        return one_id == other_id
    if one_address == other_address:
        return True
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
