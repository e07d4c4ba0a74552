"""Settling expired options in cash."""

import asyncio
import logging
import sqlite3
from datetime import datetime
from decimal import Decimal

from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource
from paper_backend.repository.outbox import OutboxRepository
from paper_backend.repository.positions import PositionRepository
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.times import NEW_YORK, Clock

log = logging.getLogger(__name__)

SETTLE_EVERY = 30.0


async def keep_settling(db: sqlite3.Connection, source: PriceSource, clock: Clock) -> None:
    """Settle at intervals. The outbox is pruned here too, because that need not run as often as publishing does."""
    while True:
        try:
            await settle_expired(db, source, clock)
            OutboxRepository(db).prune(clock())
        except sqlite3.Error as error:
            log.warning("The paper database failed: %s", error)
        await asyncio.sleep(SETTLE_EVERY)


async def settle_expired(db: sqlite3.Connection, source: PriceSource, clock: Clock) -> None:
    """Pay out each expired option at its intrinsic value at the close of its last day."""
    today = datetime.fromtimestamp(clock(), NEW_YORK).date()
    for account_id, option in PositionRepository(db).options_expiring_by(today, source.kind):
        assert option.expiration
        if clock() < source.expires_at(option.expiration):
            continue
        try:
            close = await source.close(option.symbol, option.expiration)
        except Failure as failure:
            log.warning("Cannot settle %s yet: %s", option, failure)
            continue
        if close is not None:
            Ledger(db, account_id).settle(option, _intrinsic_value(option, close), clock())


def _intrinsic_value(option: Instrument, close: Decimal) -> Decimal:
    assert option.strike
    gain = close - option.strike if option.option_type == "call" else option.strike - close
    return max(gain, Decimal("0.00"))
