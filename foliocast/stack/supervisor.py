"""Runs one stack's parts, and starts again any that stops.

nats-server is a child process. The paper backend and the worker run in this one, since a Python process of their own
would cost each of them half a second to start and some 40 MB.
"""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

from foliocast import __version__
from foliocast.home import default_account, token_files
from foliocast.home.databases import paper_database, working_orders_on_real_prices
from foliocast.home.files import home_errors, write_private
from foliocast.process import logs
from foliocast.process.own_loop import on_own_loop
from foliocast.settings import Settings, read_settings, stack_tokens
from foliocast.stack import nats_server, process_ids
from foliocast.stack.children import ChildProcess
from foliocast.stack.folder import FollowedFile, StackFolder, StackState, last_change, stack_name
from foliocast.stack.hold import HOLD_VARIABLE, hold_file
from foliocast.stack.jetstream_watch import JetStreamWatch
from foliocast.stack.log import StackLog
from foliocast.stack.parts import Part, TaskPart
from paper_backend import accounts, tables
from paper_backend.repository.accounts import AccountRepository
from paper_backend.repository.outbox import destination_of
from schemas.errors import CommandFailed, Misconfigured

UPKEEP_EVERY = 0.25


class Supervisor:
    """Owns the stack of one folder. Log lines from the level `echo` up also go to standard error."""

    def __init__(self, settings: Settings, folder: StackFolder, *, echo: int | None = None) -> None:
        self._settings = settings
        self._folder = folder
        self._nats_program = nats_server.find(settings)
        self._state = StackState()
        self._log = StackLog(folder.log, as_json=settings.json_logs, echo=echo)
        self._jetstream = JetStreamWatch(folder.path, self._log)
        # The environment of the parts. A change to it reaches each at its next start.
        self._environ = {**settings.environ, HOLD_VARIABLE: str(hold_file(folder))}
        self._environ.pop("FOLIOCAST_GROUP", None)  # it is the first client's, and the stack serves every group
        # Whether the files of the folder are behind `_state`, as they are while the disk is full.
        self._unsaved = False

    async def claim(self) -> bool:
        """Become the stack's supervisor. False if it has one."""
        self._folder.create()
        # Several tries, because a client that tests the lock holds it for an instant.
        for _ in range(10):
            with home_errors(self._folder.path):
                if self._folder.running.take():
                    return True
            await asyncio.sleep(0.02)
        return False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[StackState]:
        """After `claim`: the stack is ready inside the block, and gone after it."""
        async with contextlib.AsyncExitStack() as cleanup:
            cleanup.callback(self._folder.running.release)
            cleanup.callback(self._log.close)
            cleanup.enter_context(logs.redirected(self._log))
            previous = self._folder.state()
            # These are the orphans of a supervisor that was killed.
            await process_ids.terminate(previous.processes.values(), self._folder.marks())

            database_changed = previous.database_changed_at != self._database_changed_at()
            self._state = self._new_state(previous)
            self._environ.update(self._state.variables)
            if self._settings.embedded_paper and previous.variables and database_changed:
                self._announce_accounts()
            self._state.processes["supervisor"] = process_ids.identify(os.getpid())
            self._save()
            cleanup.callback(self._note_stop)

            nats = self._nats_child()
            worker = TaskPart("worker", self._run_worker)
            parts = [nats, self._paper_part(), worker] if self._settings.embedded_paper else [nats, worker]
            for part in parts:
                cleanup.push_async_callback(part.stop)
                await part.start()
            for part in parts:
                restarting = asyncio.create_task(part.keep_running(self._log.warn))
                cleanup.callback(restarting.cancel)
            upkeep = asyncio.create_task(self._keep_up(worker))
            cleanup.callback(upkeep.cancel)
            later_parts = await cleanup.enter_async_context(contextlib.AsyncExitStack())
            following = asyncio.create_task(self._follow_accounts_file(later_parts))
            cleanup.callback(following.cancel)
            watching = asyncio.create_task(self._jetstream.run(nats, self._state.variables["NATS_URL"]))
            cleanup.callback(watching.cancel)

            while not self._folder.ready.take():
                await asyncio.sleep(0.005)
            cleanup.callback(self._folder.ready.release)
            cleanup.callback(self._note_stopping)
            yield self._state

    async def until_idle(self, seconds: float) -> None:
        """Return when the stack has not been needed for this long, and from then on take no new client.

        A client needs it, and so does a working order on real prices, which can fill only while the stack runs.
        So does an alert that is armed, or has fired and is not yet told of.
        Also return if the stack's folder is deleted.
        """
        folder = self._folder
        loop = asyncio.get_running_loop()
        used_at = loop.time()
        while folder.path.exists():
            is_needed = hold_file(folder).exists() or self._has_orders_to_watch() or not folder.clients.take()
            if is_needed:
                used_at = loop.time()
            elif loop.time() - used_at >= seconds:
                # In this order, so that a client that is waiting to join does not find the stack ready.
                folder.ready.release()
                folder.clients.release()
                return
            folder.clients.release()
            await asyncio.sleep(min(1, seconds / 4))

    def _has_orders_to_watch(self) -> bool:
        settings = self._settings
        if not settings.embedded_paper or accounts.kind_of(settings.prices) == "simulated":
            return False
        return working_orders_on_real_prices(settings.paper_path, time.time()) > 0

    async def _keep_up(self, worker: Part) -> None:
        """Follow the token file, and write what a full disk did not take. Runs until cancelled."""
        while True:
            await asyncio.sleep(UPKEEP_EVERY)
            await self._follow_token_file(worker)
            if self._unsaved:
                self._save_when_possible()
            self._log.flush()

    async def _follow_accounts_file(self, cleanup: contextlib.AsyncExitStack) -> None:
        """Tell new clients that the stack is theirs, and start a paper backend. The worker follows it by itself."""
        followed = self._state.follows
        while followed is not None:
            now = await asyncio.to_thread(last_change, self._settings.files)
            if now != followed.changed_at:
                with contextlib.suppress(Misconfigured):  # the worker reports a broken file
                    self._settings = await asyncio.to_thread(read_settings, self._settings.environ, allow_missing=True)
                if self._settings.embedded_paper and "paper" not in self._state.ports:
                    await self._add_paper_backend(cleanup)
                followed.changed_at, followed.stack_name = now, stack_name(self._settings)
                self._save_when_possible()
            await asyncio.sleep(UPKEEP_EVERY)

    async def _add_paper_backend(self, cleanup: contextlib.AsyncExitStack) -> None:
        paper = self._paper_part()
        cleanup.push_async_callback(paper.stop)
        try:
            await paper.start()
        except CommandFailed as error:
            self._log.warn(str(error))
        restarting = asyncio.create_task(paper.keep_running(self._log.warn))
        cleanup.callback(restarting.cancel)

    async def _follow_token_file(self, worker: Part) -> None:
        """After `account use` or `account rotate`, give the worker the new token.

        The saved state has the token only once that worker is ready, which is what those commands wait for.
        """
        if self._state.token_file is None:
            return
        token = token_files.read_if_usable(Path(self._state.token_file))
        if token is not None and token != self._environ["TRADING_TOKEN"]:
            self._environ["TRADING_TOKEN"] = token
            await worker.restart()
        if worker.is_ready and self._state.variables["TRADING_TOKEN"] != self._environ["TRADING_TOKEN"]:
            self._state.variables["TRADING_TOKEN"] = self._environ["TRADING_TOKEN"]
            self._save_when_possible()

    def _new_state(self, previous: StackState) -> StackState:
        """The password, ports and variables of this run. Where it can, it keeps those of the previous one."""
        settings = self._settings
        password = previous.password or nats_server.new_password()
        ports = {"nats": nats_server.free_port(previous.ports.get("nats", 0))}
        variables = {
            "NATS_URL": nats_server.url(ports["nats"], password),
            # Empty values override any credentials that the user has set for another server.
            "NATS_CREDS": "",
            "NATS_CA": "",
            "NATS_CERT": "",
            "NATS_KEY": "",
            "FOLIOCAST_NATS_DOMAIN": "",
            "FOLIOCAST_NATS_MAX_BYTES": "",
            "FOLIOCAST_DATABASE_URL": settings.database_url or "",
        }
        state = StackState(
            variables=variables, ports=ports, password=password, version=__version__, paper_format=tables.VERSION
        )
        if settings.embedded_paper or settings.files:  # an accounts file may come to name a paper account
            state.paper_port = nats_server.free_port(previous.ports.get("paper", previous.paper_port))
            variables["TRADING_API_URL"] = f"http://127.0.0.1:{state.paper_port}"
        if settings.names_no_backend:
            variables["TRADING_TOKEN"] = settings.token or self._default_token(state)
            variables["FOLIOCAST_RATE_LIMIT"] = f"{settings.accounts[0].rate_limit:g}"
        elif settings.files:
            # A client that outlives the previous run still has its tokens.
            variables[stack_tokens.VARIABLE] = previous.variables.get(stack_tokens.VARIABLE) or accounts.new_token()
            state.follows = FollowedFile(str(settings.files[0].absolute()), 0, stack_name(settings))
        return state

    def _paper_ids(self) -> list[str]:
        """Of the paper accounts that the accounts file names."""
        return [account.paper.account_id for account in self._settings.accounts if account.paper]

    def _default_token(self, state: StackState) -> str:
        """Also notes in `state` where the token is from."""
        default = default_account.token(self._settings)
        state.token_file = str(token_files.path_of(self._settings.home, self._settings.prices))
        if default.notice:
            self._log.warn(default.notice)
            state.notices.append(default.notice)
        return default.token

    def _announce_accounts(self) -> None:
        """The database may have been replaced by a copy, so the snapshots of the previous run must not be served."""
        with paper_database(self._settings.paper_path) as db:
            served = [AccountRepository(db).find(account_id) for account_id in self._paper_ids()]
            if self._settings.names_no_backend:
                served.append(accounts.find_by_token(db, self._state.variables["TRADING_TOKEN"]))
            for account in filter(None, served):
                accounts.announce_change(db, account.account_id, "reopened", time.time())

    def _database_changed_at(self) -> int | None:
        try:
            return self._settings.paper_path.stat().st_mtime_ns
        except OSError:
            return None

    def _note_stopping(self) -> None:
        self._state.was_stopped = True
        self._save_when_possible()

    def _note_stop(self) -> None:
        self._state.database_changed_at = self._database_changed_at()
        self._save_when_possible()

    def _nats_child(self) -> ChildProcess:
        def on_line(line: str) -> None:
            self._log.write_from_nats(line)
            self._jetstream.read_log_line(line)

        port = self._state.ports["nats"]
        command = nats_server.configure(self._nats_program, self._folder.path, port, self._state.password)
        return ChildProcess(
            "nats-server", command, self._environ, port=port, on_line=on_line, on_start=self._record_process
        )

    def _paper_part(self) -> Part:
        state = self._state
        state.ports["paper"] = state.paper_port
        state.outbox_destination = destination_of(f"nats://127.0.0.1:{state.ports['nats']}", self._settings.namespace)
        return TaskPart("paper backend", self._run_paper_backend)

    async def _run_paper_backend(self, on_ready: Callable[[], None]) -> None:
        from foliocast.commands.paper import run_paper_backend  # only now, so that `down` need not load it

        address = "127.0.0.1", self._state.paper_port
        report_ready = partial(asyncio.get_running_loop().call_soon_threadsafe, on_ready)
        # Its SQL runs on its event loop, and waits there while another process writes to the database.
        await on_own_loop(run_paper_backend(self._settings_of_parts(), address, report_ready))

    async def _run_worker(self, on_ready: Callable[[], None]) -> None:
        from foliocast.commands.worker import run_worker

        settings = self._settings_of_parts()
        for account in settings.accounts:
            for warning in account.warnings:
                self._log.warn(warning)
        await run_worker(settings, on_ready)

    def _settings_of_parts(self) -> Settings:
        """They have the stack's addresses."""
        return read_settings(dict(self._environ))

    def _record_process(self, name: str, pid: int) -> None:
        self._state.processes[name] = process_ids.identify(pid)
        self._save_when_possible()

    def _save(self) -> None:
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in self._state.variables.items() if value]
        write_private(self._folder.env_file, "".join(exports))
        self._folder.save(self._state)
        self._unsaved = False

    def _save_when_possible(self) -> None:
        """A running stack must not fail for want of these files. `_keep_up` tries again."""
        try:
            self._save()
        except (CommandFailed, Misconfigured) as error:
            if not self._unsaved:
                self._log.warn(str(error))
            self._unsaved = True
