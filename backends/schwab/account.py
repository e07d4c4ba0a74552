"""A Schwab account behind the `Backend` protocol."""

import time
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from backends.brokerage.positions import Positions
from backends.brokerage.pulse import DerivedPulse
from backends.brokerage.rows import Row, RowWarnings
from backends.cache import Cache
from backends.http import HttpPool, fingerprint, segment
from backends.protocol import StreamUpdate
from backends.schwab import parsing, stream
from backends.schwab.client import SchwabClient, query_time
from backends.schwab.market import SchwabMarket
from runtime.tasks import together
from schemas.errors import Failure
from schemas.logins import SchwabLogin
from schemas.rules.assembly import Holdings, RecentTrades
from schemas.snapshot import Account, Id
from schemas.times import Clock, NewYorkTime

DAY = 86_400
MAX_ROWS = 3000
"""Schwab does not page. It cuts a list off here."""


class _Number(msgspec.Struct, rename="camel"):
    account_number: Id
    hash_value: Id


class _Securities(msgspec.Struct, rename="camel"):
    current_balances: dict[str, Any]
    initial_balances: Any = None
    type: Any = None
    positions: list[Any] | None = None


class _Reply(msgspec.Struct, rename="camel"):
    securities_account: _Securities


class SchwabBackend(DerivedPulse):
    def __init__(self, pool: HttpPool, login: SchwabLogin, *, clock: Clock = time.time) -> None:
        self._login, self._session = login, SchwabClient(pool, login, clock)
        self._data = SchwabMarket(self._session, clock)
        super().__init__(self._data, clock)
        self._chosen = Cache[None, _Number](ttl=DAY, size=1, timeout=30, clock=clock)
        self._order_days, self._history_days = 364, 60
        self.cost = 4
        self.fingerprint = fingerprint(login.client_secret, login.api_url, str(login.token_file), login.account or "")
        self.stream_key: str | None = None

    async def identify(self) -> str:
        chosen = await self._choose()
        self._chosen.put(None, chosen)
        return chosen.account_number

    async def holdings(self) -> Holdings:
        oddities, chosen = RowWarnings(), await self._chosen.one(None, self._choose)
        (securities, positions), orders = await together(
            self._account(chosen, oddities), self._orders(chosen, oddities)
        )
        balances = Row(securities.current_balances, "The account", oddities)
        if (cash := parsing.cash(balances)) is None:
            raise self._session.api.bad_reply(
                f"GET {_path(chosen)}", "the cash in `currentBalances` is missing or mistyped"
            )
        value, at_open = (
            balances.number("liquidationValue"),
            Row(securities.initial_balances).number("liquidationValue"),
        )
        power = "cashAvailableForTrading" if securities.type == "CASH" else "buyingPower"
        pending, progress = parsing.pending(orders, oddities)
        self.cost = 3 + bool(positions.options)
        return Holdings(
            account=Account(
                account_id=chosen.account_number,
                balance=cash,
                starting_balance=None,
                buying_power=balances.number(power, needed=True),
                as_of=NewYorkTime.at(int(self._clock())),
                mode="live",
            ),
            stocks=positions.stocks,
            options=positions.options,
            pending=pending,
            progress=progress,
            unsummable=positions.unsummable,
            day_pl=None if value is None or not at_open else value - at_open,
            warnings=[*oddities.warnings(), *positions.mismatch(cash, value)],
        )

    async def history(self) -> RecentTrades:
        path = _path(await self._chosen.one(None, self._choose)) + "/transactions"
        while True:
            query = {"types": "TRADE", **self._window("startDate", "endDate", self._history_days)}
            rows = await self._session.get(path, list[Any], query)
            if len(rows) < MAX_ROWS:
                return parsing.history(rows)
            # The rows are unsorted, so those that were cut off may be the newest.
            if self._history_days == 1:
                raise self._session.api.bad_reply(f"GET {path}", f"one day has over {MAX_ROWS:,} trades")
            self._history_days = max(1, self._history_days // 8)

    def signals(self) -> AsyncGenerator[StreamUpdate]:
        return stream.signals(self._session)

    async def _choose(self) -> _Number:
        numbers = await self._session.get("/trader/v1/accounts/accountNumbers", list[_Number])
        if self._login.stream:  # Schwab allows one stream for each login, whichever accounts it has
            self.stream_key = f"schwab {min((number.account_number for number in numbers), default='')}"
        wanted = [number for number in numbers if self._login.account in (None, number.account_number)]
        if len(wanted) != 1:
            endings = self._session.api.quoted(", ".join(f"…{number.account_number[-4:]}" for number in numbers))
            raise Failure(
                "unauthorized", f"Set SCHWAB_ACCOUNT to one of this login's account numbers: {endings or 'none'}."
            )
        return wanted[0]

    async def _account(self, chosen: _Number, oddities: RowWarnings) -> tuple[_Securities, Positions]:
        securities = (await self._session.get(_path(chosen), _Reply, {"fields": "positions"})).securities_account
        positions = parsing.positions(securities.positions or (), oddities)
        await positions.add_greeks(self._data.contract_prices)
        return securities, positions

    async def _orders(self, chosen: _Number, oddities: RowWarnings) -> list[Any]:
        window = self._window("fromEnteredTime", "toEnteredTime", self._order_days)
        reply = await self._session.ask(f"{_path(chosen)}/orders", window)
        if reply.status == 400 and self._order_days > 60:  # sources differ on how far back a window may begin
            self._order_days = 60
            return await self._orders(chosen, oddities)
        if len(orders := self._session.api.read(reply, list[Any])) >= MAX_ROWS:
            oddities.add(f"Schwab lists at most {MAX_ROWS:,} orders, so some pending trades may be missing.")
        return orders

    def _window(self, start: str, end: str, days: int) -> dict[str, str]:
        """It ends tomorrow, so that no difference between clocks hides the newest row."""
        return {start: query_time(self._clock() - days * DAY + 60), end: query_time(self._clock() + DAY)}


def _path(number: _Number) -> str:
    return f"/trader/v1/accounts/{segment('hashValue', number.hash_value)}"
