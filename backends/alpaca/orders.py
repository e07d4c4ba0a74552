"""Finding every order at Alpaca that can still trade.

The list of open orders is not enough. Once a bracket's entry has filled, that list has neither exit when it is nested,
and lacks the held stop when it is flat. The list of all orders has both, but grows with the account's past.

So only the newest page of all orders is read. If there are older ones, the flat list of open orders shows which of them
matter, and the list of all orders is read again only at the times when those were submitted. An order that has ended
never trades again, so that search is skipped while the last reading shows that all the older ones have ended.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from backends.alpaca.client import MAX_PAGES, AlpacaClient
from backends.alpaca.pending import has_ended, is_spread
from backends.api_client import Query
from backends.brokerage.rows import Row
from schemas.errors import printable
from schemas.snapshot import Notice
from schemas.times import UtcTime

ORDERS_PER_PAGE = 500
MAX_SEARCHES = 5
"""The most pages that one rebuild reads in search of old orders' legs."""

_ALL: Query = {"status": "all", "nested": "true"}
_OPEN: Query = {"status": "open", "nested": "false"}


class FoundOrders(NamedTuple):
    """Orders with their legs nested, among which are all that can still trade, unless a warning says otherwise."""

    rows: list[Row]
    warnings: list[Notice]


class _Seen(NamedTuple):
    """What a reading tells the next one."""

    newest_ids: set[str]
    """Of the newest page."""
    unended: list[Row]

    def only_ended_orders_precede(self, page: Sequence[Row]) -> bool:
        """If the page's oldest order was seen, then so was every older one that could still trade."""
        return page[-1].text("id") in self.newest_ids and not _not_among(self.unended, page)


class OpenOrders:
    """Reads an account's orders, and says how many requests to allow for that."""

    def __init__(self, client: AlpacaClient) -> None:
        self._client = client
        self._seen = _Seen(set(), [])
        self._requests = 1
        """What the last reading took."""
        self.cost = 1
        """What to budget for the next: that number, plus the last reading's requests that were not foreseen."""

    async def read(self) -> FoundOrders:
        reading = _Reading(self._client)
        newest = await reading.newest()
        if _is_full(newest) and not self._seen.only_ended_orders_precede(newest):
            found = await reading.with_older(newest)
        else:
            found = FoundOrders(newest, [])
        self._seen = _Seen(_ids(newest), [order for order in found.rows if not has_ended(order)])
        self.cost = reading.requests + max(0, reading.requests - self._requests)
        self._requests = reading.requests
        return found


class _Reading:
    """The requests of one reading of the orders, and their count."""

    def __init__(self, client: AlpacaClient) -> None:
        self._client = client
        self.requests = 0

    async def newest(self) -> list[Row]:
        return await self._page(_ALL)

    async def with_older(self, newest: Sequence[Row]) -> FoundOrders:
        older = _not_among(await self._open_orders(), newest)
        groups, unfinished = await self._find_groups([order for order in older if _is_in_group(order)])
        warnings = [_incomplete(unfinished)] if unfinished else []
        return FoundOrders([*newest, *groups, *_not_among(older, groups)], warnings)

    async def _open_orders(self) -> list[Row]:
        orders: list[Row] = []
        query = _OPEN
        for _ in range(MAX_PAGES):
            page = await self._page(query)
            orders += page
            if len(page) < ORDERS_PER_PAGE:
                return orders
            query = {**_OPEN, "before_order_id": page[-1].text("id")}
        raise self._client.trading.bad_reply("GET /v2/orders", f"it has over {MAX_PAGES} pages")

    async def _find_groups(self, members: Sequence[Row]) -> tuple[list[Row], Sequence[Row]]:
        """The nested orders that hold these, which are newest first; and those for which the searches ran out."""
        groups: list[Row] = []
        last_read = None
        for _ in range(MAX_SEARCHES):
            if not members:
                break
            page = await self._page({**_ALL, **_symbol_filter(members), **_search_start(members[0], last_read)})
            wanted = _ids(members)
            groups += [order for order in page if _ids([order]) & wanted]
            if not _is_full(page):
                return groups, []  # there are no older orders, so no leg is hidden among them
            members = _not_among(members, page)
            last_read = page[-1]
        return groups, members

    async def _page(self, query: Query) -> list[Row]:
        self.requests += 1
        return [
            Row(fields) for fields in await self._client.get_list("/v2/orders", {**query, "limit": ORDERS_PER_PAGE})
        ]


def _is_full(page: Sequence[Row]) -> bool:
    """Whether older orders may follow. Nested legs are counted, since Alpaca may count them toward its limit."""
    return len(page) + sum(len(order.children("legs")) for order in page) >= ORDERS_PER_PAGE


def _is_in_group(order: Row) -> bool:
    return order.text("order_class") not in ("", "simple")


def _ids(orders: Iterable[Row]) -> set[str]:
    """Of these orders and of their legs."""
    return {row.text("id") for order in orders for row in (order, *order.children("legs"))}


def _not_among(orders: Iterable[Row], nested: Iterable[Row]) -> list[Row]:
    known = _ids(nested)
    return [order for order in orders if order.text("id") not in known]


def _symbol_filter(members: Sequence[Row]) -> Query:
    """A spread has no symbol of its own, so a filter would hide it."""
    if any(is_spread(order) for order in members):
        return {}
    return {"symbols": ",".join(sorted({order.text("symbol") for order in members}))}


def _search_start(member: Row, last_read: Row | None) -> Query:
    """Where the next page begins. A group's first order was submitted no later than any `member` of it.

    The page begins at the member's time, which skips all newer orders, unless the last page has already gone past that.
    """
    submitted = member.time("submitted_at", UtcTime)
    if last_read:
        reached = last_read.time("submitted_at", UtcTime)
        if not (submitted and reached) or reached <= submitted:
            return {"before_order_id": last_read.text("id")}
    if submitted is None:
        return {}
    until = submitted + timedelta(seconds=2)  # the end is exclusive, and cut to seconds
    return {"until": f"{until:%Y-%m-%dT%H:%M:%SZ}"}


def _incomplete(members: Iterable[Row]) -> Notice:
    symbols = printable(", ".join(sorted({order.text("symbol") or "a spread" for order in members})))
    message = f"Old orders in {symbols} lie behind too many closed ones, so their stops may be missing here."
    return Notice("orders_incomplete", f"{message} Check them at Alpaca.")
