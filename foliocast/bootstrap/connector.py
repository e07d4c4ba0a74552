"""Opening a process's `Connections`: at first use, and again when the embedded stack or its token has changed."""

import asyncio
import contextlib
import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from foliocast.settings import Settings, read_settings
from foliocast.stack.client import StackClient
from portfolio.deadline import Deadline
from schemas.errors import CommandFailed, Failure, Misconfigured

if TYPE_CHECKING:
    from foliocast.bootstrap.connections import Connections

log = logging.getLogger(__name__)

CHECK_STACK_EVERY = 2.0


class Connector:
    """Starts the embedded stack if the settings need one, and hands out connections that match its addresses."""

    def __init__(self, settings: Settings, *, on_settings: Callable[["Connections"], None] = lambda _: None) -> None:
        """`on_settings` is called with each new connections, and whenever they have taken reloaded settings."""
        self.settings = settings
        """Those in force. Once the connections are open, they have the stack's addresses."""
        self.reloads = 0
        self._on_settings = on_settings
        self.stack = StackClient(settings)
        self._connections: Connections | None = None
        # The latest attempt to open them, which all callers share. It returns its error rather than raise it.
        self._opening: asyncio.Task[Connections | Exception] | None = None
        # Set by `follow_stack`, because a call must not pay for reading the stack's state.
        self._database_changed = False

    @property
    def ready(self) -> bool:
        """Whether calls are served. Without NATS they still are."""
        return self._connections is not None

    @property
    def nats_connected(self) -> bool:
        return self._connections is not None and self._connections.nats_connected

    @property
    def current(self) -> "Connections | None":
        """It opens none."""
        return self._connections

    async def take(self, settings: Settings) -> None:
        """For a `SettingsWatcher`, which has read them from the variables of `self.settings`."""
        if self._opening is not None and not self._opening.done():
            await asyncio.wait([self._opening])
        if settings.environ != self.settings.environ:  # the stack has given its addresses meanwhile
            settings = read_settings(self.settings.environ, allow_missing=True)
        self.settings = settings
        self.stack.note_reload(settings)
        if self._connections is not None:
            self._connections.take(settings)
            self._on_settings(self._connections)
        self.reloads += 1

    def prepare(self) -> None:
        """Begin to open the connections, unless that was done before."""
        if self._opening is None:
            self._opening = asyncio.create_task(self._open())

    async def open(self) -> "Connections":
        """The connections, however long it takes. Raises `Misconfigured` or `CommandFailed`."""
        if self._opening is None or (self._opening.done() and not self._usable()):
            self._opening = asyncio.create_task(self._open())
        result = await asyncio.shield(self._opening)
        if isinstance(result, Exception):
            raise result
        return result

    async def connections(self, deadline: Deadline) -> "Connections":
        """The connections, within a call's time. Raises `Failure`."""
        if self._connections and self._opening and self._opening.done() and self._usable():
            return self._connections
        try:
            async with asyncio.timeout(deadline.left()):
                return await self.open()
        except TimeoutError:
            message = "foliocast is still starting. Nothing was sent. Try again."
            raise Failure("backend_unavailable", message, 1) from None
        except (CommandFailed, Misconfigured) as error:
            raise Failure("backend_unavailable", str(error)) from None

    async def follow_stack(self) -> None:
        """Move to a stack that another client has started at new addresses, and to a new token of the default account.

        A call would do the same, but a client that only listens for changes makes none. It never starts a stack, nor
        returns.
        """
        while True:
            await asyncio.sleep(CHECK_STACK_EVERY)
            with contextlib.suppress(CommandFailed, Misconfigured, OSError):
                self._database_changed = self.stack.database_changed
                may_be_outdated = not self.nats_connected or self.stack.token_changed or self._database_changed
                if self.ready and may_be_outdated and self.stack.alive:
                    await self.open()

    async def until_token_changes(self) -> None:
        """Return when `account use` or `account rotate` has outdated the connections, so that `open` makes new ones."""
        await self.stack.until_token_changes()

    async def aclose(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        if self._connections:
            await self._connections.close()

    def _usable(self) -> bool:
        if self._connections is None or not self.stack.alive or self.stack.token_changed or self._database_changed:
            return False
        # Another client may have started the stack anew, at other addresses.
        return self.nats_connected or not self.stack.moved

    async def _open(self) -> "Connections | Exception":
        try:
            # NATS and HTTP clients take a third of a second to import, in which the handshake can go on.
            importing = asyncio.to_thread(importlib.import_module, "foliocast.bootstrap.connections")
            settings, module = await asyncio.gather(self.stack.settings(), importing)
            self._database_changed = False
            outdated = self._connections
            if outdated:
                self._connections = None
                await outdated.close()
            connections: Connections = module.Connections(settings)
            try:
                await connections.open()
            finally:
                self._connections = connections  # so that `aclose` closes them even if opening was cancelled
            self.settings = settings
            self._on_settings(connections)
        except (CommandFailed, Misconfigured) as error:
            log.warning("%s", error)
            return error
        return connections
