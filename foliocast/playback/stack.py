"""A throwaway nats-server, the paper backend and the real worker, which turn played accounts into snapshots."""

import asyncio
import contextlib
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from backends.http import HttpPool
from backends.platform import PlatformBackend
from database.access import Database
from foliocast.playback.past import PlayedPast
from foliocast.playback.player import ApplyResult, Player
from foliocast.process import serving
from foliocast.recordings import reading
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import Line
from foliocast.settings import Settings
from foliocast.settings.database_url import EMBEDDED_FILE, sqlite_url
from foliocast.stack import nats_server
from paper_backend import database
from paper_backend.app import PaperRoutes
from paper_backend.simulated import SimulatedPrices
from schemas.errors import CommandFailed, Problem, printable
from schemas.names import Names
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from snapshot_store import NatsConnection, NatsOptions, NatsStore
from worker import AccountConfig, WorkerApp, WorkerOptions

NAMESPACE = "foliocast"
TIMEOUT = 60.0
LINES_BETWEEN_PAUSES = 20
"""Playing never waits, so it lets the event loop run now and then, to answer NATS's pings and to see a signal."""


class PlayedStack:
    """Serves the player's accounts. `running` makes one."""

    def __init__(
        self,
        player: Player,
        store: NatsStore,
        worker: WorkerApp,
        pool: HttpPool,
        *,
        nats_url: str,
        backend_url: str,
        database_url: str,
    ) -> None:
        self.player = player
        self.store = store
        self.nats_url = nats_url
        self.backend_url = backend_url
        self.database_url = database_url
        self.traded = asyncio.Event()
        """Set after each request to the backend that may have put an event in the outbox."""
        self._worker = worker
        self._pool = pool
        self._apps_by_token: dict[str, ASGIApp] = {}
        # It only ever answers 401, so its prices and its clock do not matter.
        self._app_for_unknown_tokens = PaperRoutes(
            player.db, SimulatedPrices(time.time), time.time, self.traded.set, catches_up=False
        ).app()

    async def backend(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The paper backend, as an ASGI app. Each account has routes of its own, because it has prices of its own."""
        authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
        token = authorization.partition(" ")[2].strip()
        await self._apps_by_token.get(token, self._app_for_unknown_tokens)(scope, receive, send)

    async def play(self, path: Path) -> AsyncIterator[Line]:
        """Apply a file's lines, and yield each that was no repeat. Raises `CommandFailed`."""
        for number, line in reading.read(path):
            try:
                result = self.player.apply(line)
            except InvalidLine as error:
                raise CommandFailed(reading.with_location(path, number, str(error))) from None
            if result is ApplyResult.APPLIED:
                yield line
            if number % LINES_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        if not self.player.accounts:
            raise CommandFailed(f"{path} has no events.")

    async def serve(self, account_id: str) -> None:
        """Give the account its routes, and give it to the worker, unless that has been done."""
        account = self.player.accounts[account_id]
        if account.token in self._apps_by_token:
            return
        market = account.market
        past = PlayedPast() if self.player.announces else None
        # A recording's lines need not be in the order of their times.
        routes = PaperRoutes(
            self.player.db, market, market.clock, self.traded.set, history_order="time", catches_up=False, past=past
        )
        self._apps_by_token[account.token] = routes.app()
        backend = PlatformBackend(self._pool, self.backend_url, account.token)
        await self._worker.add_account(AccountConfig(backend, 0, account_id))

    async def snapshot(self, account_id: str, *, max_age: float | None = None) -> Snapshot:
        """One that covers the account's events so far, and is in the bucket. Raises `CommandFailed`."""
        await self.serve(account_id)
        request = RefreshRequest(max_age_s=max_age, must_store=True)
        result = await self.store.refresh(account_id, request, TIMEOUT)
        if isinstance(result, Problem):
            # The worker retries a failed rebuild by itself, so this failure may be of calls from before the last line.
            result = await self.store.refresh(account_id, request, TIMEOUT)
        if not isinstance(result, Snapshot):
            cause = result.message if isinstance(result, Problem) else "it does not answer."
            raise CommandFailed(f"The worker built no snapshot: {printable(cause)}")
        return result


@contextlib.asynccontextmanager
async def running(settings: Settings, name: str, *, announces: bool) -> AsyncIterator[PlayedStack]:
    """A stack with no accounts yet, in a folder that is deleted afterwards. `name` is the command's.

    One that `announces` is for others to use, so it also keeps a history.
    """
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix=f"foliocast-{name}-")))
        url = await exits.enter_async_context(nats_server.throwaway(settings, folder))
        options = NatsOptions(urls=(url,), names=Names(NAMESPACE))
        db = exits.enter_context(contextlib.closing(database.connect(folder / "paper.db", durable=False)))
        store = NatsStore(NatsConnection(options, name, timeout=TIMEOUT))
        pool = HttpPool()
        exits.push_async_callback(pool.close)
        listener = exits.enter_context(serving.listen("127.0.0.1", 0))
        # Prices move only with a line, so keeping warm would only repeat snapshots. A line may rewrite the history.
        worker_options = WorkerOptions(keep_warm=0, timeout=TIMEOUT, lists_may_lag=False, backend_has_own_clock=True)
        database_url = sqlite_url(folder / EMBEDDED_FILE)
        worker = WorkerApp(options, worker_options, database=Database(database_url) if announces else None)
        stack = PlayedStack(
            Player(db, announces=announces),
            store,
            worker,
            pool,
            nats_url=url,
            backend_url=serving.origin(listener),
            database_url=database_url,
        )
        await exits.enter_async_context(serving.serving(stack.backend, listener))
        exits.push_async_callback(store.connection.close)
        started = asyncio.Event()
        working = asyncio.create_task(worker.run([], on_started=started.set))
        # Callbacks run in reverse, so the worker is cancelled and then awaited.
        exits.push_async_callback(asyncio.wait, [working])
        exits.callback(working.cancel)
        await started.wait()
        await store.connection.open()
        try:
            yield stack
        except sqlite3.OperationalError as error:
            raise CommandFailed(f"Cannot write to the disk at {tempfile.gettempdir()}: {error}.") from None
