"""`foliocast forget`: removing what NATS and the database hold of an account that has left."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import click

from database import accounts, forgetting
from database.access import Database
from database.forgetting import AccountRows
from foliocast.bootstrap import wiring
from foliocast.commands.account_names import listed_ids
from foliocast.commands.forget_check import refuse_if_named
from foliocast.commands.oversight_access import user_name
from foliocast.settings import Settings, database_url
from foliocast.stack.client import StackClient
from foliocast.stack.folder import StackFolder
from schemas.errors import CommandFailed, DatabaseUnavailable, NatsUnavailable, printable
from schemas.times import UtcTime
from snapshot_store import NatsConnection, NatsOptions
from snapshot_store import forgetting as nats_forgetting
from snapshot_store.forgetting import Kind

NATS_TIMEOUT = 5.0


class _Places(NamedTuple):
    """Where something of the account may be."""

    servers: list[NatsOptions]
    database_url: str | None


class _Contents(NamedTuple):
    """How much there is of the account."""

    messages: Counter[Kind]
    rows: AccountRows


def forget(settings: Settings, account_id: str, *, ask: bool) -> None:
    settings.require_backend(token=False)
    refuse_if_named(settings, account_id)
    places = asyncio.run(_places(settings))
    found = asyncio.run(_find(places, account_id))
    if found.rows.backends > 1:
        click.echo(f"The database has this id on {found.rows.backends} backends, and all of them go.", err=True)
    if found.rows.open_orders:
        click.echo(f"Orders that may still be open: {found.rows.open_orders:,}. This cancels none.", err=True)
    if ask:
        print(f"This is stored of {account_id}:", *_lines(found), sep="\n")
        click.confirm("Remove it for good?", abort=True)
    removed = asyncio.run(_remove(places, account_id))
    print(f"Forgot {account_id}, and removed:", *_lines(removed), sep="\n")
    if places.database_url is None:
        print("No database was found, so no history or alerts were removed. See FOLIOCAST_DATABASE_URL.")
    else:
        print("Its audit trail and its orders are kept.")
    if removed.rows.rule_sets or removed.rows.halts:
        print("So are its rules and its halt. `foliocast rules --clear` and `resume`, with `--account`, remove those.")


async def _places(settings: Settings) -> _Places:
    """Each embedded stack has a NATS of its own. That of these settings is started, if it has ever run."""
    options = wiring.nats_options(settings)
    if settings.nats_urls:
        return _Places([options], _existing_database(settings))
    if StackFolder.of(settings).path.exists():
        settings = await StackClient(settings).settings()
    running = [folder for folder in StackFolder.all_in(settings.home) if folder.ready.held_elsewhere()]
    servers = [replace(options, urls=(folder.state().variables["NATS_URL"],)) for folder in running]
    return _Places(servers, _existing_database(settings))


def _existing_database(settings: Settings) -> str | None:
    """Connecting would create a missing file."""
    if settings.database_url is None:
        return None
    path = database_url.sqlite_path(settings.database_url)
    return settings.database_url if path is None or path.exists() else None


async def _find(places: _Places, account_id: str) -> _Contents:
    """Raises `CommandFailed` if a worker serves the account, or if there is nothing."""
    messages: Counter[Kind] = Counter()
    async with _connected_unless_served(places, account_id) as connections:
        for connection in connections:
            for stored in await nats_forgetting.find(connection, account_id):
                messages[stored.kind] += stored.messages
    rows = AccountRows()
    known = "There is no database to look in."
    if places.database_url is not None:
        async with _opened(places.database_url) as database:
            rows = await database.read(partial(forgetting.count, account_id=account_id, now=_now()))
            known = f"The database knows: {listed_ids(await database.read(accounts.ids))}."
    if not messages and not rows.has_any_to_remove:
        raise CommandFailed(
            f"Nothing is stored to remove of an account {account_id!r}. Give its id, not its name. {known}"
        )
    return _Contents(messages, rows)


async def _remove(places: _Places, account_id: str) -> _Contents:
    """NATS goes first, or a worker could record the history anew from the snapshots that are still there."""
    messages: Counter[Kind] = Counter()
    rows = AccountRows()
    async with _connected_unless_served(places, account_id) as connections:
        try:
            for connection in connections:
                for stored in await nats_forgetting.find(connection, account_id):
                    await nats_forgetting.remove(connection, stored)
                    messages[stored.kind] += stored.messages
            if places.database_url is not None:
                by = f"{user_name()} at the command line"
                async with _opened(places.database_url) as database:
                    rows = await database.write(partial(forgetting.forget, account_id=account_id, by=by, now=_now()))
        except (NatsUnavailable, CommandFailed) as error:
            raise CommandFailed(f"{error}\nA part may be removed already. Run this again to finish.") from None
    return _Contents(messages, rows)


@contextlib.asynccontextmanager
async def _connected_unless_served(places: _Places, account_id: str) -> AsyncIterator[list[NatsConnection]]:
    async with contextlib.AsyncExitStack() as stack:
        connections = [NatsConnection(options, "operator", timeout=NATS_TIMEOUT) for options in places.servers]
        for connection in connections:
            stack.push_async_callback(connection.close)
            await connection.open()
            if await nats_forgetting.is_served(connection, account_id):
                raise CommandFailed(
                    f"A worker on {connection.options.address} still serves {account_id}, so nothing was removed. "
                    "Take the account out of that worker's settings, or stop it. `foliocast down` stops embedded ones."
                )
        yield connections


@contextlib.asynccontextmanager
async def _opened(url: str) -> AsyncIterator[Database]:
    database = Database(url)
    try:
        yield database
    except DatabaseUnavailable as error:
        raise CommandFailed(printable(str(error), 2000)) from None
    finally:
        await database.close()


def _lines(contents: _Contents) -> list[str]:
    messages, rows = contents
    counts = {
        "Snapshots": messages["snapshots"],
        "Events": messages["events"],
        "Other keys in NATS": messages["private"],
        "Records of history": rows.records,
        "Trades": rows.fills,
        "Cash movements": rows.movements,
        "Alerts": rows.alerts,
        "Unsent messages": rows.unsent_messages,
    }
    return [f"  {what}: {count:,}" for what, count in counts.items() if count] or ["  Only its id"]


def _now() -> UtcTime:
    return UtcTime.at(time.time())
