"""The gate's tables."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Table, Text

from database.accounts import ACCOUNTS
from database.columns import ForeignText, Moment, RowNumber, metadata

GATES = Table(
    "foliocast_gates",
    metadata,
    Column("account", RowNumber, ForeignKey(ACCOUNTS.c.number), primary_key=True, autoincrement=False),
    # `OrderRules` as JSON.
    Column("rules", Text),
    # The version of the account's `HeldOrders`, and the last one that a worker had to copy to NATS.
    Column("held_version", BigInteger),
    Column("copied_version", BigInteger),
)

# `body` is a `GatedOrder` as JSON. The other columns are worked out from it, for the queries.
ORDERS = Table(
    "foliocast_orders",
    metadata,
    Column("number", RowNumber, primary_key=True),
    Column("account", ForeignKey(ACCOUNTS.c.number), nullable=False),
    Column("body", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("underlying", ForeignText, nullable=False),
    Column("open_until", Moment, nullable=False),
    Column("counted_cents", BigInteger),
    Column("counts_until", Moment),
    # A `HeldOrder` as JSON. It is shown until `held_until`, or if it has `filled_at`, while it is among the latest.
    Column("held", Text),
    Column("held_until", Moment),
    Column("filled_at", Moment),
    Index("foliocast_orders_open", "account", "open_until"),
    Index("foliocast_orders_by_state", "state", "open_until"),
    Index("foliocast_orders_counted", "account", "counts_until", "counted_cents"),
    Index("foliocast_orders_held", "account", "held_until"),
    Index("foliocast_orders_filled", "account", "filled_at"),
)

# Each id by which an agent, a backend or a snapshot names an order.
ORDER_IDS = Table(
    "foliocast_order_ids",
    metadata,
    Column("name", ForeignText, primary_key=True),
    Column("account", ForeignKey(ACCOUNTS.c.number), primary_key=True),
    Column("number", ForeignKey(ORDERS.c.number, ondelete="CASCADE"), nullable=False),
    Index("foliocast_order_ids_by_order", "number"),
)

# The row of `ALL_ACCOUNTS` always exists. `level` is a `HaltLevel`, `RESUMED`, or null if nothing is halted.
HALTS = Table(
    "foliocast_halts",
    metadata,
    Column("account_id", ForeignText, primary_key=True),
    Column("level", Text),
    Column("since", Moment),
)
ALL_ACCOUNTS = ""
RESUMED = "resumed"
"""The account trades, though all others are halted."""

# `line` is an `AuditLine` as JSON. No row is ever changed or removed.
AUDIT = Table(
    "foliocast_audit",
    metadata,
    Column("number", RowNumber, primary_key=True),
    Column("time", Moment, nullable=False),
    Column("account_id", ForeignText, nullable=False),
    Column("action", Text, nullable=False),
    Column("line", Text, nullable=False),
    Index("foliocast_audit_by_account", "account_id", "number"),
    Index("foliocast_audit_by_time", "time", "number"),
)

ALL = [GATES, ORDERS, ORDER_IDS, HALTS, AUDIT]
