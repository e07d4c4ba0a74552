"""Where a gateway's calls wait for its office: at first use, and again after the embedded stack was killed."""

import asyncio
import importlib
import logging
import time
from typing import TYPE_CHECKING

from foliocast.settings import Settings
from foliocast.stack.attachment import Attachment
from mcp_gateway.policy import Call
from schemas.errors import CommandFailed, Failure, Misconfigured

if TYPE_CHECKING:
    from foliocast.office import Office

log = logging.getLogger(__name__)


class Lobby:
    def __init__(self, settings: Settings) -> None:
        self._attachment = Attachment(settings)
        self._office: Office | None = None
        self._opening: asyncio.Task[Exception | None] | None = None

    @property
    def ready(self) -> bool:
        """Whether calls are served. Without NATS they still are."""
        return self._office is not None

    @property
    def connected(self) -> bool:
        return self._office is not None and self._office.store.connection.connected

    def prepare(self) -> None:
        """Begin to open the office, unless that was done before."""
        self._opening = self._opening or asyncio.create_task(self._open())

    async def open(self) -> "Office":
        """The office, however long it takes. Raises `Misconfigured` or `CommandFailed`."""
        if self._opening is None or (self._opening.done() and not self._usable()):
            self._opening = asyncio.create_task(self._open())
        if error := await asyncio.shield(self._opening):
            raise error
        assert self._office
        return self._office

    async def office(self, call: Call) -> "Office":
        """The office, within the call's time. Raises `Failure`."""
        if self._office and self._opening and self._opening.done() and self._usable():
            return self._office
        try:
            async with asyncio.timeout(call.deadline - time.time()):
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
        if self._office:
            await self._office.close()

    def _usable(self) -> bool:
        # Another client may have started the stack anew, at other addresses.
        return self._office is not None and self._attachment.alive and (self.connected or not self._attachment.moved)

    async def _open(self) -> Exception | None:
        try:
            # NATS and HTTP clients take a third of a second to import, in which the handshake can go on.
            importing = asyncio.to_thread(importlib.import_module, "foliocast.office")
            settings, module = await asyncio.gather(self._attachment.settings(), importing)
            if self._office:
                old, self._office = self._office, None
                await old.close()
            office = module.Office(settings)
            try:
                await office.open()
            finally:
                self._office = office
        except (CommandFailed, Misconfigured) as error:
            log.warning("%s", error)
            return error
        return None
