"""A client's hold on the embedded stack: it starts the stack if need be, and keeps it from stopping."""

import asyncio
import subprocess
import threading

from foliocast.process.lifecycle import FOLIOCAST
from foliocast.settings import Settings
from foliocast.stack import nats_server
from foliocast.stack.folder import StackFolder, home_errors
from schemas.errors import CommandFailed, Misconfigured

LINGER = 60
"""How long a stack that a client started outlives its last client."""


class StackClient:
    """With `NATS_URL` set there is no stack, and the settings pass through unchanged."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._place = None if settings.nats_urls else StackFolder.of(settings)
        self._variables: dict[str, str] = {}
        if self._place and not (self._place.folder.exists() and self.alive):
            nats_server.find(settings)  # say now that it is missing, not at the first call

    @property
    def alive(self) -> bool:
        try:
            return self._place is None or self._place.ready.held_elsewhere()
        except FileNotFoundError:
            return False

    @property
    def moved(self) -> bool:
        """Whether the stack's addresses have changed since `settings`."""
        return self._place is not None and self._place.state().variables != self._variables

    async def settings(self) -> Settings:
        """The settings with the stack's addresses filled in, once it is ready."""
        if (place := self._place) is None:
            return self._settings
        place.create()
        with home_errors():
            while not place.clients.take(shared=True):
                await asyncio.sleep(0.01)
        supervisor = None
        while not self.alive:
            if supervisor and supervisor.returncode:
                said = (place.folder / "start.log").read_text(errors="replace").strip().removeprefix("Error: ")
                error = Misconfigured if supervisor.returncode == 2 else CommandFailed
                raise error(said or f"The embedded stack did not start. See {place.log}.")
            # Of two that are started at the same instant, one finds the other's lock and ends.
            if (supervisor is None or supervisor.returncode == 0) and not place.running.held_elsewhere():
                supervisor = self._spawn(place)
            await asyncio.sleep(0.02)
        self._variables = place.state().variables
        return self._settings.with_variables(self._variables)

    def _spawn(self, place: StackFolder) -> subprocess.Popen[bytes]:
        with (place.folder / "start.log").open("wb") as errors:
            supervisor = subprocess.Popen(
                [*FOLIOCAST, "up", "--linger", str(LINGER)],
                env=self._settings.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,  # MCP clients end their server's whole process group
            )
        threading.Thread(target=supervisor.wait, daemon=True).start()
        return supervisor
