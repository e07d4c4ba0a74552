"""An HTTP response, whichever transport got it, and the limits on its body."""

from collections.abc import AsyncIterable, Mapping
from typing import NamedTuple

MAX_REPLY_BYTES = 32 * 2**20
"""After decompression."""
UNDECODABLE = "cannot be decompressed"


class Response(NamedTuple):
    """The names in `headers` are of any case."""

    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    problem: str = ""
    """Why the body was not read, if it was not. It completes the sentence "The reply ..."."""


async def read_response(status: int, headers: Mapping[str, str], chunks: AsyncIterable[bytes]) -> Response:
    """`chunks` is the body, as it is decompressed."""
    if status == 429:  # its headers must be heeded even if its body never ends
        return Response(status, headers)
    # httpx decompresses each chunk whole. One layer makes it at most a thousand times larger, and two a million times.
    if "," in headers.get("content-encoding", ""):
        return Response(status, headers, problem="is compressed more than once")
    parts = []
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            return Response(status, headers, problem=f"is over {MAX_REPLY_BYTES // 2**20} MiB")
        parts.append(chunk)
    return Response(status, headers, b"".join(parts))
