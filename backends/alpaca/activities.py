"""Alpaca's activities other than fills, and what the transfers among them are worth."""

import contextlib
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from backends.alpaca import parsing
from backends.alpaca.client import MAX_PAGES, AlpacaClient
from backends.api_client import Query
from backends.brokerage.rows import Row
from schemas.instruments import Instrument
from schemas.snapshot import Position
from schemas.times import UtcTime

ACTIVITIES_PER_PAGE = 100

_CASH_TRANSFERS = ("CSD", "CSW", "TRANS", "JNLC", "JNL", "ACATC")
_SECURITY_TRANSFERS = ("ACATS", "JNLS", "FOPT", "OCT")
"""`OCT` is a transfer of coins to or from a wallet."""


class Activity(NamedTuple):
    """Something other than a fill that has moved cash or securities."""

    id: str
    kind: str
    amount: Decimal | None
    instrument: Instrument | None
    """The key of the instrument that it names."""
    quantity: Decimal | None
    price: Decimal | None
    day: date | None
    """The day on which Alpaca's books have it."""

    @property
    def moves_securities(self) -> bool:
        return self.kind in _SECURITY_TRANSFERS or (self.kind == "JNL" and bool(self.quantity))

    @property
    def is_transfer(self) -> bool:
        """Dividends, interest and fees are none: they are gains and losses."""
        return self.kind in _CASH_TRANSFERS or self.moves_securities

    @property
    def cash(self) -> Decimal:
        """The amount of a transfer of securities, if it has one, is their value."""
        if self.moves_securities or self.amount is None:
            return Decimal(0)
        return self.amount

    def value(self, held: Iterable[Position]) -> Decimal | None:
        """What this transfer added to the account. Securities count at their present price if they are held."""
        if self.amount or not self.moves_securities:
            return self.amount
        if not (self.instrument and self.quantity):
            return None
        for position in held:
            if Instrument.of(position).key == self.instrument and position.quantity and position.market_value:
                return self.quantity * position.market_value / position.quantity
        if self.price:
            return self.quantity * self.price * self.instrument.multiplier
        return None


async def activities_since(client: AlpacaClient, close: datetime) -> list[Activity]:
    """Those that were made after `close`, and have not been cancelled."""
    query: Query = {
        "category": "non_trade_activity",
        "after": f"{UtcTime.of(close):%Y-%m-%dT%H:%M:%SZ}",
        "page_size": ACTIVITIES_PER_PAGE,
    }
    rows: list[Row] = []
    for _ in range(MAX_PAGES):
        page = [Row(fields) for fields in await client.get_list("/v2/account/activities", query)]
        rows += page
        if len(page) < ACTIVITIES_PER_PAGE:
            return [_activity(row) for row in rows if _counts(row, close)]
        query = {**query, "page_token": page[-1].text("id")}
    raise client.trading.bad_reply("GET /v2/account/activities", f"it has over {MAX_PAGES} pages")


def day_of(row: Row, field: str) -> date | None:
    """A date, which Alpaca writes with or without a time."""
    with contextlib.suppress(ValueError):
        return date.fromisoformat(row.text(field)[:10])
    return None


def _counts(row: Row, close: datetime) -> bool:
    if row.text("activity_type").upper() == "FILL" or row.text("status").lower() == "canceled":
        return False
    created = row.time("created_at", UtcTime)
    if created:
        return created > close
    day = day_of(row, "date")
    return day is None or day > close.date()


def _activity(row: Row) -> Activity:
    instrument = parsing.instrument(row)
    return Activity(
        id=row.text("id"),
        kind=row.text("activity_type").upper(),
        amount=row.number("net_amount"),
        instrument=instrument.key if instrument else None,
        quantity=row.number("qty"),
        price=row.positive("price"),
        day=day_of(row, "date"),
    )
