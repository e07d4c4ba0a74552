"""For a command that reads the account or the group that the settings name, or the one in its `--account`."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from foliocast.terminal import json_lines
from portfolio.groups.service import AccountOrGroup
from portfolio.results import no_database
from schemas import wire
from schemas.errors import Failure, Misconfigured

if TYPE_CHECKING:
    from foliocast.bootstrap.connections import Connections


@contextlib.asynccontextmanager
async def connected_service(
    settings: Settings, account: str | None, *, as_json: bool, needs_database: bool = False
) -> AsyncIterator[AccountOrGroup]:
    """With `as_json`, a `Failure` in the block is also printed as a tool would answer it."""
    settings.require_backend()
    settings.own_scope(account)  # refuses several accounts before anything starts
    if needs_database and settings.database_url is None:
        if as_json:
            json_lines.print_line(wire.encode(no_database().reply()))
        raise Misconfigured(str(no_database()))
    async with contextlib.aclosing(Connector(settings)) as connector:
        connections = await connector.open()
        try:
            yield await selected_service(connections, account)
        except Failure as failure:
            if as_json:
                json_lines.print_line(wire.encode(failure.reply()))
            raise


async def selected_service(connections: "Connections", account: str | None) -> AccountOrGroup:
    """Raises `Misconfigured` if `account` is none that the settings reach."""
    scope = connections.service_of(connections.settings.own_scope(account))
    if account is None or (not scope.is_group and connections.settings.account_named(account)):
        return scope
    try:
        return await scope.select(account, scope.new_deadline(), "--account")
    except Failure as failure:
        if failure.code == "invalid_request":
            raise Misconfigured(str(failure)) from None
        raise
