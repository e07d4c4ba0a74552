"""The tools that give market data."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from mcp_gateway import answers
from mcp_gateway.tools.shared_arguments import DATE_SCHEMA, SYMBOLS_SCHEMA
from mcp_gateway.tools.tool import Arguments, Parsed, Tool, no_arguments
from portfolio.deadline import Deadline
from portfolio.groups.market_data import from_best_source
from schemas.market import ChainRequest
from schemas.rules import arguments

if TYPE_CHECKING:
    from portfolio.groups.service import GroupService
    from portfolio.service import AccountService


def _through_a_member(
    run: Callable[["AccountService", Parsed, Deadline], Awaitable[str]],
) -> Callable[["GroupService", Parsed, Deadline], Awaitable[str]]:
    """For a group, the answer is one member's, and names it."""

    async def run_for_group(group: "GroupService", request: Parsed, deadline: Deadline) -> str:
        name, answer = await from_best_source(group, lambda member, left: run(member, request, left), deadline)
        return answers.with_field(answer, "account", name)

    return run_for_group


def _parse_symbols(given: Arguments) -> list[str]:
    return arguments.symbols("symbols", given.get("symbols"), arguments.MAX_QUOTES)


async def _get_quote(service: "AccountService", symbols: list[str], deadline: Deadline) -> str:
    return answers.text(await service.quotes(symbols, deadline))


GET_QUOTE = Tool(
    name="get_quote",
    title="Get quotes",
    description=(
        "Last, bid, ask, volume and change since the previous close, for up to 10 stocks or funds. One symbol "
        "gives its quote; several give `quotes` by symbol, with null for one that has none. `as_of` is the "
        "quote's time. `delayed: true` means that it is not real-time, and `source: simulated` that it is made up, "
        "and that any symbol has one. For options use option_chain."
    ),
    properties={"symbols": SYMBOLS_SCHEMA},
    required=("symbols",),
    parse=_parse_symbols,
    run=_get_quote,
    run_for_group=_through_a_member(_get_quote),
)


async def _option_chain(service: "AccountService", request: ChainRequest, deadline: Deadline) -> str:
    return answers.text(await service.chain(request, deadline))


OPTION_CHAIN = Tool(
    name="option_chain",
    title="Option chain",
    description=(
        "Calls and puts of one expiration, around the money, with bid, ask, greeks and `iv` (a ratio), all per "
        "share. Without `expiration` it gives the nearest, and lists the others in `available_expirations`. "
        "Ask for few strikes to keep the answer short. `delayed: true` means that the prices are not real-time."
    ),
    properties={
        "symbol": {"type": "string", "description": "The underlying's ticker"},
        "expiration": DATE_SCHEMA,
        "strike_count": {"type": "integer", "minimum": 5, "maximum": 100, "default": 50},
    },
    required=("symbol",),
    parse=arguments.chain,
    run=_option_chain,
    run_for_group=_through_a_member(_option_chain),
)


async def _market_pulse(service: "AccountService", request: None, deadline: Deadline) -> str:
    return answers.text(await service.pulse(deadline))


MARKET_PULSE = Tool(
    name="market_pulse",
    title="Market pulse",
    description=(
        "The market at a glance: headline, regime, a health score from 0 to 100, and alerts. With "
        "portfolio_status it opens a trading conversation. On paper and broker accounts it is a fixed rule over "
        "three index funds, as its `summary` says, and not advice."
    ),
    parse=no_arguments,
    run=_market_pulse,
    run_for_group=_through_a_member(_market_pulse),
)
