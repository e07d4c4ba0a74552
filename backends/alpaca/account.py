"""An Alpaca account behind the `Backend` protocol."""

import time
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import Any

from backends.alpaca import parsing, stream
from backends.alpaca.broker import AlpacaLogin
from backends.alpaca.client import MAX_PAGES, AlpacaClient
from backends.alpaca.market import AlpacaMarket
from backends.api_client import Query
from backends.brokerage.positions import Positions
from backends.brokerage.pulse import DerivedPulse
from backends.brokerage.rows import Row, RowWarnings
from backends.fingerprint import fingerprint
from backends.http import HttpPool
from backends.protocol import StreamUpdate
from runtime.tasks import together
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.snapshot import RECENT_TRADES, Account
from schemas.times import Clock, NewYorkTime

ORDERS_PER_PAGE = 500
UNPAGED_REQUESTS = 3
"""The account, the positions and the fills. The request for greeks counts against the data host's own limit."""
DRIFT = Decimal("0.002")
"""The share by which prices may move between the request for the account and that for its positions."""


class AlpacaBackend(DerivedPulse):
    """The account that a pair of Alpaca keys selects. It is a `Backend` and a `StreamingBackend`, and cannot trade."""

    def __init__(self, pool: HttpPool, login: AlpacaLogin, *, clock: Clock = time.time) -> None:
        self._login = login
        self._client = AlpacaClient(pool, login, clock)
        self._data = AlpacaMarket(self._client, clock)
        super().__init__(self._data, clock)
        self.cost = UNPAGED_REQUESTS + 1  # and one page of orders, until more have been seen
        self.fingerprint = fingerprint(login.secret, login.key, login.api_url)
        self.stream_key: str | None = None

    async def identify(self) -> str:
        account, _ = await self._account(RowWarnings())
        self.stream_key = f"alpaca {account.account_id}"
        return account.account_id

    async def holdings(self) -> AccountReplies:
        warnings = RowWarnings()
        (account, account_row), positions, orders = await together(
            self._account(warnings), self._positions(warnings), self._open_orders()
        )
        pending, progress = parsing.pending(orders, warnings)
        equity = account_row.number("equity")
        last_equity = account_row.number("last_equity")
        day_pl = None
        # An account that was funded today has a `last_equity` of 0, and its deposit is no gain.
        if equity is not None and last_equity:
            day_pl = equity - last_equity
        return AccountReplies(
            account=account,
            stocks=positions.stocks,
            options=positions.options,
            pending=pending,
            progress=progress,
            unsummable=positions.unsummable,
            day_pl=day_pl,
            warnings=[*warnings.notices(), *positions.equity_warnings(account.balance, equity, drift=DRIFT)],
        )

    async def history(self) -> RecentTrades:
        fills = await self._get_list("/v2/account/activities/FILL", {"direction": "desc", "page_size": RECENT_TRADES})
        return parsing.history(fills)

    def updates(self) -> AsyncGenerator[StreamUpdate]:
        return stream.updates(self._login)

    async def _account(self, warnings: RowWarnings) -> tuple[Account, Row]:
        """The account, and the row that it was read from."""
        api = self._client.trading
        row = Row(await api.get("/v2/account", dict[str, Any], self._client.headers), "The account", warnings)
        account_id = row.text("id")
        if not account_id:
            raise api.bad_reply("GET /v2/account", "`id` is missing or mistyped")
        cash = row.number("cash")
        if cash is None:
            raise api.bad_reply("GET /v2/account", "`cash` is missing or mistyped")
        account = Account(
            account_id=account_id,
            balance=cash,
            starting_balance=None,
            buying_power=row.number("buying_power", required=True),
            as_of=NewYorkTime.at(int(self._clock())),
            mode="paper" if self._login.paper else "live",
        )
        return account, row

    async def _positions(self, warnings: RowWarnings) -> Positions:
        positions = parsing.positions(await self._get_list("/v2/positions"), warnings)
        await positions.add_greeks(self._data.contract_prices)
        return positions

    async def _open_orders(self) -> list[Any]:
        """Every page of them. Each page is a request, so this also updates `cost`."""
        orders: list[Any] = []
        query: dict[str, str | int] = {"status": "open", "limit": ORDERS_PER_PAGE, "nested": "true"}
        for page_count in range(1, MAX_PAGES + 1):
            page = await self._get_list("/v2/orders", query)
            orders += page
            if len(page) < ORDERS_PER_PAGE:
                self.cost = UNPAGED_REQUESTS + page_count
                return orders
            query["before_order_id"] = Row(page[-1]).text("id")
        raise self._client.trading.bad_reply("GET /v2/orders", f"it has over {MAX_PAGES} pages")

    async def _get_list(self, path: str, query: Query | None = None) -> list[Any]:
        return await self._client.trading.get(path, list[Any], self._client.headers, query)
