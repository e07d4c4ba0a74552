"""The trading platform's HTTP API, which `foliocast paper` also serves."""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from backends.api_client import ApiClient, path_segment
from backends.fingerprint import fingerprint
from backends.http import HttpPool
from backends.platform_answers import read_outcome, read_plan
from backends.platform_history import LongHistory
from backends.platform_past import ACTIVITY, NO_SUCH_ROUTE, PAST_PRICES, VALUATIONS, PastClient
from backends.protocol import ServerInfo
from runtime.tasks import together
from runtime.variables import LOWEST_RATE_LIMIT
from schemas import wire
from schemas.account_kind import kind_of
from schemas.activity import ActivityPage, ValuationPage
from schemas.errors import Failure, printable
from schemas.market import Chain, ChainRequest, Pulse, Quote, Quotes
from schemas.orders import Order
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.rules.plan_check import lost_term
from schemas.snapshot import Account, Notice, OptionPosition, PendingTrade, StockPosition, Trade
from schemas.times import Clock, NewYorkTime, UtcTime
from schemas.trading import Cancellation, Execution, OrderProgress, Outcome, Plan

RowT = TypeVar("RowT")
TradeT = TypeVar("TradeT", PendingTrade, Trade)

PREFIX = "/api/v1/trading"
SIMULATED = Notice("simulated_prices", "Prices are simulated. They say nothing about any real market.")
DELAYED = Notice("delayed_prices", "Prices are delayed, usually by 15 minutes. The market may have moved since.")
MOST_NAMED = 5
MAX_WARNINGS = 20
MAX_WARNING_LENGTH = 500
SHORTEST_GAP = 120.0
"""The records of an account that is being watched are closer together than this."""
ONLY_BASIC_ORDERS = (
    "This account's platform has no POST /orders, so it takes only market orders to buy or sell whole shares or "
    "contracts: no limit, stop, amount, fraction, sell_short or legs. Nothing was planned or traded. "
    "A market order is not the same trade, so ask the user before you place one instead."
)


