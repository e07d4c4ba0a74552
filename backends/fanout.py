"""The five calls that describe an account: balances, stocks, options, pending trades and history.

If one call fails, the whole fetch fails.
"""

from backends.protocol import Backend
from runtime.tasks import together
from schemas.rules.assembly import AccountReplies, RecentTrades


async def fetch(backend: Backend) -> tuple[AccountReplies, RecentTrades]:
    """Make all five calls at once."""
    return await together(backend.holdings(), backend.history())


async def fetch_in_order(backend: Backend) -> tuple[AccountReplies, RecentTrades]:
    """Ask for the history last, so that it shows any trade that fell between the other calls."""
    holdings = await backend.holdings()
    history = await backend.history()
    return holdings, history
