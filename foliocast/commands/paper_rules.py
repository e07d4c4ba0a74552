"""The rules that the database holds for the paper accounts in `FOLIOCAST_HOME`."""

import asyncio

from backends.origin import stored_backend
from backends.protocol import ServerInfo
from foliocast.commands.oversight_access import opened, read_oversight_settings
from foliocast.home.databases import paper_database
from foliocast.settings import Settings, database_url
from paper_backend.repository.books import BooksRepository
from schemas.errors import CommandFailed
from schemas.order_rules import OrderRules

PATIENCE = 5.0


async def stored_rules(settings: Settings) -> dict[str, OrderRules]:
    """By account id, for those that have any. It starts nothing. Raises `CommandFailed`."""
    if settings.database_url is None:
        return {}
    access = read_oversight_settings(settings.environ)
    path = database_url.sqlite_path(access.database_url)
    if path is not None and not path.exists():
        return {}
    with paper_database(settings.paper_path) as db:
        backend = stored_backend(ServerInfo("", ledger_id=BooksRepository(db).ledger_id()))
    try:
        async with opened(access) as oversight, asyncio.timeout(PATIENCE):
            found = await oversight.rules()
    except TimeoutError:
        raise CommandFailed("The database did not answer in time.") from None
    return {owner.account_id: rules for owner, rules in found.items() if owner.backend == backend and rules.any_set}
