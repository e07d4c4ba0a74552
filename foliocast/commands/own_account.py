"""For a command that asks one question of the account that the settings name."""

import contextlib
from collections.abc import AsyncIterator

from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from foliocast.terminal import json_lines
from portfolio.results import no_database
from portfolio.service import AccountService
from schemas import wire
from schemas.errors import Failure, Misconfigured


@contextlib.asynccontextmanager
async def own_service(
    settings: Settings, *, as_json: bool, needs_database: bool = False
) -> AsyncIterator[AccountService]:
    """With `as_json`, a `Failure` in the block is also printed as a tool would answer it."""
    settings.require_backend()
    settings.own_account()  # refuses several accounts before anything starts
    if needs_database and settings.database_url is None:
        if as_json:
            json_lines.print_line(wire.encode(no_database().reply()))
        raise Misconfigured(str(no_database()))
    async with contextlib.aclosing(Connector(settings)) as connector:
        connections = await connector.open()
        try:
            yield connections.own_service
        except Failure as failure:
            if as_json:
                json_lines.print_line(wire.encode(failure.reply()))
            raise
