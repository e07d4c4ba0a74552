"""An Alpaca account behind the `Backend` protocol."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from msgspec.structs import replace

from backends.alpaca import parsing, stream
from backends.alpaca.activity_pages import ActivityPages
from backends.alpaca.broker import AlpacaLogin
from backends.alpaca.client import AlpacaClient
from backends.alpaca.daily_equity import daily_equity
from backends.alpaca.market import AlpacaMarket
from backends.alpaca.orders import OpenOrders
from backends.alpaca.pending import pending_trades
from backends.alpaca.trading import AlpacaOrders
from backends.alpaca.transfers import DayPl, Transfers
from backends.api_client import Query
from backends.brokerage.positions import Positions
from backends.brokerage.pulse import DerivedPulse
from backends.brokerage.rows import Row, RowWarnings
from backends.fingerprint import fingerprint
from backends.http import HttpPool
from backends.protocol import ServerInfo, StreamUpdate
from runtime.tasks import together
from schemas.activity import ActivityPage, ValuationPage
from schemas.instruments import Instrument
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.snapshot import RECENT_TRADES, Account, OptionPosition, Position, StockPosition, Trade
from schemas.times import Clock, NewYorkTime, UtcTime

P = TypeVar("P", StockPosition, OptionPosition)

UNPAGED_REQUESTS = 3
"""The account, the positions and the fills. The requests for greeks count against the data host's own limit."""
DRIFT = Decimal("0.002")
"""The share by which prices may move between the request for the account and that for its positions."""


class AlpacaBackend(DerivedPulse):
    """The account that a pair of Alpaca keys selects.

    It is a `Backend`, a `StreamingBackend`, an `ActivityBackend` and `PastPrices`.
    """

    page_cost = 3
    shortest_gap = 3600.0
    """Alpaca has one valuation a day, at the close. It is worth asking for if the nearest record is far from that."""

    def __init__(self, pool: HttpPool, login: AlpacaLogin, *, clock: Clock = time.time) -> None:
        self._login = login
        self._client = AlpacaClient(pool, login, clock)
        self._data = AlpacaMarket(self._client, clock)
        super().__init__(self._data, clock)
        self._orders = OpenOrders(self._client)
        self._transfers = Transfers(self._client, clock)
        self._activity_pages = ActivityPages(self._client, clock)
        self._latest_trades: list[Trade] | None = None
        self._history_finished: asyncio.Event | None = None
        """Set once the latest call of `history` has ended."""
        self.server = ServerInfo(login.api_url, account_kind="broker")
        self.fingerprint = fingerprint(login.secret, login.key, login.api_url)
        self.stream_key: str | None = None

    @property
    def cost(self) -> int:
        return UNPAGED_REQUESTS + self._orders.cost + self._transfers.cost

    async def identify(self) -> str:
        account, _ = await self._account(RowWarnings())
        self.stream_key = f"alpaca {account.account_id}"
        return account.account_id

    async def holdings(self) -> AccountReplies:
        warnings = RowWarnings()
        (account, account_row, positions, day_pl), orders = await together(
            self._valuation(warnings), self._orders.read()
        )
        pending, progress = pending_trades(orders.rows, warnings)
        mismatch = positions.equity_warnings(account.balance, account_row.number("equity"), drift=DRIFT)
        return AccountReplies(
            account=account,
            stocks=[_unless_transferred(stock, day_pl) for stock in positions.stocks],
            options=[_unless_transferred(option, day_pl) for option in positions.options],
            pending=pending,
            progress=progress,
            unsummable=positions.unsummable,
            day_pl=day_pl.amount,
            no_greeks_cause=positions.no_greeks_cause,
            warnings=[*warnings.notices(), *mismatch, *day_pl.warnings, *orders.warnings, *positions.delay_warnings()],
        )

    async def history(self) -> RecentTrades:
        finished = asyncio.Event()
        self._history_finished = finished
        try:
            query: Query = {"direction": "desc", "page_size": RECENT_TRADES}
            history = parsing.history(await self._client.get_list("/v2/account/activities/FILL", query))
            self._latest_trades = history.trades
            return history
        finally:
            finished.set()

    async def activity(self, cursor: str | None) -> ActivityPage:
        return await self._activity_pages.page(cursor)

    async def valuations(self, after: UtcTime | None, before: UtcTime) -> ValuationPage:
        return await daily_equity(self._client, after, before, self._clock())

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        return await self._data.prices_at(symbol, times)

    def updates(self) -> AsyncGenerator[StreamUpdate]:
        return stream.updates(self._login)

    def broker_orders(self) -> AlpacaOrders:
        return AlpacaOrders(self._client)

    async def _valuation(self, warnings: RowWarnings) -> tuple[Account, Row, Positions, DayPl]:
        """The account and its row, the positions, and the day's gain, which depends on both."""
        (account, row), positions = await together(self._account(warnings), self._positions(warnings))
        if self._history_finished:
            # The fills are read beside this call. They show whether cash has moved by a trade, which saves a request.
            await self._history_finished.wait()
        held: list[Position] = [*positions.stocks, *positions.options]
        day_pl = await self._transfers.day_pl(row, account.balance, held, self._latest_trades)
        return account, row, positions, day_pl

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
            mode="live" if self._login.is_live else "paper",
        )
        return account, row

    async def _positions(self, warnings: RowWarnings) -> Positions:
        positions = parsing.positions(await self._client.get_list("/v2/positions"), warnings)
        await positions.add_greeks(self._data.contract_prices)
        return positions


def _unless_transferred(position: P, day_pl: DayPl) -> P:
    """What Alpaca measures the day's gain of newly transferred securities from is not known, so it is left out."""
    if Instrument.of(position).key in day_pl.transferred:
        return replace(position, day_pl=None)
    return position
