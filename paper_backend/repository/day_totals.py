"""The `day_totals` table: what each day's fills add up to, so that a read need not load them."""

import sqlite3
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from paper_backend.repository.columns import instrument_from_columns, instrument_to_columns, time_to_column
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket

_KEY = "account_id, day_began, symbol, option_type, strike, expiration"


class NetTrades(NamedTuple):
    """What some trades in one instrument have added to the quantity held, and to the cash."""

    instrument: Instrument
    change: Decimal = Decimal(0)
    cash_flow: Decimal = Decimal(0)

    @classmethod
    def of(cls, ticket: Ticket) -> "NetTrades":
        return cls(ticket.instrument, ticket.change, ticket.cash_flow)

    def plus(self, other: "NetTrades") -> "NetTrades":
        return NetTrades(self.instrument, self.change + other.change, self.cash_flow + other.cash_flow)


class DayTotalRepository:
    """Keeps a row for each account, trading day and instrument."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def since(self, account_id: str, day_began: float) -> dict[Instrument, NetTrades]:
        """By the instrument's key. Later days count too, since a clock may have been set back."""
        rows = self._db.execute(
            "SELECT symbol, option_type, strike, expiration, change, cash_flow FROM day_totals"
            " WHERE account_id = ? AND day_began >= ?",
            (account_id, time_to_column(day_began)),
        )
        totals: dict[Instrument, NetTrades] = {}
        for *columns, change, cash_flow in rows:
            net = NetTrades(instrument_from_columns(*columns), Decimal(change), Decimal(cash_flow))
            key = net.instrument.key
            totals[key] = totals[key].plus(net) if key in totals else net
        return totals

    def add(self, account_id: str, day_began: float, net: NetTrades) -> None:
        # SQLite would add the amounts as floats.
        key = (account_id, time_to_column(day_began), *instrument_to_columns(net.instrument))
        query = f"SELECT change, cash_flow FROM day_totals WHERE ({_KEY}) = (?, ?, ?, ?, ?, ?)"
        change, cash_flow = self._db.execute(query, key).fetchone() or (0, 0)
        self._db.execute(
            f"REPLACE INTO day_totals ({_KEY}, change, cash_flow) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, str(Decimal(change) + net.change), str(Decimal(cash_flow) + net.cash_flow)),
        )

    def add_all(self, account_id: str, nets: Iterable[tuple[float, NetTrades]]) -> None:
        """Each comes with the start of its day. A row is written only once, however many add to it."""
        totals: dict[tuple[float, Instrument], NetTrades] = {}
        for day_began, net in nets:
            row = (day_began, net.instrument)
            totals[row] = totals[row].plus(net) if row in totals else net
        for (day_began, _), net in totals.items():
            self.add(account_id, day_began, net)

    def delete_all(self, account_id: str) -> None:
        self._db.execute("DELETE FROM day_totals WHERE account_id = ?", (account_id,))