class Routes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The paths of the five calls, under `PREFIX`."""

    account: str = "/account"
    positions: str = "/positions"
    option_positions: str = "/positions/options"
    pending_trades: str = "/trades/pending"
    history: str = "/history?limit=20"


class _Account(Account, frozen=True, kw_only=True):
    """The platform's account, which may have more fields than the snapshot's."""

    day_pl: Decimal | None = None
    price_source: str | None = None
    # Of any type, because a platform that knows nothing of these five may use their names for something else.
    backend_id: Any = None
    ledger_id: Any = None
    books_id: Any = None
    rate_limit: Any = None
    warnings: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    prices_delayed: bool | None = None
    old_prices: dict[str, NewYorkTime] | None = None

    def own_warnings(self) -> list[Notice]:
        """The items of `warnings` that are a code and a message. Anything else under that name is passed over."""
        notices = []
        with contextlib.suppress(msgspec.DecodeError):
            for item in wire.decode(self.warnings, list[msgspec.Raw]):
                with contextlib.suppress(msgspec.DecodeError):
                    notices.append(wire.decode(item, Notice))
        return notices

    def price_warnings(self) -> list[Notice]:
        warnings = []
        if self.price_source == "simulated":
            warnings.append(SIMULATED)
        if self.prices_delayed:
            warnings.append(DELAYED)
        if self.old_prices:
            warnings.append(_old_prices_warning(self.old_prices))
        return warnings


def _old_prices_warning(times: dict[str, NewYorkTime]) -> Notice:
    names = [f"{printable(name, 60)} ({quoted_at.date()})" for name, quoted_at in times.items()]
    listed = ", ".join(names[:MOST_NAMED])
    if len(names) > MOST_NAMED:
        listed += f" and {len(names) - MOST_NAMED} more"
    return Notice("old_prices", f"The latest price is old for {listed}, so the totals that use it may be far off.")


class _Stock(StockPosition, frozen=True, kw_only=True):
    """A snapshot allows an unknown quantity, but the platform must give one."""

    quantity: Decimal


class _Option(OptionPosition, frozen=True, kw_only=True):
    """As with `_Stock`, the quantity is required."""

    quantity: Decimal


class _PositionsEnvelope(msgspec.Struct, Generic[RowT]):
    rows: list[RowT] = msgspec.field(name="positions")


class _TradesEnvelope(msgspec.Struct, Generic[RowT]):
    rows: list[RowT] = msgspec.field(name="trades")


class PlatformBackend:
    """The account that a bearer token selects on the platform.

    It is a `Backend`, a `TradingBackend`, an `ActivityBackend` and a source of `PastPrices`.
    """

    cost = 5
    forwards_token = True

    def __init__(
        self,
        pool: HttpPool,
        url: str,
        token: str,
        routes: Routes | None = None,
        *,
        clock: Clock = time.time,
        token_env: str = "TRADING_TOKEN",
    ) -> None:
        """`token_env` is the variable that the token is from."""
        advice = f"Check the token ({token_env})."
        self._api = ApiClient(pool, url, name="The backend", advice=advice, secrets=[token], clock=clock)
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        self._routes = routes or Routes()
        self.server = ServerInfo(url)
        self.fingerprint = fingerprint(token, url.rstrip("/"))
        self._past = PastClient(self._api, PREFIX, self._headers, clock)
        self._long_history = LongHistory(self._routes.history, self._history_at)
        self._is_described = False
        """Whether `server` holds what the platform says of itself."""
        self._is_played = False

    @property
    def page_cost(self) -> int:
        if self._tells(ACTIVITY):
            return 1
        return self._long_history.cost + (0 if self._is_described else 1)

    @property
    def shortest_gap(self) -> float:
        if not self._tells(VALUATIONS):
            return math.inf
        # Any number of lines may be played in one second of a played account's clock.
        return 0 if self._is_played else SHORTEST_GAP

    async def identify(self) -> str:
        account = await self._account()
        return account.account_id

    async def holdings(self) -> AccountReplies:
        account, stocks, options, pending = await together(
            self._account(),
            self._rows(self._routes.positions, _Stock, _PositionsEnvelope[_Stock]),
            self._rows(self._routes.option_positions, _Option, _PositionsEnvelope[_Option]),
            self._trades(self._routes.pending_trades, PendingTrade, _TradesEnvelope[PendingTrade]),
        )
        return AccountReplies(
            account=Account(**{name: getattr(account, name) for name in Account.__struct_fields__}),
            stocks=[*stocks],
            options=[*options],
            pending=[replace(trade, stage=trade.stage or "planned") for trade in pending],
            day_pl=account.day_pl,
            warnings=[*account.price_warnings(), *self._fit_to_show(account.own_warnings())],
        )

    async def history(self) -> RecentTrades:
        return await self._history_at(self._routes.history)

    async def activity(self, cursor: str | None) -> ActivityPage:
        await self._describe()
        page = await self._past.activity(cursor) if self._tells(ACTIVITY) else None
        if page is None:
            return await self._long_history.activity()
        self._check_option_fields([fill.trade for fill in page.fills], ACTIVITY)
        return page

    async def valuations(self, after: UtcTime | None, before: UtcTime) -> ValuationPage:
        await self._describe()
        if not self._tells(VALUATIONS):
            return ValuationPage()
        return await self._past.valuations(after, before)

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        await self._describe()
        if not self._tells(PAST_PRICES):
            return [None] * len(times)
        return await self._past.prices_at(symbol, times)

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        # One symbol has a route of its own, unless it holds a slash, which cannot go in a path.
        if len(symbols) == 1 and "/" not in symbols[0]:
            reply = await self._api.get_reply(f"{PREFIX}/quote/{path_segment('symbols', symbols[0])}", self._headers)
            if reply.status == 404:
                return {}
            return {symbols[0]: self._api.decode(reply, Quote, user_input=True)}
        query = {"symbols": ",".join(symbols)}
        listed = await self._api.get(f"{PREFIX}/quotes", Quotes, self._headers, query, user_input=True)
        return {symbol: quote for symbol, quote in listed.quotes.items() if quote}

    async def chain(self, request: ChainRequest) -> Chain:
        query = {"strike_count": str(request.strike_count)}
        if request.expiration:
            query["expiration"] = str(request.expiration)
        symbol = request.symbol.replace("/", ".")  # `BRK/B` cannot go in a path, and `BRK.B` is the same company
        path = f"{PREFIX}/options/chain/{path_segment('symbol', symbol)}"
        return await self._api.get(path, Chain, self._headers, query, user_input=True)

    async def pulse(self) -> Pulse:
        return await self._api.get("/api/v1/agents/pulse", Pulse, self._headers)

    async def plan(self, order: Order, timeout: float) -> Plan:
        # A platform may ignore the fields that it does not know. At these two routes, it would fill a limit order at
        # the market. So they get only the orders that every platform understands, even if `/orders` is missing.
        if not order.is_basic:
            return await self._plan_at_orders_route(order, timeout)
        path = f"{PREFIX}/trades/options" if order.option_type else f"{PREFIX}/trades"
        reply = await self._api.send_once("POST", path, self._headers, body=order, timeout=timeout)
        return self._api.decode_outcome(reply, read_plan)

    async def confirm(self, trade_id: str, timeout: float) -> Execution | OrderProgress:
        path = f"{PREFIX}/trades/{path_segment('trade_id', trade_id)}/confirm"
        reply = await self._api.send_once("POST", path, self._headers, body=None, timeout=timeout)
        outcome = self._api.decode_outcome(reply, read_outcome)
        if isinstance(outcome, Cancellation):
            raise Failure("rejected", "The order was cancelled, and nothing was filled. Plan it again if you want it.")
        return outcome

    async def cancel(self, trade_id: str, timeout: float) -> Outcome:
        path = f"{PREFIX}/trades/{path_segment('trade_id', trade_id)}"
        reply = await self._api.send_once("DELETE", path, self._headers, body=None, timeout=timeout)
        return self._api.decode_outcome(reply, read_outcome)

    async def _plan_at_orders_route(self, order: Order, timeout: float) -> Plan:
        loop = asyncio.get_running_loop()
        ends_at = loop.time() + timeout
        reply = await self._api.send_once("POST", f"{PREFIX}/orders", self._headers, body=order, timeout=timeout)
        if reply.status in NO_SUCH_ROUTE:
            raise Failure("unsupported", ONLY_BASIC_ORDERS)
        plan = self._api.decode_outcome(reply, read_plan)
        lost = lost_term(order, plan)
        if lost is None:
            return plan
        problem = self._api.bad_reply(reply.route, f"its plan does not have the order's `{lost}`")
        if await self._withdraw(plan, ends_at - loop.time()):
            raise Failure("bad_backend_reply", f"{problem} That plan was cancelled, and nothing was traded.")
        trade_id = self._api.redact(plan.trade_id)
        raise Failure("outcome_unknown", f"{problem} Cancelling that plan failed. Do not confirm {trade_id}.")

    async def _withdraw(self, plan: Plan, timeout: float) -> bool:
        """Whether the plan is known to be cancelled."""
        if timeout <= 0:
            return False
        try:
            return isinstance(await self.cancel(plan.trade_id, timeout), Cancellation)
        except Failure:
            return False

    async def _account(self) -> _Account:
        account = await self._api.get(PREFIX + self._routes.account, _Account, self._headers)
        self.server = ServerInfo(
            url=self.server.url,
            backend_id=_stated_id(account.backend_id),
            rate_limit=_stated_limit(account.rate_limit),
            account_kind=kind_of(account.price_source),
            ledger_id=_stated_id(account.ledger_id),
            books_id=_stated_id(account.books_id),
        )
        self._is_played = account.price_source == "recorded"
        self._is_described = True
        return account

    async def _describe(self) -> None:
        if not self._is_described:
            await self._account()

    def _tells(self, route: str) -> bool:
        """Whether that route of the past may be asked. A platform with no `ledger_id` may mean anything by its path."""
        return bool(self.server.ledger_id) and not self._past.is_missing(route)

    async def _history_at(self, path: str) -> RecentTrades:
        trades = await self._trades(path, Trade, _TradesEnvelope[Trade])
        # The API as first published promises no order. The version that has `backend_id` does.
        return RecentTrades(trades, newest_first=self.server.backend_id is not None)

    def _fit_to_show(self, warnings: list[Notice]) -> list[Notice]:
        shown = [
            Notice(self._api.redact(warning.code, 60), self._api.redact(warning.message, MAX_WARNING_LENGTH))
            for warning in warnings[:MAX_WARNINGS]
        ]
        if len(warnings) > MAX_WARNINGS:
            message = f"{len(warnings) - MAX_WARNINGS:,} of the backend's {len(warnings):,} warnings are left out."
            shown.append(Notice("omitted", message))
        return shown

    async def _rows(
        self, path: str, row: type[RowT], envelope: type[_PositionsEnvelope[RowT] | _TradesEnvelope[RowT]]
    ) -> list[RowT]:
        """The platform may send a list bare, or as a field of an object."""
        reply = await self._api.get_reply(PREFIX + path, self._headers)
        if reply.body.lstrip().startswith(b"["):
            return self._api.decode(reply, list[row])  # type: ignore[valid-type]
        return self._api.decode(reply, envelope).rows

    async def _trades(self, path: str, row: type[TradeT], envelope: type[_TradesEnvelope[TradeT]]) -> list[TradeT]:
        trades = await self._rows(path, row, envelope)
        self._check_option_fields(trades, path)
        return trades

    def _check_option_fields(self, trades: Sequence[PendingTrade | Trade], path: str) -> None:
        for trade in trades:
            # An incomplete option trade would be read as a trade in its underlying, at a hundredth of the money.
            option_fields = {"option_type": trade.option_type, "strike": trade.strike, "expiration": trade.expiration}
            missing = [name for name, value in option_fields.items() if value is None]
            if missing and any(option_fields.values()):
                raise self._api.bad_reply(f"GET {PREFIX}{path}", f"an option trade lacks `{missing[0]}`")


def _stated_id(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _stated_limit(value: object) -> float | None:
    """A limit that would not be accepted as a setting is passed over."""
    if type(value) is int and (value == 0 or LOWEST_RATE_LIMIT <= value <= 1_000_000):
        return value
    return None
