"""Positions exports as the reader gives them, and paper copies of them."""

from dataclasses import replace
from decimal import Decimal

from backends.holdings_file.export import Export, ExportedHolding
from paper_backend.copies.opening import opening_of
from paper_backend.copies.original import original_of
from schemas.instruments import Instrument
from schemas.times import UtcTime


def row(instrument, quantity, price=None, *, value=None, cost=None, kind=None):
    instrument = Instrument(instrument) if isinstance(instrument, str) else instrument
    figures = {"quantity": quantity, "price": price, "value": value, "cost": cost}
    figures = {name: None if figure is None else Decimal(figure) for name, figure in figures.items()}
    kind = kind or ("option" if instrument.is_option else "stock")
    return ExportedHolding(line=0, instrument=instrument, kind=kind, **figures)


def export(*rows, cash="1000", unread=()):
    """Its rows begin at line 2."""
    return Export(
        holdings=tuple(replace(each, line=line) for line, each in enumerate(rows, start=2)),
        cash=None if cash is None else Decimal(cash),
        unread=unread,
        remarks=(),
        as_of=None,
        modified_at=UtcTime.at(0),
        accounts=(),
    )


async def copy_of(exported, source, clock, cash=None):
    """Its `Opening`, with all the remarks."""
    original, remarks = original_of(exported, cash)
    return await opening_of(original, source, clock, remarks)
