"""The five calls: all of them or none."""

from backends.protocol import Backend
from runtime.tasks import together
from schemas.assembly import History, Holdings


async def fetch(backend: Backend) -> tuple[Holdings, History]:
    return await together(backend.holdings(), backend.history())


async def fetch_in_order(backend: Backend) -> tuple[Holdings, History]:
    """The history last, so that it shows any trade that fell between the other calls."""
    return await backend.holdings(), await backend.history()
