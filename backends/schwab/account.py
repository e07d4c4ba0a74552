"""A Schwab account behind the `Backend` protocol."""

import math
import time
from collections.abc import AsyncGenerator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

import msgspec

from backends.api_client import Reply, path_segment
from backends.brokerage.batches import batches
from backends.brokerage.cursors import DAY
from backends.brokerage.positions import Positions
from backends.brokerage.pulse import DerivedPulse
from backends.brokerage.rows import Row, RowWarnings
from backends.cache import Cache
from backends.fingerprint import fingerprint
from backends.http import HttpPool
from backends.protocol import ServerInfo, StreamUpdate
from backends.schwab import balances, stream, transactions
from backends.schwab.activity_pages import ActivityPages
from backends.schwab.broker import SchwabLogin
from backends.schwab.client import MAX_ROWS, SchwabClient, query_time
from backends.schwab.kinds import TYPES
from backends.schwab.market import SYMBOLS_PER_REQUEST, SchwabMarket
from backends.schwab.orders import pending_trades
from backends.schwab.positions import read_positions
from backends.schwab.trading import SchwabOrders
from runtime.tasks import together
from schemas.activity import ActivityPage, ValuationPage
from schemas.errors import Failure
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.snapshot import Account, Id, Notice
from schemas.times import Clock, NewYorkTime, UtcTime

ORDER_DAYS = 364
FALLBACK_ORDER_DAYS = 60
"""Sources differ on how far back a query for orders may begin. This is used on a day when Schwab refuses more."""
HISTORY_DAYS = 60
REQUESTS_WITHOUT_GREEKS = 3
"""The account with its positions, the orders and the transactions."""


class _AccountNumber(msgspec.Struct, rename="camel"):
    account_number: Id
    hash_value: Id
    """What stands for the account in a path."""


class _SecuritiesAccount(msgspec.Struct, rename="camel"):
    current_balances: dict[str, Any]
    initial_balances: Any = None
    type: Any = None
    positions: list[Any] | None = None


class _AccountReply(msgspec.Struct, rename="camel"):
    securities_account: _SecuritiesAccount


