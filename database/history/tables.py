"""The history's tables."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text, or_

from database.accounts import ACCOUNTS
from database.columns import Amount, ForeignText, Moment, RowNumber, metadata


def _account() -> Column[Any]:
    return Column("account", RowNumber, ForeignKey(ACCOUNTS.c.number), primary_key=True, autoincrement=False)


# `Progress` describes the columns.
PROGRESS = Table(
    "foliocast_history_progress",
    metadata,
    _account(),
    Column("books", Text, nullable=False),
    Column("own_clock", Boolean, nullable=False),
    Column("recorded_through", Moment),
    Column("rewritten_at", Moment),
    Column("thinned_at", Moment),
    Column("entries", BigInteger, nullable=False),
    Column("opened_at", Moment),
    Column("cursor", ForeignText),
    Column("valued_through", Moment),
    Column("unsettled_from", Moment),
    Column("fetches_wanted", BigInteger, nullable=False),
    Column("claimed_until", Moment),
    Column("failures", Integer, nullable=False),
    Column("retries", Integer, nullable=False),
    Column("retry_at", Moment),
    Index("foliocast_history_wanted", "fetches_wanted"),
)

# `Record` describes the columns. `packing` describes `body`.
RECORDS = Table(
    "foliocast_records",
    metadata,
    _account(),
    Column("at", Moment, primary_key=True),
    Column("built_at", Moment),
    Column("equity", Amount),
    Column("holdings", Text),
    Column("orders", Text),
    Column("newest_trade_id", ForeignText),
    Column("is_settled", Boolean, nullable=False),
    Column("unexplained_cash", Amount),
    Column("unexplained_holdings", Boolean, nullable=False),
    Column("unlisted_expiry", Boolean, nullable=False),
    Column("body", LargeBinary),
    Index("foliocast_records_by_build", "account", "built_at"),
)
IS_OPEN = or_(RECORDS.c.unexplained_cash.is_not(None), RECORDS.c.unexplained_holdings, RECORDS.c.unlisted_expiry)
"""The records that wait for the backend to list more."""
Index(
    "foliocast_open_records",
    *RECORDS.c["account", "at"],
    sqlite_where=IS_OPEN,
    postgresql_where=IS_OPEN,
)

# In this table and the next, `number` is the backend's order, and `shown_at` is the time of the first record that
# shows the entry. `body` is a `Fill` or a `Movement`, as JSON.
FILLS = Table(
    "foliocast_fills",
    metadata,
    _account(),
    Column("id", ForeignText, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
    Column("shown_at", Moment),
    Column("symbol", ForeignText, nullable=False),
    Column("reduces", Boolean, nullable=False),
    Column("realized_cents", BigInteger),
    Column("body", LargeBinary, nullable=False),
    Index("foliocast_fills_by_time", "account", "at", "number"),
    Index("foliocast_fills_by_symbol", "account", "symbol", "at", "number"),
    Index("foliocast_fills_by_record", "account", "shown_at", "at", "number"),
)

MOVEMENTS = Table(
    "foliocast_movements",
    metadata,
    _account(),
    Column("id", ForeignText, primary_key=True),
    Column("number", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
    Column("shown_at", Moment),
    Column("body", LargeBinary, nullable=False),
    Index("foliocast_movements_by_record", "account", "shown_at"),
)

# Each begins where the one before it ends. `body` is a `Stretch`, as JSON. They can be worked out again.
STRETCHES = Table(
    "foliocast_stretches",
    metadata,
    _account(),
    Column("first_at", Moment, primary_key=True),
    Column("last_at", Moment, nullable=False),
    # Of the fills that its records show: their profit, and how many have an unknown one.
    Column("realized", Amount, nullable=False),
    Column("unknown", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

ALL = [PROGRESS, RECORDS, FILLS, MOVEMENTS, STRETCHES]
