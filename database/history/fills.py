"""Reading fills, both the stored ones and those that only the caller's snapshot shows."""

from decimal import Decimal

from sqlalchemy import Connection

from database.history import entries
from database.history.entries import RealizedTotal, Selection, StoredFill


class Fills:
    """Some of an account's fills."""

    def __init__(self, connection: Connection, account: int, which: Selection, unrecorded: list[StoredFill]) -> None:
        self._connection = connection
        self._account = account
        self._which = which
        self._unrecorded = unrecorded

    def newest(self, limit: int, offset: int = 0) -> list[StoredFill]:
        found = self._unrecorded[offset : offset + limit]
        skipped = max(0, offset - len(self._unrecorded))
        return [
            *found,
            *entries.newest_fills(self._connection, self._account, self._which, limit - len(found), skipped),
        ]

    def count(self) -> int:
        return len(self._unrecorded) + entries.count_fills(self._connection, self._account, self._which)

    def realized(self) -> RealizedTotal:
        return entries.realized_total(self._connection, self._account, self._which).plus(realized_by(self._unrecorded))


def realized_by(fills: list[StoredFill]) -> RealizedTotal:
    amounts = [each.realized.amount for each in fills if each.realized.reduces]
    return RealizedTotal(sum((amount for amount in amounts if amount), Decimal(0)), amounts.count(None))
