"""What `foliocast doctor` says of the database that keeps history, alerts and rules."""

import asyncio

from backends.broker import Finding
from database.access import Database
from database.urls import sqlite_path
from foliocast.commands.doctor.rules import check_rules
from foliocast.home import databases
from foliocast.settings import Settings
from portfolio.database_check import database_mismatch
from schemas.errors import DatabaseUnavailable
from snapshot_store import NatsStore


async def check_history(settings: Settings, store: NatsStore | None) -> list[Finding]:
    """Without a `store`, the database is not compared with the workers'."""
    if settings.database_url is None:
        return [Finding("ok", "history", "FOLIOCAST_DATABASE_URL is not set, so there is no history and no alert.")]
    database = Database(settings.database_url)
    timeout = settings.service.timeout
    try:
        async with asyncio.timeout(timeout):
            await database.identity()
            mismatch = None if store is None else await database_mismatch(store, database)
            rules = await check_rules(settings, database, has_worker=store is not None and mismatch is None)
    except TimeoutError:
        return [Finding("FAIL", "history", f"The database gave no answer within {timeout:g} s. Check that it is up.")]
    except DatabaseUnavailable as error:
        return [Finding("FAIL", "history", str(error))]
    finally:
        await database.close()

    path = sqlite_path(settings.database_url)
    damage = await asyncio.to_thread(databases.damage_in, path, databases.HISTORY) if path else None
    if damage:
        finding = Finding("FAIL", "history", damage)
    elif mismatch:
        finding = Finding("FAIL", "history", mismatch.value)
    else:
        finding = Finding("ok", "history", f"History and alerts are kept in {path or 'PostgreSQL'}.")
    return [finding, *rules]
