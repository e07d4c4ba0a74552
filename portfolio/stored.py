"""Using the database within a call's deadline."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from backends.origin import account_ref
from portfolio.deadline import Deadline
from schemas.account_ref import AccountRef
from schemas.errors import DatabaseUnavailable, Failure
from schemas.snapshot import Snapshot


@contextlib.asynccontextmanager
async def database_failures(deadline: Deadline) -> AsyncIterator[None]:
    """Inside the block, a database that fails or is too slow raises a `Failure`."""
    try:
        async with asyncio.timeout(deadline.left()):
            yield
    except TimeoutError:
        raise Failure("backend_unavailable", "The database did not answer in time. Try again shortly.") from None
    except DatabaseUnavailable as error:
        raise Failure("backend_unavailable", f"{error} portfolio_status does not need it.") from None


def stored_account(snapshot: Snapshot) -> AccountRef:
    """The snapshot's account, as the database knows it."""
    account = account_ref(snapshot)
    if account is None:
        raise Failure("unsupported", "The workers are of version 0.1.0, which has no history or alerts. Upgrade them.")
    return account
