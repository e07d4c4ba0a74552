"""`foliocast up` and `foliocast down`."""

import asyncio
import shlex

from foliocast.settings import Settings
from foliocast.stack import children
from foliocast.stack.folder import StackFolder
from foliocast.stack.supervisor import Supervisor
from schemas.errors import CommandFailed, Misconfigured


async def up(settings: Settings, linger: float | None) -> None:
    """With `linger`, a client has started the stack, which stops that long after the last one left."""
    if settings.nats_urls:
        raise Misconfigured("NATS_URL is set, so there is no embedded stack. Unset it, or run `foliocast worker`.")
    settings.require_backend()
    place = StackFolder.of(settings)
    supervisor = Supervisor(settings, place, echo=linger is None)
    while not await supervisor.claim():
        if linger is not None:
            return
        if place.ready.held_elsewhere() and place.clients.take(shared=True):
            _introduce(place, "The stack is already running, and stays up while this command does.")
            while place.running.held_elsewhere():
                await asyncio.sleep(0.25)
            return
    async with supervisor.running():
        _introduce(place, "The stack is running. Stop it with Ctrl-C or `foliocast down`.")
        await (asyncio.Event().wait() if linger is None else supervisor.until_idle(linger))


def _introduce(place: StackFolder, headline: str) -> None:
    ports = place.state().ports
    print(headline)
    print(f"  NATS           nats://127.0.0.1:{ports['nats']}")
    if "paper" in ports:
        print(f"  paper backend  http://127.0.0.1:{ports['paper']}")
    print(f"  log            {place.log}")
    print(f"  credentials    . {shlex.quote(str(place.env_file))}", flush=True)


async def down(settings: Settings) -> None:
    stopped = sum(await asyncio.gather(*map(_stop, StackFolder.all_in(settings.home))))
    print(f"Stopped {stopped} stack{'s' * (stopped > 1)}." if stopped else "No stack is running.")


async def _stop(place: StackFolder) -> bool:
    ended = 0
    for _ in range(50):  # a supervisor that is just starting has not yet said who it is
        if supervisor := place.state().processes.get("supervisor"):
            ended += await children.end([supervisor], timeout=4 * children.STOP_TIMEOUT)
        if place.running.take():
            ended += await children.end(place.state().processes.values())
            place.running.release()
            return ended > 0
        await asyncio.sleep(0.1)
    raise CommandFailed(f"The stack in {place.folder} does not stop, or a client keeps starting it.")
