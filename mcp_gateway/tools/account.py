"""The tools that read the account."""

from typing import TYPE_CHECKING, NamedTuple

from mcp_gateway import answers
from mcp_gateway.tools.shared_arguments import MAX_SYMBOLS, OFFSET_SCHEMA, SYMBOLS_SCHEMA, TIME_SCHEMA, offset_of
from mcp_gateway.tools.tool import Arguments, Tool, no_arguments
from portfolio import pending, positions
from portfolio.deadline import Deadline
from portfolio.results import AnyRead
from schemas.rules import arguments
from schemas.rules.history.times import When, optional_when

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup


async def _portfolio_status(service: "AccountOrGroup", request: None, deadline: Deadline) -> str:
    return await answers.read_status(service, deadline)


PORTFOLIO_STATUS = Tool(
    name="portfolio_status",
    title="Portfolio status",
    description=(
        "The whole account in one fast call: cash, stock and option positions, pending trades, the last 20 "
        "trades, and totals. Call it to open a conversation and before each plan_trade. It is cheap, and it "
        "shows your own trades at once. `account.balance` is cash only: what the account is worth is "
        "`summary.equity`, and profit is `summary.total_pl` (today's: `summary.day_pl`). Never take balance "
        "minus starting_balance for profit: that counts every purchase as a loss. null means unknown, not 0. "
        "A position has its own `day_pl`. A pending trade is a plan until its `stage` is `working`; read its "
        "`order_type` before its `price`, since a stop is not a limit. Legs of one order share an `order_id`. "
        "Tell the user of any `summary.warnings`. `freshness.age_ms` is the data's age, and `source: stale` "
        "means that the backend is failing. If `freshness.verified` is false, a trade may have landed while "
        "the figures were read: call again before you act on them."
    ),
    group_note=(
        "Without `account` it answers for all the accounts together: `account` and `summary` are the sums, `accounts` "
        "has each one's totals or its `error`, and each row names its `account`. `combined_positions` sums the rows "
        "that several accounts hold, so do not count both. If an account is missing, every sum is null."
    ),
    parse=no_arguments,
    run=_portfolio_status,
    run_for_group=_portfolio_status,
)


class _PageRequest(NamedTuple):
    symbols: list[str]
    offset: int
    pending: bool
    at: When | None


def _parse_page_request(given: Arguments) -> _PageRequest:
    symbols = arguments.optional_symbols("symbols", given.get("symbols"), MAX_SYMBOLS)
    wants_pending = arguments.flag("pending", given.get("pending"))
    return _PageRequest(symbols, offset_of(given), wants_pending, optional_when("at", given.get("at")))


async def _list_positions(service: "AccountOrGroup", request: _PageRequest, deadline: Deadline) -> str:
    read: AnyRead
    if request.at is None:
        read = await service.read(deadline)
    else:
        read = await service.history().read_at(request.at, deadline)
    size = service.options.max_positions
    if request.pending:
        trades = pending.page(read.snapshot.pending_trades, request.symbols, request.offset, size)
        return answers.pending_text(read, trades)
    return answers.positions_text(read, positions.page(read.snapshot, request.symbols, request.offset, size))


LIST_POSITIONS = Tool(
    name="list_positions",
    title="List positions",
    description=(
        "Positions alone, a page at a time, each with `weight_pct`, its share of equity. Use it when "
        "portfolio_status reports `omitted_positions` or `omitted_pending`, or to look up some symbols. A symbol "
        "also finds the options on it, in any spelling (BRK.B, BRK/B); one with no position is in `not_held`. "
        "Pass `next_offset` as `offset` until it is null."
    ),
    properties={
        "symbols": SYMBOLS_SCHEMA,
        "offset": OFFSET_SCHEMA,
        "pending": {"type": "boolean", "description": "List pending trades in place of positions"},
        "at": {**TIME_SCHEMA, "description": f"A past time: {TIME_SCHEMA['description']}"},
    },
    database_arguments=("at",),
    parse=_parse_page_request,
    run=_list_positions,
    run_for_group=_list_positions,
)
