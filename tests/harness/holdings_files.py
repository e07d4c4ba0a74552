"""Positions exports in the plain layout, and file accounts on them."""

import os

from backends.holdings_file.backend import FileBackend
from backends.holdings_file.source import HoldingsSource
from runtime.tasks import together
from schemas.rules.assembly import assemble
from schemas.times import UtcTime

DAY = 86_400
HEADER = "symbol,quantity,price,value,cost basis"
CASH = "CASH,,,1000,"


def save(path, *rows, at=None):
    """`at` is the time at which it seems to have been saved."""
    path.write_text("\n".join([HEADER, *rows, ""]))
    if at is not None:
        os.utime(path, (at, at))
    return path


def file_backend(path, clock, prices=None, **source):
    return FileBackend(HoldingsSource(path=path, **source), prices, clock)


async def snapshot_at(backend, clock):
    replies = await together(backend.holdings(), backend.history())
    return assemble(*replies, began=UtcTime.at(clock()), ttl=10, event=None)


def warned(snapshot, code):
    """The messages of that code, as one text."""
    return " ".join(warning.message for warning in snapshot.summary.warnings if warning.code == code)


def values(snapshot):
    return [position.market_value for position in snapshot.positions]
