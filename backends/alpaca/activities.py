"""Alpaca's activities other than fills, and what the transfers among them are worth."""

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

ACTIVITIES_PATH = "/v2/account/activities"
ACTIVITIES_PER_PAGE = 100

_CASH_TRANSFERS = ("CSD", "CSW", "TRANS", "JNLC", "JNL", "ACATC")
_SECURITY_TRANSFERS = ("ACATS", "JNLS", "FOPT", "OCT")
"""`OCT` is a transfer of coins to or from a wallet."""
LISTED_TRANSFERS = tuple(kind for kind in (*_CASH_TRANSFERS, *_SECURITY_TRANSFERS) if kind not in ("TRANS", "OCT"))
"""Those to ask for by name. `TRANS` stands for two of the others, and Alpaca's specification lacks `OCT`."""


class Activity(NamedTuple):
    """Something other than a fill that has moved cash or securities."""

    id: str
    kind: str
    amount: Decimal | None
    instrument: Instrument | None
    quantity: Decimal | None
    price: Decimal | None
    day: date | None
    """The day on which Alpaca's books have it."""
    created_at: UtcTime | None
    status: str

    @property
    def key(self) -> Instrument | None:
        """Of its instrument."""
        return self.instrument.key if self.instrument else None

    @property
    def is_pending(self) -> bool:
        return self.status in ("pending", "queued")

    @property
    def is_booked(self) -> bool:
        return not self.is_pending and self.status not in ("canceled", "rejected")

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
            if Instrument.of(position).key == self.key and position.quantity and position.market_value:
                return self.quantity * position.market_value / position.quantity
        if self.price:
            return self.quantity * self.price * self.instrument.multiplier
        return None


async def activities_since(client: AlpacaClient, close: datetime) -> list[Activity]:
    """Those that were made after `close`, and have not been cancelled."""
    query: Query = {
        "category": "non_trade_activity",
        "after": query_time(close),
        "page_size": ACTIVITIES_PER_PAGE,
    }
    rows: list[Row] = []
    for _ in range(MAX_PAGES):
        page = [Row(fields) for fields in await client.get_list(ACTIVITIES_PATH, query)]
        rows += page
        if len(page) < ACTIVITIES_PER_PAGE:
            return [read_activity(row) for row in rows if _is_since(row, close)]
        query = {**query, "page_token": page[-1].text("id")}
    raise client.trading.bad_reply(f"GET {ACTIVITIES_PATH}", f"it has over {MAX_PAGES} pages")


def query_time(moment: datetime) -> str:
    return f"{UtcTime.of(moment):%Y-%m-%dT%H:%M:%SZ}"


def _is_since(row: Row, close: datetime) -> bool:
    if row.text("activity_type").upper() == "FILL" or row.text("status").lower() == "canceled":
        return False
    created = row.time("created_at", UtcTime)
    if created:
        return created > close
    day = row.day("date")
    return day is None or day > close.date()


def read_activity(row: Row) -> Activity:
    amount = row.number("net_amount")
    if amount and row.text("currency").upper() not in ("", "USD"):
        amount = None
    return Activity(
        id=row.text("id"),
        kind=row.text("activity_type").upper(),
        amount=amount,
        instrument=parsing.instrument(row),
        quantity=row.number("qty"),
        price=row.positive("price"),
        day=row.day("date"),
        created_at=row.time("created_at", UtcTime),
        status=row.text("status").lower(),
    )
