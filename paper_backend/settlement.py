"""What the paper backend does unasked: lapse plans, settle expired options, and send the outbox to NATS."""

import asyncio
import contextlib
import logging
import sqlite3
from datetime import datetime
from decimal import Decimal

from paper_backend import outbox
from paper_backend.books import instrument_of
from paper_backend.ledger import Ledger, lapse_all
from paper_backend.prices import PriceSource
from schemas.errors import Failure, NatsUnavailable
from schemas.times import NEW_YORK, Clock
from snapshot_store import Store

log = logging.getLogger(__name__)

TICK = 0.25
"""How soon a lapsed plan, or a change that another process made, is announced."""
SETTLE_EVERY = 30.0


async def settle_expired(db: sqlite3.Connection, source: PriceSource, clock: Clock) -> None:
    """Pay out each expired option at its intrinsic value at the close of its last day."""
    rows = db.execute(
        "SELECT positions.* FROM positions JOIN accounts USING (account_id)"
        " WHERE expiration != '' AND expiration <= ? AND prices = ?",
        (str(datetime.fromtimestamp(clock(), NEW_YORK).date()), source.kind),
    )
    for row in rows.fetchall():
        option = instrument_of(row)
        assert option.strike and option.expiration
        if clock() < source.expires_at(option.expiration):
            continue
        try:
            close = await source.close(option.symbol, option.expiration)
        except Failure as failure:
            log.warning("Cannot settle %s yet: %s", option, failure)
            continue
        if close is not None:
            gain = close - option.strike if option.option_type == "call" else option.strike - close
            Ledger(db, row["account_id"]).settle(option, max(gain, Decimal("0.00")), clock())


async def keep_settling(db: sqlite3.Connection, source: PriceSource, clock: Clock) -> None:
    while True:
        try:
            await settle_expired(db, source, clock)
            outbox.prune(db, clock())
        except sqlite3.Error as error:
            log.warning("The paper database failed: %s", error)
        await asyncio.sleep(SETTLE_EVERY)


async def send_outbox(db: sqlite3.Connection, store: Store, destination: str) -> None:
    """At least once, in order. The stream drops what a crash makes it send twice."""
    while batch := outbox.unsent(db, destination):
        for _, event in batch:
            await store.publish(event)
        outbox.mark_sent(db, destination, batch[-1][0])


async def keep_announcing(
    db: sqlite3.Connection, store: Store | None, destination: str, clock: Clock, changed: asyncio.Event
) -> None:
    while True:
        changed.clear()
        try:
            lapse_all(db, clock())
            if store:
                await send_outbox(db, store, destination)
        except (NatsUnavailable, sqlite3.Error) as error:
            log.warning("Events are waiting in the outbox: %s", error)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TICK):
                await changed.wait()
