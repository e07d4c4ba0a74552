"""The trading platform's HTTP API, which `foliocast paper` also serves."""

import time
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Generic, TypeVar

import msgspec

from backends.http import ApiClient, HttpPool, fingerprint, segment
from runtime.tasks import together
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Pulse, Quote, Quotes
from schemas.rules.assembly import Holdings, RecentTrades
from schemas.snapshot import Account, Notice, OptionPosition, PendingTrade, StockPosition, Trade
from schemas.times import Clock
from schemas.trading import Cancellation, Execution, Order, Plan

Row = TypeVar("Row")
TradeRow = TypeVar("TradeRow", PendingTrade, Trade)

PREFIX = "/api/v1/trading"
SIMULATED = Notice("simulated_prices", "Prices are simulated. They say nothing about any real market.")


class Routes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The paths of the five calls, under `PREFIX`."""

    account: str = "/account"
    positions: str = "/positions"
    option_positions: str = "/positions/options"
    pending_trades: str = "/trades/pending"
    history: str = "/history?limit=20"


class _Account(Account, frozen=True, kw_only=True):
    day_pl: Decimal | None = None
    price_source: str | None = None


class _Stock(StockPosition, frozen=True, kw_only=True):
    quantity: Decimal


class _Option(OptionPosition, frozen=True, kw_only=True):
    quantity: Decimal


class _Positions(msgspec.Struct, Generic[Row]):
    rows: list[Row] = msgspec.field(name="positions")


class _Trades(msgspec.Struct, Generic[Row]):
    rows: list[Row] = msgspec.field(name="trades")


class PlatformBackend:
    cost = 5
    forwards_token = True

    def __init__(
        self, pool: HttpPool, url: str, token: str, routes: Routes | None = None, *, clock: Clock = time.time
    ) -> None:
        advice = "Check the token (TRADING_TOKEN)."
        self._api = ApiClient(pool, url, name="The backend", advice=advice, secrets=[token], clock=clock)
        self._headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        self._routes = routes or Routes()
        self.fingerprint = fingerprint(token, url.rstrip("/"))

    async def identify(self) -> str:
        return (await self._account()).account_id

    async def holdings(self) -> Holdings:
        account, stocks, options, pending = await together(
            self._account(),
            self._rows(self._routes.positions, _Stock, _Positions[_Stock]),
            self._rows(self._routes.option_positions, _Option, _Positions[_Option]),
            self._trades(self._routes.pending_trades, PendingTrade, _Trades[PendingTrade]),
        )
        return Holdings(
            account=Account(**{name: getattr(account, name) for name in Account.__struct_fields__}),
            stocks=[*stocks],
            options=[*options],
            pending=pending,
            day_pl=account.day_pl,
            warnings=[SIMULATED] if account.price_source == "simulated" else [],
        )

    async def history(self) -> RecentTrades:
        return RecentTrades(await self._trades(self._routes.history, Trade, _Trades[Trade]))

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        if len(symbols) == 1 and "/" not in symbols[0]:
            reply = await self._api.ask(f"{PREFIX}/quote/{segment('symbols', symbols[0])}", self._headers)
            if reply.status == 404:
                return {}
            return {symbols[0]: self._api.read(reply, Quote, asked=True)}
        query = {"symbols": ",".join(symbols)}
        quotes = (await self._api.look_up(f"{PREFIX}/quotes", Quotes, self._headers, query)).quotes
        return {symbol: quote for symbol, quote in quotes.items() if quote}

    async def chain(self, request: ChainRequest) -> Chain:
        query = {"strike_count": str(request.strike_count)}
        if request.expiration:
            query["expiration"] = str(request.expiration)
        path = f"{PREFIX}/options/chain/{segment('symbol', request.symbol)}"
        return await self._api.look_up(path, Chain, self._headers, query)

    async def pulse(self) -> Pulse:
        return await self._api.get("/api/v1/agents/pulse", Pulse, self._headers)

    async def plan(self, order: Order, timeout: float) -> Plan:
        path = f"{PREFIX}/trades/options" if order.option_type else f"{PREFIX}/trades"
        return await self._api.send_once("POST", path, Plan, self._headers, body=order, timeout=timeout)

    async def confirm(self, trade_id: str, timeout: float) -> Execution:
        path = f"{PREFIX}/trades/{segment('trade_id', trade_id)}/confirm"
        return await self._api.send_once("POST", path, Execution, self._headers, body=None, timeout=timeout)

    async def cancel(self, trade_id: str, timeout: float) -> Cancellation:
        path = f"{PREFIX}/trades/{segment('trade_id', trade_id)}"
        return await self._api.send_once("DELETE", path, Cancellation, self._headers, body=None, timeout=timeout)

    async def _account(self) -> _Account:
        return await self._api.get(PREFIX + self._routes.account, _Account, self._headers)

    async def _rows(self, path: str, row: type[Row], envelope: type[_Positions[Row] | _Trades[Row]]) -> list[Row]:
        """A list, bare or in its envelope."""
        reply = await self._api.ask(PREFIX + path, self._headers)
        if reply.body.lstrip().startswith(b"["):
            return self._api.read(reply, list[row])  # type: ignore[valid-type]
        return self._api.read(reply, envelope).rows

    async def _trades(self, path: str, row: type[TradeRow], envelope: type[_Trades[TradeRow]]) -> list[TradeRow]:
        trades = await self._rows(path, row, envelope)
        for trade in trades:
            # Half an option would be read as a trade in its underlying, at a hundredth of the money.
            parts: tuple[str | Decimal | date | None, ...] = trade.option_type, trade.strike, trade.expiration
            if None in parts and any(parts):
                missing = Instrument._fields[1 + parts.index(None)]
                raise self._api.bad_reply(f"GET {PREFIX}{path}", f"an option trade lacks `{missing}`")
        return trades
