"""The tools that read the account's past."""

from typing import TYPE_CHECKING, Any

from mcp_gateway import answers
from mcp_gateway.tools.shared_arguments import MAX_SYMBOLS, OFFSET_SCHEMA, SYMBOLS_SCHEMA, TIME_SCHEMA, offset_of
from mcp_gateway.tools.tool import Arguments, Tool
from portfolio.deadline import Deadline
from portfolio.history.requests import PerformanceRequest, TradesRequest
from schemas.errors import Failure
from schemas.rules import arguments
from schemas.rules.history.times import PERIODS, When, optional_when

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup


async def _portfolio_changes(service: "AccountOrGroup", since: When | None, deadline: Deadline) -> str:
    return answers.with_freshness(*await service.history().changes(since, deadline))


PORTFOLIO_CHANGES = Tool(
    name="portfolio_changes",
    title="Portfolio changes",
    description=(
        "What changed since you last looked, in far fewer tokens than portfolio_status: trades, quantities, "
        "orders, fired alerts, equity and cash. Pass an earlier answer's `freshness.built_at` as `since`. Without it, "
        "it counts from the previous close. `equity_change` includes `net_deposits`, and a mover's `value_change` "
        "includes what was bought or sold, so neither is profit. An order that has `ended` may have filled: "
        "see `trades`."
    ),
    properties={"since": TIME_SCHEMA},
    parse=lambda given: optional_when("since", given.get("since")),
    run=_portfolio_changes,
    run_for_group=_portfolio_changes,
    needs_database=True,
)


def _parse_performance_request(given: Arguments) -> PerformanceRequest:
    start = optional_when("start", given.get("start"))
    end = optional_when("end", given.get("end"))
    benchmark = None if arguments.unset(given.get("benchmark")) else arguments.symbol("benchmark", given["benchmark"])
    if arguments.unset(given.get("period")):
        return PerformanceRequest(None, start, end, benchmark)
    period = arguments.choice("period", given["period"], PERIODS)
    if start is not None or end is not None:
        raise Failure("invalid_request", "Give either `period`, which ends now, or `start` and `end`, but not both.")
    return PerformanceRequest(period, benchmark=benchmark)


async def _portfolio_history(service: "AccountOrGroup", request: PerformanceRequest, deadline: Deadline) -> str:
    return answers.with_freshness(*await service.history().performance(request, deadline))


PORTFOLIO_HISTORY = Tool(
    name="portfolio_history",
    title="Portfolio history",
    description=(
        "How the account did over a `period` (default 1m, a month), or from `start` to `end`: profit (`pl`), "
        "time-weighted `return_pct`, realized profit, drawdown and the equity curve. Deposits count in neither `pl` "
        "nor `return_pct`, so never work a return out from the equities. `from` is where the records really begin. "
        "null means unknown: tell the user of any `warnings`."
    ),
    properties={
        "period": {"type": "string", "enum": list(PERIODS)},
        "start": TIME_SCHEMA,
        "end": TIME_SCHEMA,
        "benchmark": {"type": "string", "description": "A ticker to compare with, such as SPY"},
    },
    group_note="Money that moves between the accounts is no profit, nor is an account whose records begin later.",
    parse=_parse_performance_request,
    run=_portfolio_history,
    run_for_group=_portfolio_history,
    needs_database=True,
)


def _parse_trades_request(given: Arguments) -> TradesRequest:
    return TradesRequest(
        symbols=tuple(arguments.optional_symbols("symbols", given.get("symbols"), MAX_SYMBOLS)),
        start=optional_when("start", given.get("start")),
        end=optional_when("end", given.get("end")),
        offset=offset_of(given),
    )


async def _list_trades(service: "AccountOrGroup", request: TradesRequest, deadline: Deadline) -> str:
    return answers.with_freshness(*await service.history().trades(request, deadline))


LIST_TRADES = Tool(
    name="list_trades",
    title="List trades",
    description=(
        "Past trades, newest first, 50 a page. One that reduces a position has `realized_pl`, at average cost, which "
        "is no tax figure. The answer's own `realized_pl` covers all pages. Pass `next_offset` as `offset` until it "
        "is null."
    ),
    properties={
        "symbols": SYMBOLS_SCHEMA,
        "start": TIME_SCHEMA,
        "end": TIME_SCHEMA,
        "offset": OFFSET_SCHEMA,
    },
    parse=_parse_trades_request,
    run=_list_trades,
    run_for_group=_list_trades,
    needs_database=True,
)

TOOLS: list[Tool[Any]] = [PORTFOLIO_CHANGES, PORTFOLIO_HISTORY, LIST_TRADES]
