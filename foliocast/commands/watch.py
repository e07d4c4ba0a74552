"""`foliocast watch`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live

from foliocast.bootstrap.connector import Connector
from foliocast.commands.account_choice import selected_service
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from foliocast.terminal.live_view import LiveView
from portfolio.follower import AccountFollower
from portfolio.groups.follower import GroupFollower
from portfolio.groups.service import AccountOrGroup
from runtime.tasks import first_of, together
from schemas import wire
from schemas.errors import Failure, printable
from schemas.groups import AnySnapshot

log = logging.getLogger(__name__)

REDRAW_EVERY = 0.2


async def watch(settings: Settings, account: str | None, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_scope(account)  # refuses several accounts before anything starts
    async with contextlib.aclosing(Connector(settings)) as connector:
        while True:
            service = await selected_service(await connector.open(), account)
            await first_of(_show(service, as_json=as_json), connector.until_token_changes())


async def _show(service: AccountOrGroup, *, as_json: bool) -> None:
    console = Console()
    if as_json:
        await _follow(service, _print_json, _log_error)
    elif console.is_terminal:
        await _show_live(service, console)
    else:
        await _follow(service, _print_tables, _log_error)


async def _show_live(service: AccountOrGroup, console: Console) -> None:
    logging.disable(logging.WARNING)  # the view shows trouble itself, and a log line would tear it
    view = LiveView(time.time)

    def show_error(failure: Failure) -> None:
        view.trouble = _described(failure)

    with Live(view, console=console, screen=True, auto_refresh=False) as live:

        async def keep_drawing() -> None:
            while True:
                await asyncio.sleep(REDRAW_EVERY)
                live.refresh()

        await together(_follow(service, view.show, show_error), keep_drawing())


async def _follow(
    service: AccountOrGroup, on_snapshot: Callable[[AnySnapshot], None], on_error: Callable[[Failure], None]
) -> None:
    if service.is_group:
        await GroupFollower(service, on_snapshot, on_error).run()
    else:
        await AccountFollower(service, on_snapshot, on_error).run()


def _print_json(snapshot: AnySnapshot) -> None:
    json_lines.print_line(wire.encode(snapshot))


def _print_tables(snapshot: AnySnapshot) -> None:
    tables.print_snapshot(snapshot, f"at {snapshot.account.as_of}", time.time())
    print(flush=True)


def _log_error(failure: Failure) -> None:
    log.warning("%s", _described(failure))


def _described(failure: Failure) -> str:
    return printable(f"{failure.code}: {failure}")
