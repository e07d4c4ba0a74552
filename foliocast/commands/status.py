"""`foliocast status`."""

import asyncio
import logging

from rich.console import Console
from rich.text import Text

from foliocast.commands.account_choice import connected_service
from foliocast.commands.account_names import AccountNames, ChosenAccount
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from mcp_gateway import answers
from portfolio.capping import capped
from portfolio.groups.service import AccountOrGroup, accounts_of
from portfolio.results import AnyRead
from schemas.errors import DatabaseUnavailable
from schemas.rules.history.times import When

log = logging.getLogger(__name__)

HALTS_SECONDS = 5.0


async def show(settings: Settings, account: str | None, at: When | None, *, as_json: bool) -> None:
    read: AnyRead
    async with connected_service(settings, account, as_json=as_json, needs_database=at is not None) as service:
        if at is None:
            read = await service.read(service.new_deadline())
        else:
            read = await service.history().read_at(at, service.new_deadline())
        most = settings.service.max_positions
        if as_json:
            json_lines.print_line(answers.EncodedStatus(read.snapshot, most).of(read).encode())
            return
        tables.print_read(capped(read.snapshot, most).snapshot, read.source, read.age_ms)
        if at is None and service.has_database:
            await _print_halts(service)


async def _print_halts(service: AccountOrGroup) -> None:
    """A snapshot does not say whether trading is halted. Only the database does."""
    from portfolio.orders.oversight import Oversight  # only now, since it loads SQLAlchemy

    accounts = accounts_of(service)
    try:
        async with asyncio.timeout(HALTS_SECONDS):
            halts = await Oversight(accounts[0].require_database(), "foliocast status").halts()
    except (DatabaseUnavailable, TimeoutError):
        log.warning(
            "Whether trading is halted is not known, since the database gave no answer. Run `foliocast doctor`."
        )
        return
    by_name = {}
    for account in accounts:
        account_id = account.token_check.known_id
        if account_id is not None:
            by_name[account.name or account_id] = ChosenAccount(account_id)
    shown_ids = {None, *(account.account_id for account in by_name.values())}
    own_halts = {account_id: halt for account_id, halt in halts.items() if account_id in shown_ids}
    for line in AccountNames(by_name).halt_lines(own_halts):
        Console(soft_wrap=True).print(Text(line, "bold red"))
