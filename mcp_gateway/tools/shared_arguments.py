"""Arguments that several tools have."""

from mcp_gateway.tools.tool import Arguments
from schemas.rules import arguments

MAX_SYMBOLS = 1000
# A list is accepted too. The schema does not say so, because some models' APIs refuse an argument of several types.
SYMBOLS_SCHEMA = {"type": "string", "description": "Tickers, separated by commas"}
DATE_SCHEMA = {"type": "string", "description": "YYYY-MM-DD"}
OFFSET_SCHEMA = {"type": "integer", "minimum": 0}
TIME_SCHEMA = {"type": "string", "description": "ISO 8601, a date, or a span back like 2h, 1d"}


def offset_of(given: Arguments) -> int:
    if arguments.unset(given.get("offset")):
        return 0
    return arguments.whole("offset", given["offset"], 0, arguments.MAX_QUANTITY)
