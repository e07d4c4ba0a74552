"""The tools: what a model is told about each, and what each does with its arguments.

A tool checks its arguments first and returns the work, so a bad call reaches neither NATS nor the backend.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from portfolio.deadline import Deadline
from schemas.instruments import OPTION_TYPES, SIDES
from schemas.rules import arguments
from schemas.rules.order_validation import validate_order

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk

MAX_SYMBOLS = 1000

Arguments = Mapping[str, Any]
Work = Callable[["Desk", Deadline], Awaitable[str]]


@dataclass(frozen=True, kw_only=True)
class Tool:
    title: str
    description: str
    accept: Callable[[Arguments], Work]
    properties: dict[str, dict[str, Any]] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    read_only: bool = True
    destructive: bool = False
    idempotent: bool = True

    def listing(self, name: str) -> dict[str, Any]:
        required = {"required": list(self.required)} if self.required else {}
        return {
            "name": name,
            "title": self.title,
            "description": self.description,
            "inputSchema": {"type": "object", "properties": self.properties, **required},
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.idempotent,
            },
        }


async def _status(desk: "Desk", call: Deadline) -> str:
    return (await desk.read(call)).status()


def _plan_trade(given: Arguments) -> Work:
    order = validate_order(given)

    async def work(desk: "Desk", call: Deadline) -> str:
        return await (await desk.trader(call)).plan(order, call)

    return work


def _execute_trade(given: Arguments) -> Work:
    arguments.only(given, ("trade_id", "action"))
    trade_id = arguments.trade_id("trade_id", given.get("trade_id"))
    action = arguments.choice("action", given.get("action"), ("confirm", "cancel"))

    async def work(desk: "Desk", call: Deadline) -> str:
        return await (await desk.trader(call)).execute(trade_id, confirm=action == "confirm", call=call)

    return work


def _list_positions(given: Arguments) -> Work:
    arguments.only(given, ("symbols", "offset"))
    named, start = given.get("symbols"), given.get("offset")
    symbols = [] if arguments.absent(named) or named in ([], "[]") else arguments.symbols("symbols", named, MAX_SYMBOLS)
    offset = 0 if arguments.absent(start) else arguments.whole("offset", start, 0, arguments.MAX_QUANTITY)

    async def work(desk: "Desk", call: Deadline) -> str:
        return (await desk.read(call)).page(set(symbols), offset, desk.policy.max_positions)

    return work


def _get_quote(given: Arguments) -> Work:
    arguments.only(given, ["symbols"])
    symbols = arguments.symbols("symbols", given.get("symbols"), arguments.MAX_QUOTES)
    return lambda desk, call: desk.markets.quotes(desk.backend, symbols, call)


def _option_chain(given: Arguments) -> Work:
    request = arguments.chain(given)
    return lambda desk, call: desk.markets.chain(desk.backend, request, call)


def listing(*, read_only: bool) -> list[dict[str, Any]]:
    return [tool.listing(name) for name, tool in TOOLS.items() if tool.read_only or not read_only]


_SYMBOLS = {
    "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
    "description": "Tickers, as a list or separated by commas",
}
_DATE = {"type": "string", "description": "YYYY-MM-DD"}

TOOLS = {
    "portfolio_status": Tool(
        title="Portfolio status",
        description=(
            "The whole account in one fast call: cash, stock and option positions, pending trades, the last 20 "
            "trades, and totals. Call it to open a conversation and before each plan_trade. It is cheap, and it "
            "shows your own trades at once. `account.balance` is cash only: what the account is worth is "
            "`summary.equity`, and profit is `summary.total_pl` (today's: `summary.day_pl`). Never take balance "
            "minus starting_balance for profit: that counts every purchase as a loss. null means unknown, not 0. "
            "Tell the user of any `summary.warnings`. `freshness.age_ms` is the data's age, and `source: stale` "
            "means that the backend is failing. If `freshness.verified` is false, a trade may have landed while "
            "the figures were read: call again before you act on them."
        ),
        accept=lambda given: _status,
    ),
    "list_positions": Tool(
        title="List positions",
        description=(
            "Positions alone, a page at a time. Use it when portfolio_status reports `omitted_positions`, or to look "
            "up some symbols; a symbol also finds the options on it. Pass `next_offset` as `offset` until it is null."
        ),
        properties={"symbols": _SYMBOLS, "offset": {"type": "integer", "minimum": 0}},
        accept=_list_positions,
    ),
    "plan_trade": Tool(
        title="Plan a trade",
        description=(
            "Step 1 of 2. Locks a price for 60 s and reserves the buying power or the holding. Nothing is bought or "
            "sold until execute_trade confirms the returned trade_id. Buys fill at the ask and sells at the bid; "
            "there are no limit orders. For an option, give the underlying as `symbol` and all of option_type, "
            "strike and expiration. One contract is 100 shares, and `price` is per share. Each call makes a new plan."
        ),
        properties={
            "symbol": {"type": "string", "description": "Ticker, such as SPY"},
            "side": {"type": "string", "enum": list(SIDES)},
            "quantity": {"type": "integer", "minimum": 1, "description": "Whole shares or contracts"},
            "option_type": {"type": "string", "enum": list(OPTION_TYPES)},
            "strike": {"type": "number"},
            "expiration": _DATE,
        },
        required=("symbol", "side", "quantity"),
        accept=_plan_trade,
        read_only=False,
        idempotent=False,
    ),
    "execute_trade": Tool(
        title="Confirm or cancel a planned trade",
        description=(
            "Step 2 of 2. `confirm` makes the planned trade at its locked price, which moves money and cannot be "
            "undone. `cancel` drops the plan. A trade_id executes at most once, so after an `outcome_unknown` error "
            "repeat this same call; do not plan the trade again."
        ),
        properties={
            "trade_id": {"type": "string", "description": "From plan_trade"},
            "action": {"type": "string", "enum": ["confirm", "cancel"]},
        },
        required=("trade_id", "action"),
        accept=_execute_trade,
        read_only=False,
        destructive=True,
    ),
    "get_quote": Tool(
        title="Get quotes",
        description=(
            "Last, bid, ask, volume and change since the previous close, for up to 10 stocks or funds. One symbol "
            "gives its quote; several give `quotes` by symbol, with null for one that has none. `as_of` is the "
            "quote's time, and `source: simulated` means that it is not a real price. For options use option_chain."
        ),
        properties={"symbols": _SYMBOLS},
        required=("symbols",),
        accept=_get_quote,
    ),
    "option_chain": Tool(
        title="Option chain",
        description=(
            "Calls and puts of one expiration, around the money, with bid, ask, greeks and `iv` (a ratio), all per "
            "share. Without `expiration` it gives the nearest, and lists the others in `available_expirations`. "
            "Ask for few strikes to keep the answer short."
        ),
        properties={
            "symbol": {"type": "string", "description": "The underlying's ticker"},
            "expiration": _DATE,
            "strike_count": {"type": "integer", "minimum": 5, "maximum": 100, "default": 50},
        },
        required=("symbol",),
        accept=_option_chain,
    ),
    "market_pulse": Tool(
        title="Market pulse",
        description=(
            "The market at a glance: headline, regime, a health score from 0 to 100, and alerts. With "
            "portfolio_status it opens a trading conversation. On paper and broker accounts it is a fixed rule over "
            "three index funds, as its `summary` says, and not advice."
        ),
        accept=lambda given: lambda desk, call: desk.markets.pulse(desk.backend, call),
    ),
}
