"""Sharing one statement between the calls of a rebuild, which come together and each need every position."""

import sqlite3
from typing import NamedTuple

from paper_backend.caller import Caller
from paper_backend.database import change_mark
from paper_backend.prices import PriceSource
from paper_backend.statement import Statement


class StatementKey(NamedTuple):
    """An account, its market, and the state of the whole database before its statement was read."""

    account_id: str
    source: PriceSource
    change_mark: tuple[int, int]


class StatementCache:
    """Holds the last statement for as long as a new one would be the same.

    It is only for prices that change at whole seconds and at no other time.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._last: tuple[StatementKey, Statement] | None = None

    def key_of(self, caller: Caller) -> StatementKey:
        """Take it before reading the books, so that a write in between leaves the statement unused."""
        return StatementKey(caller.ledger.account_id, caller.source, change_mark(self._db))

    def find(self, key: StatementKey, now: float) -> Statement | None:
        if self._last is None:
            return None
        last_key, statement = self._last
        return statement if last_key == key and statement.is_current_at(now) else None

    def keep(self, key: StatementKey, statement: Statement) -> None:
        self._last = (key, statement)
