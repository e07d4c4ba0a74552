"""Runs one stack's processes, and starts again any that dies."""

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import AsyncIterator, Callable

from foliocast.process.lifecycle import FOLIOCAST
from foliocast.settings import Settings
from foliocast.stack import nats_server, process_ids
from foliocast.stack.children import ChildProcess
from foliocast.stack.folder import StackFolder, StackState, write_private
from foliocast.stack.log import StackLog
from paper_backend import accounts, database
from runtime.tasks import together


class Supervisor:
    """Owns the stack of one folder. With `echo`, the stack's log also goes to standard error."""

    def __init__(self, settings: Settings, folder: StackFolder, *, echo: bool = False) -> None:
        self._settings = settings
        self._folder = folder
        self._nats_program = nats_server.find(settings)
        self._state = StackState()
        self._log = StackLog(folder.log, as_json=settings.json_logs, echo=echo)

    async def claim(self) -> bool:
        """Become the stack's supervisor. False if it has one."""
        self._folder.create()
        # Several tries, because a client that tests the lock holds it for an instant.
        for _ in range(10):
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
            previous = self._folder.state()
            await process_ids.terminate(previous.processes.values())  # orphans of a supervisor that was killed

            self._state = self._new_state(previous)
            nats = self._nats_child()
            services = self._service_children()
            self._write_env_file()
            self._record_process("supervisor", os.getpid())

            children = [nats, *services]
            for child in children:
                cleanup.push_async_callback(child.stop)
            await nats.start()
            await together(*(service.start() for service in services))
            for child in children:
                restarting = asyncio.create_task(child.keep_running(self._log.warn))
                cleanup.callback(restarting.cancel)

            while not self._folder.ready.take():
                await asyncio.sleep(0.005)
            cleanup.callback(self._folder.ready.release)
            yield self._state

    async def until_idle(self, seconds: float) -> None:
        """Return when the stack has had no client for this long, and from then on take no new one.

        Also return if the stack's folder is deleted.
        """
        folder = self._folder
        loop = asyncio.get_running_loop()
        used_at = loop.time()
        while folder.path.exists():
            has_clients = not folder.clients.take()
            if has_clients:
                used_at = loop.time()
            elif loop.time() - used_at >= seconds:
                # In this order, so that a client that is waiting to join does not find the stack ready.
                folder.ready.release()
                folder.clients.release()
                return
            folder.clients.release()
            await asyncio.sleep(min(1, seconds / 4))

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
        }
        if settings.embedded_paper:
            ports["paper"] = nats_server.free_port(previous.ports.get("paper", 0))
            variables["TRADING_API_URL"] = f"http://127.0.0.1:{ports['paper']}"
            variables["TRADING_TOKEN"] = settings.token or embedded_token(settings)
            variables["FOLIOCAST_RATE_LIMIT"] = f"{settings.accounts[0].rate_limit:g}"
        return StackState(variables=variables, ports=ports, password=password)

    def _nats_child(self) -> ChildProcess:
        port = self._state.ports["nats"]
        command = nats_server.configure(self._nats_program, self._folder.path, port, self._state.password)
        return self._child("nats-server", command, self._log.write_from_nats, port)

    def _service_children(self) -> list[ChildProcess]:
        """The children that are foliocast's own commands."""
        services = []
        if self._settings.embedded_paper:
            address = f"127.0.0.1:{self._state.ports['paper']}"
            services.append(self._child("paper backend", [*FOLIOCAST, "paper", "--listen", address], self._log.write))
        services.append(self._child("worker", [*FOLIOCAST, "worker"], self._log.write))
        return services

    def _child(
        self, name: str, command: list[str], on_line: Callable[[str], None], port: int | None = None
    ) -> ChildProcess:
        environ = {**self._settings.environ, **self._state.variables}
        return ChildProcess(name, command, environ, on_line=on_line, on_start=self._record_process, port=port)

    def _write_env_file(self) -> None:
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in self._state.variables.items() if value]
        write_private(self._folder.env_file, "".join(exports))

    def _record_process(self, name: str, pid: int) -> None:
        self._state.processes[name] = process_ids.identify(pid)
        self._folder.save(self._state)


def embedded_token(settings: Settings) -> str:
    """The token of the account that a gateway with no settings trades on. The account is opened on first use."""
    path = settings.home / f"{settings.prices}.token"
    with contextlib.closing(database.connect(settings.database)) as db:
        write_private(path, accounts.new_token(), replace=False)
        token = path.read_text().strip()
        accounts.open_account(db, token, accounts.kind_of(settings.prices), time.time())
    return token
