"""`foliocast replay`: a throwaway nats-server, the paper backend and the real worker, driven by a recording."""

import asyncio
import contextlib
import sqlite3
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from rich.console import Console
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from backends.http import HttpPool
from backends.platform import PlatformBackend
from foliocast.process import serving
from foliocast.recordings import lines
from foliocast.recordings.player import ApplyResult, Player
from foliocast.settings import Settings
from foliocast.stack import nats_server
from foliocast.terminal import json_lines, tables
from paper_backend import database
from paper_backend.app import PaperRoutes
from schemas import wire
from schemas.errors import CommandFailed, Problem, printable
from schemas.events import Event
from schemas.names import Names
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from snapshot_store import NatsConnection, NatsOptions, NatsStore
from worker import AccountConfig, WorkerApp, WorkerOptions

TIMEOUT = 60.0


async def replay(settings: Settings, path: Path, *, as_json: bool, each: bool) -> None:
    # Snapshots wait in a file until the last line has been applied, so that a broken recording prints none.
    with tempfile.TemporaryDirectory(prefix="foliocast-replay-") as folder, tempfile.TemporaryFile() as results:
        async with _running_services(settings, Path(folder)) as services:
            await _play(path, services, results, each=each)
        results.seek(0)
        for result in results:
            _print(result, as_json=as_json)


async def _play(path: Path, services: "_ReplayServices", results: IO[bytes], *, each: bool) -> None:
    """Write a snapshot after each event, or one for each account at the end, as lines of JSON."""
    player = services.player
    for number, line in lines.read(path):
        try:
            result = player.apply(line)
        except lines.InvalidLine as error:
            raise CommandFailed(lines.with_location(path, number, str(error))) from None
        except sqlite3.OperationalError as error:
            raise CommandFailed(f"Cannot write to the disk at {tempfile.gettempdir()}: {error}.") from None
        if result is ApplyResult.DUPLICATE:
            continue
        await services.publish(line.event)
        if each:
            results.write(await services.snapshot(line.event.subject) + b"\n")
    if not player.accounts:
        raise CommandFailed(f"{path} has no events.")
    if not each:
        for account_id in player.accounts:
            results.write(await services.snapshot(account_id) + b"\n")


def _print(encoded_snapshot: bytes, *, as_json: bool) -> None:
    if as_json:
        json_lines.print_line(encoded_snapshot.rstrip())
        return
    snapshot = wire.decode(encoded_snapshot, Snapshot)
    as_of = snapshot.account.as_of
    tables.print_snapshot(snapshot, f"at {as_of}", as_of.timestamp())
    Console().line()


class _ReplayServices:
    """The paper backend, the store and the worker that turn the player's accounts into snapshots."""

    def __init__(self, player: Player, store: NatsStore, worker: WorkerApp, pool: HttpPool, backend_url: str) -> None:
        self.player = player
        self._store = store
        self._worker = worker
        self._pool = pool
        self._backend_url = backend_url
        self._apps_by_authorization: dict[bytes, ASGIApp] = {}

    async def backend(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The paper backend, as an ASGI app. Each account has routes of its own, because it has prices of its own."""
        authorization = dict(scope["headers"]).get(b"authorization", b"")
        app = self._apps_by_authorization.get(authorization, Response(status_code=401))
        await app(scope, receive, send)

    async def publish(self, event: Event) -> None:
        """Before an account's first event, begin to serve the account and give it to the worker."""
        account = self.player.accounts[event.subject]
        authorization = f"Bearer {account.token}".encode()
        if authorization not in self._apps_by_authorization:
            # A recording's lines need not be in the order of their times.
            routes = PaperRoutes(
                self.player.db, account.prices, self.player.clock, changed=lambda: None, history_order="time"
            )
            self._apps_by_authorization[authorization] = routes.app()
            backend = PlatformBackend(self._pool, self._backend_url, account.token)
            await self._worker.add_account(AccountConfig(backend, 0, event.subject))
        await self._store.publish(event)

    async def snapshot(self, account_id: str) -> bytes:
        """Built now, because another account's line may have moved the clock since this one's last event."""
        result = await self._store.refresh(account_id, RefreshRequest(max_age_s=0), TIMEOUT)
        if not isinstance(result, Snapshot):
            cause = result.message if isinstance(result, Problem) else "it does not answer."
            raise CommandFailed(f"The worker built no snapshot: {printable(cause)}")
        return wire.encode(result)


@contextlib.asynccontextmanager
async def _running_services(settings: Settings, folder: Path) -> AsyncIterator[_ReplayServices]:
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(nats_server.throwaway(settings, folder))
        options = NatsOptions(urls=(url,), names=Names("foliocast"))
        db = stack.enter_context(contextlib.closing(database.connect(folder / "paper.db", durable=False)))
        store = NatsStore(NatsConnection(options, "replay", timeout=TIMEOUT))
        pool = HttpPool()
        stack.push_async_callback(pool.close)
        listener = stack.enter_context(serving.listen("127.0.0.1", 0))
        worker = WorkerApp(options, WorkerOptions(keep_warm=0, timeout=TIMEOUT))
        services = _ReplayServices(Player(db), store, worker, pool, serving.origin(listener))
        await stack.enter_async_context(serving.serving(services.backend, listener))
        stack.push_async_callback(store.connection.close)
        started = asyncio.Event()
        working = asyncio.create_task(worker.run([], on_started=started.set))
        # Callbacks run in reverse, so the worker is cancelled and then awaited.
        stack.push_async_callback(asyncio.wait, [working])
        stack.callback(working.cancel)
        await started.wait()
        await store.connection.open()
        yield services
