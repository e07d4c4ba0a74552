"""`foliocast up` and `foliocast down`."""

import asyncio
import itertools
import logging
import shlex
import time

from foliocast.home import databases
from foliocast.home.files import home_errors
from foliocast.settings import Settings
from foliocast.settings.database_url import sqlite_path
from foliocast.stack import process_ids, upgrade
from foliocast.stack.client import warn_of_other_database
from foliocast.stack.folder import StackFolder
from foliocast.stack.hold import hold_file
from foliocast.stack.supervisor import Supervisor
from schemas.errors import CommandFailed, Misconfigured


async def up(settings: Settings, linger: float | None) -> None:
    """Run the stack until it is stopped, or join the one that is running.

    With `linger`, a client has started this command, and the stack stops that long after it was last needed.
    """
    if settings.nats_urls:
        raise Misconfigured("NATS_URL is set, so there is no embedded stack. Unset it, or run `foliocast worker`.")
    settings.require_backend()
    folder = StackFolder.of(settings)
    supervisor = Supervisor(settings, folder, echo=logging.INFO if linger is None else None)
    await upgrade.stop_older_stacks(settings.home, folder)
    while not await supervisor.claim():
        if linger is not None:
            return
        if folder.ready.held_elsewhere() and folder.clients.take(shared=True):
            warn_of_other_database(settings, folder)
            _print_addresses(folder, "The stack is already running, and stays up while this command does.")
            while folder.running.held_elsewhere():
                await asyncio.sleep(0.25)
            if not folder.state().was_stopped:  # so that a service manager starts it again
                raise CommandFailed("The stack that this command had joined was killed.")
            return
    async with supervisor.running():
        _print_addresses(folder, "The stack is running. Stop it with Ctrl-C or `foliocast down`.")
        if linger is None:
            await asyncio.Event().wait()
        else:
            await supervisor.until_idle(linger)


def _print_addresses(folder: StackFolder, headline: str) -> None:
    ports = folder.state().ports
    print(headline)
    print(f"  NATS           nats://127.0.0.1:{ports['nats']}")
    if "paper" in ports:
        print(f"  paper backend  http://127.0.0.1:{ports['paper']}")
    print(f"  log            {folder.log}")
    print(f"  credentials    . {shlex.quote(str(folder.env_file))}", flush=True)


async def down(settings: Settings) -> None:
    """Stop every stack in `FOLIOCAST_HOME`, and leave each database whole in its one file, or say that it is not."""
    folders = StackFolder.all_in(settings.home)
    were_running = await asyncio.gather(*(_stop(folder) for folder in folders))
    stopped = were_running.count(True)
    if stopped == 0:
        print("No stack is running.")
    elif stopped == 1:
        print("Stopped 1 stack.")
    else:
        print(f"Stopped {stopped} stacks.")
    if any(hold_file(folder).exists() for folder in itertools.compress(folders, were_running)):
        print("No alert is checked, and none that has fired is sent, until the stack runs again.")
    _leave_databases_whole(settings)
    orders = databases.working_orders_on_real_prices(settings.paper_path, time.time())
    if stopped and orders:
        noun = "order" if orders == 1 else "orders"
        print(f"{orders} working {noun} on real prices cannot fill until the stack runs again.")


def _leave_databases_whole(settings: Settings) -> None:
    """What is wrong with one does not keep the others from being seen to."""
    kinds = {(settings.home / name).resolve(): kind for name, kind in databases.DATABASES.items()}
    named = None if settings.nats_urls else sqlite_path(settings.database_url or "")
    if named is not None and databases.application_id_of(named) == databases.HISTORY.application_id:
        kinds.setdefault(named.resolve(), databases.HISTORY)
    problems = []
    for path, kind in kinds.items():
        try:
            databases.fold_in_log(path, kind)
        except CommandFailed as error:
            problems.append(str(error))
            continue
        damage = databases.damage_in(path, kind)
        if damage:
            problems.append(damage)
    if problems:
        raise CommandFailed(" ".join(problems))


async def _stop(folder: StackFolder) -> bool:
    """End the supervisor, and then any child that it left behind. Returns whether any of them was running."""
    ended = 0
    # Several tries, because a supervisor that is just starting holds the lock before it has saved its pid.
    for _ in range(50):
        supervisor = folder.state().processes.get("supervisor")
        if supervisor:
            ended += await process_ids.terminate(
                [supervisor], folder.marks(), timeout=process_ids.SUPERVISOR_STOP_TIMEOUT
            )
        with home_errors(folder.path):
            has_no_supervisor = folder.running.take()
        if has_no_supervisor:
            ended += await process_ids.terminate(folder.state().processes.values(), folder.marks())
            folder.running.release()
            return ended > 0
        await asyncio.sleep(0.1)
    raise CommandFailed(f"The stack in {folder.path} does not stop, or a client keeps starting it.")
