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
from foliocast.terminal import tables
from foliocast.terminal.live_view import LiveView
from mcp_gateway.desk import Desk
from portfolio.deadline import Deadline
from runtime.tasks import together
from schemas import wire
from schemas.errors import Failure, printable
from schemas.snapshot import Snapshot

log = logging.getLogger(__name__)

READ_EVERY = 5.0
"""The most often that an expired snapshot is read again. Without a worker, each such read costs five calls."""


async def watch(settings: Settings, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_account()
    console = Console()
    async with contextlib.aclosing(Connector(settings)) as connector:
        desk = (await connector.open()).own_desk
        if as_json or not console.is_terminal:
            await _Feed(desk, _print_json if as_json else _print_tables, lambda text: log.warning("%s", text)).run()
            return
        logging.disable(logging.WARNING)  # the view shows trouble itself, and a log line would tear it
        view = LiveView(time.time)
        with Live(view, console=console, screen=True, auto_refresh=False) as live:
            feeding = asyncio.create_task(_Feed(desk, view.show, lambda text: setattr(view, "trouble", text)).run())
            try:
                while not (await asyncio.wait([feeding], timeout=0.2))[0]:
                    live.refresh()
                feeding.result()
            finally:
                feeding.cancel()


class _Feed:
    """Each snapshot once: from the bucket, and from a read whenever the bucket's has expired."""

    def __init__(self, desk: Desk, show: Callable[[Snapshot], None], complain: Callable[[str], None]) -> None:
        self._desk, self._show, self._complain = desk, show, complain
        self._last: Snapshot | None = None

    async def run(self) -> None:
        while self._last is None:
            if not await self._read():
                await asyncio.sleep(READ_EVERY)
        account_id = self._last.account.account_id
        await together(self._follow(account_id), self._keep_fresh(account_id))

    async def _follow(self, account_id: str) -> None:
        async with contextlib.aclosing(self._desk.store.watch(account_id)) as snapshots:
            async for snapshot in snapshots:
                self._take(snapshot)

    async def _keep_fresh(self, account_id: str) -> None:
        while True:
            await self._desk.store.keep_warm(account_id)
            await asyncio.sleep(1)
            if await self._desk.identity.refused():
                raise Failure("unauthorized", "The backend no longer takes the token (TRADING_TOKEN).")
            if self._last and time.time() > self._last.freshness.fresh_until.timestamp():
                await self._read()
                await asyncio.sleep(READ_EVERY - 1)

    async def _read(self) -> bool:
        try:
            self._take(
                (await self._desk.read(Deadline.starting(time.time(), self._desk.policy.timeout))).prepared.snapshot
            )
        except Failure as failure:
            if failure.code == "unauthorized":
                raise
            self._complain(printable(f"{failure.code}: {failure}"))
            return False
        return True

    def _take(self, snapshot: Snapshot) -> None:
        if self._last is None or snapshot.freshness.built_at > self._last.freshness.built_at:
            self._last = snapshot
            self._show(snapshot)


def _print_json(snapshot: Snapshot) -> None:
    print(wire.encode(snapshot).decode(), flush=True)


def _print_tables(snapshot: Snapshot) -> None:
    tables.print_snapshot(snapshot, f"at {snapshot.account.as_of}", time.time())
    print(flush=True)
