"""The past of an account whose platform has only the history route: as many trades as that route will give."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, urlencode

from schemas.activity import ActivityPage, Fill
from schemas.errors import Failure
from schemas.rules.assembly import RecentTrades
from schemas.snapshot import Trade

LIMITS = (1000, 100)
CURSOR = "history"
"""The route cannot go on from a place, so every page is all that it has."""


class LongHistory:
    """Asks the history route with the highest limit that it takes, and failing that as the five calls do."""

    def __init__(self, path: str, fetch: Callable[[str], Awaitable[RecentTrades]]) -> None:
        self._fetch = fetch
        self._paths = [*_with_higher_limits(path), path]
        """In the order in which they are tried. One that was refused where a later one was not is dropped."""

    @property
    def cost(self) -> int:
        """The most requests that `activity` takes."""
        return len(self._paths)

    async def activity(self) -> ActivityPage:
        trades = _oldest_first(await self._longest())
        return ActivityPage(fills=[Fill(trade=trade) for trade in trades], cursor=CURSOR)

    async def _longest(self) -> RecentTrades:
        paths = self._paths
        for place, path in enumerate(paths[:-1]):
            try:
                history = await self._fetch(path)
            except Failure as failure:
                if failure.code not in ("bad_backend_reply", "rejected"):
                    raise
                continue
            self._paths = paths[place:]
            return history
        history = await self._fetch(paths[-1])
        self._paths = paths[-1:]
        return history


def _with_higher_limits(path: str) -> list[str]:
    route, _, query = path.partition("?")
    arguments = parse_qsl(query, keep_blank_values=True)
    others = [(name, value) for name, value in arguments if name != "limit"]
    own = dict(arguments).get("limit", "")
    own_limit = int(own) if own.isdecimal() else 0
    return [f"{route}?{urlencode([*others, ('limit', limit)])}" for limit in LIMITS if limit > own_limit]


def _oldest_first(history: RecentTrades) -> list[Trade]:
    """Where no order is promised, trades of one time keep the direction that the list as a whole has."""
    trades = list(history.trades)
    if history.newest_first:
        return trades[::-1]
    if trades and trades[0].executed_at >= trades[-1].executed_at:
        trades.reverse()
    return sorted(trades, key=lambda trade: trade.executed_at)
