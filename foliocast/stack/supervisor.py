"""Runs one stack's processes, and starts again any that dies."""

import asyncio
import contextlib
import logging
import os
import secrets
import shlex
import sys
import time
from collections.abc import AsyncIterator
from logging.handlers import RotatingFileHandler

from foliocast.process.lifecycle import FOLIOCAST
from foliocast.process.logs import Lines
from foliocast.settings import Settings
from foliocast.stack import children, nats_server
from foliocast.stack.children import Child
from foliocast.stack.folder import StackFolder, State, write_private
from paper_backend import accounts, database
from runtime.tasks import together

LOG_BYTES, OLD_LOGS = 5 * 2**20, 3


class Supervisor:
    def __init__(self, settings: Settings, place: StackFolder, *, echo: bool = False) -> None:
        """With `echo`, the log also goes to standard error."""
        self._settings, self._place, self._echo = settings, place, echo
        self._program = nats_server.find(settings)
        self._state = State()
        self._log = RotatingFileHandler(
            place.log, maxBytes=LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8", delay=True
        )
        self._lines = Lines(as_json=settings.json_logs)

    async def claim(self) -> bool:
        """Become the stack's supervisor. False if it has one."""
        self._place.create()
        for _ in range(10):  # a client that only looks at the lock holds it for an instant
            if self._place.running.take():
                return True
            await asyncio.sleep(0.02)
        return False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[State]:
        """After `claim`: the stack is ready inside the block, and gone after it."""
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._place.running.release)
            stack.callback(self._log.close)
            previous = self._place.state()
            await children.end(previous.processes.values())  # orphans of a supervisor that was killed
            members = self._prepare(previous)
            for member in members:
                stack.push_async_callback(member.stop)
            await members[0].start()
            await together(*(member.start() for member in members[1:]))
            for member in members:
                stack.callback(asyncio.create_task(member.keep_running(self._report)).cancel)
            while not self._place.ready.take():
                await asyncio.sleep(0.005)
            stack.callback(self._place.ready.release)
            yield self._state

    async def until_idle(self, seconds: float) -> None:
        """Return when the stack has had no client for this long. From then on it takes no new one."""
        place, loop = self._place, asyncio.get_running_loop()
        used_at = loop.time()
        while place.folder.exists():
            if not place.clients.take():
                used_at = loop.time()
            elif loop.time() - used_at >= seconds:
                place.ready.release()
                place.clients.release()
                return
            place.clients.release()
            await asyncio.sleep(min(1, seconds / 4))

    def _prepare(self, previous: State) -> list[Child]:
        settings, place = self._settings, self._place
        state = self._state = State(password=previous.password or secrets.token_hex(24))
        port = state.ports["nats"] = nats_server.free_port(previous.ports.get("nats", 0))
        state.variables["NATS_URL"] = nats_server.url(port, state.password)
        state.variables.update(NATS_CREDS="", NATS_CA="", NATS_CERT="", NATS_KEY="")
        commands = {"nats-server": nats_server.command_line(self._program, place.folder, port, state.password)}
        if settings.embedded_paper:
            paper = state.ports["paper"] = nats_server.free_port(previous.ports.get("paper", 0))
            state.variables["TRADING_API_URL"] = f"http://127.0.0.1:{paper}"
            state.variables["TRADING_TOKEN"] = settings.token or embedded_token(settings)
            state.variables["FOLIOCAST_RATE_LIMIT"] = f"{settings.accounts[0].rate_limit:g}"
            commands["paper backend"] = [*FOLIOCAST, "paper", "--listen", f"127.0.0.1:{paper}"]
        commands["worker"] = [*FOLIOCAST, "worker"]
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in state.variables.items() if value)
        write_private(place.env_file, "".join(exports))
        self._started("supervisor", os.getpid())
        return [
            Child(
                name,
                command,
                {**settings.environ, **state.variables},
                on_line=self._write if name != "nats-server" else self._from_nats,
                on_start=self._started,
                port=port if name == "nats-server" else None,
            )
            for name, command in commands.items()
        ]

    def _started(self, name: str, pid: int) -> None:
        self._state.processes[name] = children.mark(pid)
        self._place.save(self._state)

    def _report(self, message: str) -> None:
        self._write(self._lines.format(logging.LogRecord("foliocast", logging.WARNING, "", 0, message, None, None)))

    def _from_nats(self, line: str) -> None:
        if "[INF]" not in line and "Plaintext passwords" not in line:
            self._write(self._lines.format(logging.LogRecord("nats-server", logging.WARNING, "", 0, line, None, None)))

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError):  # a full disk or a closed terminal must not stop the stack
            self._log.emit(logging.makeLogRecord({"msg": line}))
            if self._echo:
                print(line, file=sys.stderr)


def embedded_token(settings: Settings) -> str:
    """The token of the account that a gateway with no settings trades on. The account is opened on first use."""
    path = settings.home / f"{settings.prices}.token"
    with contextlib.closing(database.connect(settings.database)) as db:
        write_private(path, accounts.new_token(), replace=False)
        token = path.read_text().strip()
        accounts.open_account(db, token, accounts.kind_of(settings.prices), time.time())
    return token
