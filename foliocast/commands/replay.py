"""`foliocast replay`: a throwaway nats-server, the paper backend and the real worker, driven by a recording."""

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from rich.console import Console
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from backends.http import HttpPool
from backends.platform import PlatformBackend
from foliocast.process import serving
from foliocast.recordings import lines
from foliocast.recordings.player import Player
from foliocast.settings import Settings
from foliocast.stack import nats_server
from foliocast.terminal import tables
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
        async with _stage(settings, Path(folder)) as stage:
            for number, line in lines.read(path):
                try:
                    is_new = stage.player.apply(line)
                except lines.Impossible as error:
                    raise lines.at(path, number, error) from None
                if is_new:
                    await stage.announce(line.event)
                    if each:
                        results.write(await stage.snapshot(line.event.subject) + b"\n")
            if not stage.player.accounts:
                raise CommandFailed(f"{path} has no events.")
            for account_id in () if each else stage.player.accounts:
                results.write(await stage.snapshot(account_id) + b"\n")
        results.seek(0)
        for result in results:
            if as_json:
                sys.stdout.buffer.write(result)
            else:
                snapshot = wire.decode(result, Snapshot)
                tables.print_snapshot(snapshot, f"at {snapshot.account.as_of}", snapshot.account.as_of.timestamp())
                Console().line()


class _Stage:
    def __init__(self, player: Player, store: NatsStore, worker: WorkerApp, pool: HttpPool, url: str) -> None:
        self.player, self._store, self._worker, self._pool, self._url = player, store, worker, pool, url
        self._apps: dict[bytes, ASGIApp] = {}

    async def backend(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Each account has routes of its own, because it has prices of its own."""
        app = self._apps.get(dict(scope["headers"]).get(b"authorization", b""), Response(status_code=401))
        await app(scope, receive, send)

    async def announce(self, event: Event) -> None:
        account = self.player.accounts[event.subject]
        if (bearer := f"Bearer {account.token}".encode()) not in self._apps:
            self._apps[bearer] = PaperRoutes(self.player.db, account.prices, self.player.clock, lambda: None).app()
            await self._worker.add_account(
                AccountConfig(PlatformBackend(self._pool, self._url, account.token), 0, event.subject)
            )
        await self._store.publish(event)

    async def snapshot(self, account_id: str) -> bytes:
        """Built now, because another account's line may have moved the clock since this one's last event."""
        result = await self._store.refresh(account_id, RefreshRequest(max_age_s=0), TIMEOUT)
        if not isinstance(result, Snapshot):
            cause = result.message if isinstance(result, Problem) else "it does not answer."
            raise CommandFailed(f"The worker built no snapshot: {printable(cause)}")
        return wire.encode(result)


@contextlib.asynccontextmanager
async def _stage(settings: Settings, folder: Path) -> AsyncIterator[_Stage]:
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(nats_server.throwaway(settings, folder))
        options = NatsOptions(urls=(url,), names=Names("foliocast"))
        db = stack.enter_context(contextlib.closing(database.connect(folder / "paper.db", durable=False)))
        store, pool, listener = (
            NatsStore(NatsConnection(options, "replay", timeout=TIMEOUT)),
            HttpPool(),
            serving.listen("127.0.0.1", 0),
        )
        worker = WorkerApp(options, WorkerOptions(keep_warm=0, timeout=TIMEOUT))
        stage = _Stage(Player(db), store, worker, pool, serving.origin(listener))
        await stack.enter_async_context(serving.serving(stage.backend, listener))
        stack.push_async_callback(pool.close)
        stack.push_async_callback(store.connection.close)
        started = asyncio.Event()
        working = asyncio.create_task(worker.run([], on_started=started.set))
        stack.push_async_callback(asyncio.wait, [working])
        stack.callback(working.cancel)
        await started.wait()
        await store.connection.open()
        yield stage
