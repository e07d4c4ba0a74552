"""The five calls that describe an account: balances, stocks, options, pending trades and history.

If one call fails, the whole fetch fails.
"""

import contextlib
import logging
from collections.abc import Iterator

from backends.origin import origin_of
from backends.protocol import Backend
from runtime.tasks import together
from schemas.errors import Failure
from schemas.events import EventMark
from schemas.rules.assembly import AccountReplies, RecentTrades, assemble
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from schemas.wire import UnusableNumber

log = logging.getLogger(__name__)


async def fetch(backend: Backend) -> tuple[AccountReplies, RecentTrades]:
    """Make all five calls at once."""
    return await together(backend.holdings(), backend.history())


async def fetch_in_order(backend: Backend) -> tuple[AccountReplies, RecentTrades]:
    """Ask for the history last, so that it shows any trade that fell between the other calls."""
    holdings = await backend.holdings()
    history = await backend.history()
    return holdings, history


async def fetch_snapshot(
    backend: Backend, *, began: UtcTime, ttl: float, event: EventMark | None, history_last: bool = False
) -> Snapshot:
    """One round of calls, as a snapshot that is not yet verified. Whatever goes wrong is raised as a `Failure`."""
    with bugs_as_failures():
        if history_last:
            holdings, history = await fetch_in_order(backend)
        else:
            holdings, history = await fetch(backend)
        return assemble(holdings, history, began=began, ttl=ttl, event=event, origin=origin_of(backend.server))


@contextlib.contextmanager
def bugs_as_failures() -> Iterator[None]:
    """A reply that no adapter foresaw must be answered and backed off from, like any other that cannot be used."""
    try:
        yield
    except Failure:
        raise
    except UnusableNumber as error:
        raise Failure("bad_backend_reply", f"The backend's figures cannot be totalled: {error}.") from None
    except Exception as error:
        log.exception("A backend's reply hit a bug.")
        message = f"foliocast could not use the backend's reply ({type(error).__name__}). The log has the details."
        raise Failure("bad_backend_reply", message) from None