class SchwabBackend(DerivedPulse):
    """One account of a Schwab login.

    It is a `Backend`, a `StreamingBackend`, an `ActivityBackend` and `PastPrices`.
    """

    page_cost = 3
    """The transactions, a second try after a refusal, and once a day the account's number."""
    shortest_gap = math.inf

    def __init__(self, pool: HttpPool, login: SchwabLogin, *, clock: Clock = time.time) -> None:
        self._login = login
        self._client = SchwabClient(pool, login, clock)
        # A 429 on a quote must not keep the account from being read, since a sale needs that.
        self._data = SchwabMarket(self._client.with_own_throttle(), clock)
        super().__init__(self._data, clock)
        self._activity_pages = ActivityPages(self._client, clock)
        self._number_cache = Cache[None, _AccountNumber](ttl=DAY, size=1, timeout=30, clock=clock)
        # The New York days on which Schwab last refused the long window of orders, and a list of transaction types.
        self._long_window_refused_on: date | None = None
        self._types_refused_on: date | None = None
        self._history_days = HISTORY_DAYS
        self.cost = REQUESTS_WITHOUT_GREEKS + 1  # until the account is known to hold no options
        self.server = ServerInfo(login.api_url, account_kind="broker")
        self.fingerprint = fingerprint(login.client_secret, login.api_url, str(login.token_file), login.account or "")
        self.stream_key: str | None = None

    async def identify(self) -> str:
        number = await self._fetch_number(self._client)
        self._number_cache.put(None, number)
        return number.account_number

    async def holdings(self) -> AccountReplies:
        warnings = RowWarnings()
        number = await self._cached_number()
        (securities, positions), (orders, missing_orders) = await together(
            self._account(number, warnings), self._orders(number)
        )
        current = Row(securities.current_balances, "The account", warnings)
        opening = Row(securities.initial_balances)
        cash = balances.cash(current)
        if cash is None:
            route = f"GET {_account_path(number)}"
            raise self._client.api.bad_reply(route, "the cash in `currentBalances` is missing or mistyped")
        equity = current.number("liquidationValue")
        pending, progress = pending_trades(orders, warnings)
        self.cost = REQUESTS_WITHOUT_GREEKS + len(batches(positions.option_symbols, SYMBOLS_PER_REQUEST))
        buying_power_field = "cashAvailableForTrading" if securities.type == "CASH" else "buyingPower"
        account = Account(
            account_id=number.account_number,
            balance=cash,
            starting_balance=None,
            buying_power=current.number(buying_power_field, required=True),
            as_of=NewYorkTime.at(int(self._clock())),
            mode="live",
        )
        return AccountReplies(
            account=account,
            stocks=positions.stocks,
            options=positions.options,
            pending=pending,
            progress=progress,
            unsummable=positions.unsummable,
            # An opening value of 0 is what Schwab writes when it has none. `assemble` takes the day's transfers off.
            day_pl=balances.change(opening.number("liquidationValue") or None, equity),
            cash_change=balances.change(balances.cash(opening), cash),
            no_greeks_cause=positions.no_greeks_cause,
            warnings=[
                *warnings.notices(),
                *missing_orders,
                *positions.equity_warnings(cash, equity),
                *positions.delay_warnings(),
            ],
        )

    async def history(self) -> RecentTrades:
        """The day's transfers come with the trades, so they cost no request of their own."""
        path = _account_path(await self._cached_number()) + "/transactions"
        while True:
            rows, has_transfers = await self._transactions(path)
            if len(rows) < MAX_ROWS:
                movements = transactions.day_movements(rows, self._clock()) if has_transfers else None
                return transactions.history(rows, movements)
            # The rows are unsorted, so those that were cut off may be the newest. Ask again for fewer days.
            if self._history_days == 1:
                raise self._client.api.bad_reply(f"GET {path}", f"one day has over {MAX_ROWS:,} transactions")
            self._history_days = max(1, self._history_days // 8)

    async def activity(self, cursor: str | None) -> ActivityPage:
        path = _account_path(await self._cached_number()) + "/transactions"
        return await self._activity_pages.page(path, cursor)

    async def valuations(self, after: UtcTime | None, before: UtcTime) -> ValuationPage:
        """Schwab's API has no route for what an account was once worth."""
        return ValuationPage()

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        return await self._data.prices_at(symbol, times)

    def updates(self) -> AsyncGenerator[StreamUpdate]:
        return stream.updates(self._client)

    def broker_orders(self) -> SchwabOrders:
        async def account_path(client: SchwabClient) -> str:
            return _account_path(await self._cached_number(client))

        return SchwabOrders(self._client, account_path, self._clock)

    async def _cached_number(self, client: SchwabClient | None = None) -> _AccountNumber:
        return await self._number_cache.one(None, lambda: self._fetch_number(client or self._client))

    async def _fetch_number(self, client: SchwabClient) -> _AccountNumber:
        """The login's only account, or the one that SCHWAB_ACCOUNT names. This also sets `stream_key`."""
        numbers = await client.get("/trader/v1/accounts/accountNumbers", list[_AccountNumber])
        client.api.account_keys.update(number.hash_value for number in numbers)
        if self._login.stream:
            # Schwab allows one stream for each login, so all of a login's accounts must arrive at the same key.
            lowest = min((number.account_number for number in numbers), default="")
            self.stream_key = f"schwab {lowest}"
        matching = [number for number in numbers if self._login.account in (None, number.account_number)]
        if len(matching) != 1:
            endings = self._client.api.redact(", ".join(f"…{number.account_number[-4:]}" for number in numbers))
            message = f"Set SCHWAB_ACCOUNT to one of this login's account numbers: {endings or 'none'}."
            raise Failure("unauthorized", message)
        return matching[0]

    async def _account(self, number: _AccountNumber, warnings: RowWarnings) -> tuple[_SecuritiesAccount, Positions]:
        reply = await self._client.get(_account_path(number), _AccountReply, {"fields": "positions"})
        securities = reply.securities_account
        rows = balances.without_funds_in_cash(securities.positions or (), Row(securities.current_balances))
        positions = read_positions(rows, warnings)
        await positions.add_greeks(self._data.contract_prices)
        return securities, positions

    async def _orders(self, number: _AccountNumber) -> tuple[list[Any], list[Notice]]:
        """The orders, and a warning for each reason why some may be missing."""
        reply = None
        if self._long_window_refused_on != self._today():
            reply = await self._orders_reply(number, ORDER_DAYS)
        notices = []
        if reply is None or reply.status == 400:
            reply = await self._orders_reply(number, FALLBACK_ORDER_DAYS)
            if reply.status == 200:  # so it was the window that Schwab refused
                self._long_window_refused_on = self._today()
            message = f"Schwab lists only {FALLBACK_ORDER_DAYS} days of orders, so older pending trades are missing."
            notices.append(Notice("orders_incomplete", message))
        orders = self._client.api.decode(reply, list[Any])
        if len(orders) >= MAX_ROWS:
            message = f"Schwab lists at most {MAX_ROWS:,} orders, so some pending trades may be missing."
            notices.append(Notice("odd_row", message))
        return orders, notices

    async def _orders_reply(self, number: _AccountNumber, days: int) -> Reply:
        start, end = self._window(days)
        query = {"fromEnteredTime": start, "toEnteredTime": end}
        return await self._client.get_reply(f"{_account_path(number)}/orders", query)

    async def _transactions(self, path: str) -> tuple[list[Any], bool]:
        """The rows, and whether transfers are among them.

        Client libraries send a list of types, but Schwab's specification promises only one at a time.
        """
        start, end = self._window(self._history_days)
        window = {"startDate": start, "endDate": end}
        if self._types_refused_on != self._today():
            reply = await self._client.get_reply(path, {"types": ",".join(TYPES), **window})
            if reply.status != 400:
                return self._client.api.decode(reply, list[Any]), True
        rows = await self._client.get(path, list[Any], {"types": "TRADE", **window})
        self._types_refused_on = self._today()
        return rows, False

    def _today(self) -> date:
        return NewYorkTime.at(self._clock()).date()

    def _window(self, days: int) -> tuple[str, str]:
        """The start and the end of a query for the last `days` days.

        It starts a minute late, to stay within what Schwab allows. It ends tomorrow, so that no difference between
        clocks hides the newest row.
        """
        now = self._clock()
        return query_time(now - days * DAY + 60), query_time(now + DAY)


def _account_path(number: _AccountNumber) -> str:
    return f"/trader/v1/accounts/{path_segment('hashValue', number.hash_value)}"
