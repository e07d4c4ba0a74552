"""An Alpaca account behind the `Backend` protocol."""

import time
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import Any

from backends.alpaca import parsing, stream
from backends.alpaca.hosts import MAX_PAGES, Hosts
from backends.alpaca.market import AlpacaMarket
from backends.brokerage.positions import Positions
from backends.brokerage.pulse import DerivedPulse
from backends.brokerage.rows import Row, RowWarnings
from backends.http import HttpPool, fingerprint
from backends.protocol import StreamUpdate
from runtime.tasks import together
from schemas.logins import AlpacaLogin
from schemas.rules.assembly import Holdings, RecentTrades
from schemas.snapshot import RECENT_TRADES, Account
from schemas.times import Clock, NewYorkTime

ORDERS_PER_PAGE = 500
DRIFT = Decimal("0.002")
"""The account and its positions are two requests, and prices move between them."""


class AlpacaBackend(DerivedPulse):
    def __init__(self, pool: HttpPool, login: AlpacaLogin, *, clock: Clock = time.time) -> None:
        self._login, self._hosts = login, Hosts(pool, login, clock)
        self._data = AlpacaMarket(self._hosts, clock)
        super().__init__(self._data, clock)
        self.cost = 4  # the request for greeks goes to the data host, which has a limit of its own
        self.fingerprint = fingerprint(login.secret, login.key, login.api_url)
        self.stream_key: str | None = None

    async def identify(self) -> str:
        account, _ = await self._account(RowWarnings())
        self.stream_key = f"alpaca {account.account_id}"
        return account.account_id

    async def holdings(self) -> Holdings:
        oddities = RowWarnings()
        (account, row), positions, orders = await together(
            self._account(oddities), self._positions(oddities), self._orders()
        )
        pending, progress = parsing.pending(orders, oddities)
        equity, last_equity = row.number("equity"), row.number("last_equity")
        return Holdings(
            account=account,
            stocks=positions.stocks,
            options=positions.options,
            pending=pending,
            progress=progress,
            unsummable=positions.unsummable,
            # An account that was funded today has 0 there, and its deposit is no gain.
            day_pl=None if equity is None or not last_equity else equity - last_equity,
            warnings=[*oddities.warnings(), *positions.mismatch(account.balance, equity, drift=DRIFT)],
        )

    async def history(self) -> RecentTrades:
        return parsing.history(
            await self._list("/v2/account/activities/FILL", direction="desc", page_size=RECENT_TRADES)
        )

    def signals(self) -> AsyncGenerator[StreamUpdate]:
        return stream.signals(self._login)

    async def _account(self, oddities: RowWarnings) -> tuple[Account, Row]:
        api = self._hosts.trading
        row = Row(await api.get("/v2/account", dict[str, Any], self._hosts.headers), "The account", oddities)
        if not (account_id := row.text("id")) or (cash := row.number("cash")) is None:
            raise api.bad_reply("GET /v2/account", f"`{'cash' if account_id else 'id'}` is missing or mistyped")
        account = Account(
            account_id=account_id,
            balance=cash,
            starting_balance=None,
            buying_power=row.number("buying_power", needed=True),
            as_of=NewYorkTime.at(int(self._clock())),
            mode="paper" if self._login.paper else "live",
        )
        return account, row

    async def _positions(self, oddities: RowWarnings) -> Positions:
        positions = parsing.positions(await self._list("/v2/positions"), oddities)
        await positions.add_greeks(self._data.contract_prices)
        return positions

    async def _orders(self) -> list[Any]:
        orders: list[Any] = []
        for pages in range(1, MAX_PAGES + 1):
            after = {"before_order_id": Row(orders[-1]).text("id")} if orders else {}
            orders += (
                page := await self._list("/v2/orders", status="open", limit=ORDERS_PER_PAGE, nested="true", **after)
            )
            if len(page) < ORDERS_PER_PAGE:
                self.cost = 3 + pages
                return orders
        raise self._hosts.trading.bad_reply("GET /v2/orders", f"it has over {MAX_PAGES} pages")

    async def _list(self, path: str, **query: str | int) -> list[Any]:
        return await self._hosts.trading.get(path, list[Any], self._hosts.headers, query)
