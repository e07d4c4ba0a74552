"""Arguments that several of the reading tools have."""

from mcp_gateway.tools.tool import Arguments
from schemas.rules import arguments

MAX_SYMBOLS = 1000
TIME_SCHEMA = {"type": "string", "description": "ISO 8601, a date, or a span back like 2h, 1d"}


def offset_of(given: Arguments) -> int:
    if arguments.unset(given.get("offset")):
        return 0
    return arguments.whole("offset", given["offset"], 0, arguments.MAX_QUANTITY)
