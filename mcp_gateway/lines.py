"""Standard input as lines, and the error that answers a line which is no MCP message.

The SDK leaves some such lines unanswered, and answers others with `"id": null`, which MCP's schema does not allow.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from mcp import types

from mcp_gateway.server import MAX_REQUEST_BYTES

ReadChunk = Callable[[], Awaitable[bytes]]
"""Returns the next bytes of the input, and none at its end."""


class BadLine(Exception):
    """A line that is answered with an error, and goes no further."""

    def __init__(self, code: int, message: str, fields: object = None) -> None:
        """`fields` is the line's JSON, if it could be read."""
        super().__init__(message)
        self._code = code
        self._request_id = _request_id(fields)

    def reply(self) -> str:
        reply: dict[str, Any] = {"jsonrpc": "2.0", "error": {"code": self._code, "message": str(self)}}
        if self._request_id is not None:
            reply["id"] = self._request_id
        return json.dumps(reply, separators=(",", ":"))


async def read_lines(read_chunk: ReadChunk) -> AsyncIterator[bytes]:
    """The lines that are not blank. One that is too long is cut past the limit, so it is never held in memory whole."""
    line = b""
    while True:
        chunk = await read_chunk()
        *line_ends, rest = (chunk or b"\n").split(b"\n")  # the end of the input also ends a line
        for line_end in line_ends:
            line += line_end
            if len(line) > MAX_REQUEST_BYTES or line.strip():
                yield line
            line = b""
        if not chunk:
            return
        line = (line + rest)[: MAX_REQUEST_BYTES + 1]


def checked(line: bytes) -> str:
    """The line as text, if the SDK will serve it or rightly leave it unanswered. Otherwise raises `BadLine`."""
    if len(line) > MAX_REQUEST_BYTES:
        raise BadLine(types.INVALID_REQUEST, f"The request is over {MAX_REQUEST_BYTES >> 20} MiB.")
    # Bad bytes are replaced at first, so that the error which refuses them can carry the request's id.
    text = line.decode(errors="replace")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise BadLine(types.PARSE_ERROR, "The line cannot be read as JSON. Send one message on each line.") from None
    if text.encode() != line:
        raise BadLine(types.PARSE_ERROR, "The line is not UTF-8.", fields)
    if _is_response(fields):
        return text  # answering a bad one could start an endless exchange of errors
    try:
        message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValueError:
        raise BadLine(types.INVALID_REQUEST, "The line is not a JSON-RPC 2.0 request.", fields) from None
    # A request with an unusable id passes for a notification. Some clients give their real notifications a null id.
    has_unusable_id = isinstance(message, types.JSONRPCNotification) and "id" in fields
    if has_unusable_id and not fields["method"].startswith("notifications/"):
        raise BadLine(types.INVALID_REQUEST, "A request's id must be a string or an integer.")
    return text


def _is_response(fields: object) -> bool:
    return isinstance(fields, dict) and "method" not in fields and ("result" in fields or "error" in fields)


def _request_id(fields: object) -> object:
    if not isinstance(fields, dict) or _is_response(fields):
        return None
    request_id = fields.get("id")
    return request_id if type(request_id) in (str, int) else None  # `isinstance` would also accept a bool
