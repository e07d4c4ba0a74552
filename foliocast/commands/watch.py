"""`foliocast watch`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from rich.console import Console
from rich.live import Live

from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from foliocast.terminal.live_view import LiveView
from portfolio.service import AccountService
from runtime.tasks import first_of, together
from schemas import wire
from schemas.errors import Failure, printable
from schemas.rules.freshness import from_the_future
from schemas.snapshot import Snapshot

log = logging.getLogger(__name__)

READ_EVERY = 5.0
"""The most often that an expired snapshot is read again. Without a worker, each such read costs five calls."""
REDRAW_EVERY = 0.2


async def watch(settings: Settings, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_account()  # refuses several accounts before anything starts
    async with contextlib.aclosing(Connector(settings)) as connector:
        while True:
            connections = await connector.open()
            await first_of(_show(connections.own_service, as_json=as_json), connector.until_token_changes())


async def _show(service: AccountService, *, as_json: bool) -> None:
    console = Console()
    if as_json:
        await _SnapshotFeed(service, _print_json, _log_error).run()
    elif console.is_terminal:
        await _show_live(service, console)
    else:
        await _SnapshotFeed(service, _print_tables, _log_error).run()


async def _show_live(service: AccountService, console: Console) -> None:
    logging.disable(logging.WARNING)  # the view shows trouble itself, and a log line would tear it
    view = LiveView(time.time)

    def show_error(text: str) -> None:
        view.trouble = text

    with Live(view, console=console, screen=True, auto_refresh=False) as live:

        async def keep_drawing() -> None:
            while True:
                await asyncio.sleep(REDRAW_EVERY)
                live.refresh()

        await together(_SnapshotFeed(service, view.show, show_error).run(), keep_drawing())


class _SnapshotFeed:
    """Each snapshot once: from the bucket, and from a read whenever the bucket's has expired."""

    def __init__(
        self, service: AccountService, on_snapshot: Callable[[Snapshot], None], on_error: Callable[[str], None]
    ) -> None:
        self._service = service
        self._on_snapshot = on_snapshot
        self._on_error = on_error
        self._last: Snapshot | None = None

    async def run(self) -> None:
        while self._last is None:
            if not await self._read():
                await asyncio.sleep(READ_EVERY)
        account_id = self._last.account.account_id
        await together(self._follow(account_id), self._keep_fresh(account_id))

    async def _follow(self, account_id: str) -> None:
        async with contextlib.aclosing(self._service.watch(account_id)) as snapshots:
            async for snapshot in snapshots:
                if self._service.is_own(snapshot):
                    self._show_if_newer(snapshot)
                else:
                    await self._read()  # which finds out whose it is

    async def _keep_fresh(self, account_id: str) -> None:
        while True:
            await self._service.keep_warm(account_id)
            await asyncio.sleep(1)
            if await self._service.token_check.refused():
                raise Failure("unauthorized", "The backend no longer takes the token (TRADING_TOKEN).")
            if self._last and not _is_fresh(self._last):
                await self._read()
                await asyncio.sleep(READ_EVERY - 1)

    async def _read(self) -> bool:
        """Whether it succeeded. Only a refused token ends the command."""
        try:
            read = await self._service.read(self._service.new_deadline())
        except Failure as failure:
            if failure.code == "unauthorized":
                raise
            self._on_error(printable(f"{failure.code}: {failure}"))
            return False
        self._show_if_newer(read.snapshot)
        return True

    def _show_if_newer(self, snapshot: Snapshot) -> None:
        last = self._last
        if last and snapshot.freshness.built_at == last.freshness.built_at:
            return
        # After the clock is set back, a newer snapshot has an earlier time.
        if last is None or snapshot.freshness.built_at > last.freshness.built_at or _predates_clock_step(last):
            self._last = snapshot
            self._on_snapshot(snapshot)


def _predates_clock_step(snapshot: Snapshot) -> bool:
    return from_the_future(snapshot.freshness, time.time())


def _is_fresh(snapshot: Snapshot) -> bool:
    return time.time() <= snapshot.freshness.fresh_until.timestamp() and not _predates_clock_step(snapshot)


def _print_json(snapshot: Snapshot) -> None:
    json_lines.print_line(wire.encode(snapshot))


def _print_tables(snapshot: Snapshot) -> None:
    tables.print_snapshot(snapshot, f"at {snapshot.account.as_of}", time.time())
    print(flush=True)


def _log_error(text: str) -> None:
    log.warning("%s", text)
