"""`/healthz` and `/readyz`, which answer as a worker's and a gateway's do, and need no token."""

import logging
import sqlite3
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from paper_backend.errors import RequestRefused
from paper_backend.guards import Guard
from paper_backend.repository.accounts import AccountRepository

log = logging.getLogger(__name__)


class HealthRoutes:
    """Tells a supervisor whether the process answers, and whether its database does."""

    def __init__(self, db: sqlite3.Connection, guards: Sequence[Guard]) -> None:
        self._accounts = AccountRepository(db)
        self._guards = guards

    async def alive(self, request: Request) -> Response:
        """It leaves the database out, because a restart would put an empty one in the place of one that is lost."""
        return PlainTextResponse("alive\n")

    async def ready(self, request: Request) -> Response:
        try:
            for guard in self._guards:
                guard.check()
            self._accounts.first()
        except (RequestRefused, sqlite3.DatabaseError) as error:
            log.warning("The paper backend is not ready: %s", error)
            return PlainTextResponse("not ready\n", 503)
        return PlainTextResponse("ready\n")
