"""The five calls: all of them or none."""

from backends.protocol import Backend
from runtime.tasks import together
from schemas.rules.assembly import Holdings, RecentTrades


async def fetch(backend: Backend) -> tuple[Holdings, RecentTrades]:
    return await together(backend.holdings(), backend.history())


async def fetch_in_order(backend: Backend) -> tuple[Holdings, RecentTrades]:
    """The history last, so that it shows any trade that fell between the other calls."""
    return await backend.holdings(), await backend.history()
