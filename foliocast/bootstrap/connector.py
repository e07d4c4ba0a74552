"""Where a gateway's calls wait for its connections: at first use, and again after the embedded stack was killed."""

import asyncio
import importlib
import logging
import time
from typing import TYPE_CHECKING

from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from portfolio.deadline import Deadline
from schemas.errors import CommandFailed, Failure, Misconfigured

if TYPE_CHECKING:
    from foliocast.bootstrap.connections import Connections

log = logging.getLogger(__name__)


class Connector:
    def __init__(self, settings: Settings) -> None:
        self._stack_client = StackClient(settings)
        self._connections: Connections | None = None
        self._opening: asyncio.Task[Exception | None] | None = None

    @property
    def ready(self) -> bool:
        """Whether calls are served. Without NATS they still are."""
        return self._connections is not None

    @property
    def connected(self) -> bool:
        return self._connections is not None and self._connections.store.connection.connected

    def prepare(self) -> None:
        """Begin to open the connections, unless that was done before."""
        self._opening = self._opening or asyncio.create_task(self._open())

    async def open(self) -> "Connections":
        """The connections, however long it takes. Raises `Misconfigured` or `CommandFailed`."""
        if self._opening is None or (self._opening.done() and not self._usable()):
            self._opening = asyncio.create_task(self._open())
        if error := await asyncio.shield(self._opening):
            raise error
        assert self._connections
        return self._connections

    async def connections(self, call: Deadline) -> "Connections":
        """The connections, within the call's time. Raises `Failure`."""
        if self._connections and self._opening and self._opening.done() and self._usable():
            return self._connections
        try:
            async with asyncio.timeout(call.at - time.time()):
                return await self.open()
        except TimeoutError:
            raise Failure(
                "backend_unavailable", "foliocast is still starting. Nothing was sent. Try again.", 1
            ) from None
        except (CommandFailed, Misconfigured) as error:
            raise Failure("backend_unavailable", str(error)) from None

    async def aclose(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        if self._connections:
            await self._connections.close()

    def _usable(self) -> bool:
        # Another client may have started the stack anew, at other addresses.
        return (
            self._connections is not None
            and self._stack_client.alive
            and (self.connected or not self._stack_client.moved)
        )

    async def _open(self) -> Exception | None:
        try:
            # NATS and HTTP clients take a third of a second to import, in which the handshake can go on.
            importing = asyncio.to_thread(importlib.import_module, "foliocast.bootstrap.connections")
            settings, module = await asyncio.gather(self._stack_client.settings(), importing)
            if self._connections:
                old, self._connections = self._connections, None
                await old.close()
            connections = module.Connections(settings)
            try:
                await connections.open()
            finally:
                self._connections = connections
        except (CommandFailed, Misconfigured) as error:
            log.warning("%s", error)
            return error
        return None
