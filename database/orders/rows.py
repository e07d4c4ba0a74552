"""The orders of each account. Whoever changes one locks its account first."""

import math
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, bindparam, case, func, select

from database.accounts import ACCOUNTS
from database.columns import Moment, upsert
from database.orders.tables import ORDER_IDS, ORDERS
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.gated_orders import OPEN, UNSENT, GatedOrder, OrderState
from schemas.rules.gate.daily_total import count_of, open_until
from schemas.rules.gate.snapshot_merge import held_order
from schemas.symbols import symbol_key
from schemas.times import UtcTime

MOST_CENTS = 10**14
"""Far above any limit, and low enough for sums to fit the column."""

# The statements of each trade are built once, since building one takes longer than running it.
_IS_NAMED = (ORDER_IDS.c.account == bindparam("owner"), ORDER_IDS.c.name == bindparam("trade_id"))
_NUMBER = select(ORDER_IDS.c.number).where(*_IS_NAMED).scalar_subquery()
_FIND = select(ORDERS.c.body).where(ORDERS.c.number == _NUMBER)
_UPDATE = ORDERS.update().where(ORDERS.c.number == _NUMBER).returning(ORDERS.c.number)
_NOW = bindparam("now", type_=Moment)
_RETIRE = (
    ORDERS.update()
    .where(ORDERS.c.number == _NUMBER)
    .values(
        state="replaced",
        open_until=UtcTime.at(0),
        counts_until=case((ORDERS.c.counts_until > _NOW, _NOW), else_=ORDERS.c.counts_until),
        held_until=None,
        filled_at=None,
    )
)
_INSERT = ORDERS.insert()
_IS_OPEN = (ORDERS.c.account == bindparam("owner"), ORDERS.c.open_until > bindparam("after"))
_IN_UNDERLYING = select(ORDERS.c.body).where(*_IS_OPEN, ORDERS.c.underlying == bindparam("symbol"))
_PLACED = select(ORDERS.c.body).where(*_IS_OPEN, ORDERS.c.state.in_(OPEN)).order_by(ORDERS.c.number.desc())
_DENIED = select(ORDERS.c.body).where(
    ORDERS.c.account == bindparam("owner"), ORDERS.c.held_until > bindparam("now"), ORDERS.c.state == "denied"
)
_DAY_TOTAL = select(func.sum(ORDERS.c.counted_cents)).where(
    ORDERS.c.account == bindparam("owner"), ORDERS.c.counts_until >= bindparam("midnight")
)
_COUNT = select(func.count()).where(*_IS_OPEN, ORDERS.c.state.in_(bindparam("states", expanding=True)))
_WITH_ACCOUNT = select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id, ORDERS.c.body).join_from(ORDERS, ACCOUNTS)


def find(connection: Connection, account: int, trade_id: str) -> GatedOrder | None:
    """By any of its ids."""
    body = connection.execute(_FIND, {"owner": account, "trade_id": trade_id}).scalar()
    return None if body is None else wire.decode(body, GatedOrder)


def add(connection: Connection, account: int, order: GatedOrder) -> None:
    """A platform may begin to count anew. An older order of the same id is then taken to have ended."""
    connection.execute(_RETIRE, {"owner": account, "trade_id": order.trade_id, "now": order.changed_at})
    row = {"account": account, **_columns(order)}
    number = connection.execute(_INSERT, row).inserted_primary_key[0]  # type: ignore[index]
    adding = upsert(connection, ORDER_IDS)
    taking_over = adding.on_conflict_do_update(
        index_elements=["name", "account"], set_={"number": adding.excluded.number}
    )
    connection.execute(taking_over, _id_rows(account, number, order.ids))


def save(connection: Connection, account: int, order: GatedOrder, new_ids: Collection[str]) -> None:
    number = connection.execute(_UPDATE, {"owner": account, "trade_id": order.trade_id, **_columns(order)}).scalar_one()
    if new_ids:
        connection.execute(upsert(connection, ORDER_IDS).on_conflict_do_nothing(), _id_rows(account, number, new_ids))


def in_underlying(connection: Connection, account: int, symbol: str, after: UtcTime) -> list[GatedOrder]:
    """Those that were planned or open at any time after `after`."""
    bodies = connection.scalars(_IN_UNDERLYING, {"owner": account, "symbol": symbol_key(symbol), "after": after})
    return [wire.decode(body, GatedOrder) for body in bodies]


def placed(connection: Connection, account: int, now: UtcTime) -> list[GatedOrder]:
    """Those that were sent and are not known to have ended, newest first."""
    return [wire.decode(body, GatedOrder) for body in connection.scalars(_PLACED, {"owner": account, "after": now})]


def denied_and_locked(connection: Connection, account: int, now: UtcTime) -> list[GatedOrder]:
    """Those that a person has refused, and whose plan their platform may still have."""
    return [wire.decode(body, GatedOrder) for body in connection.scalars(_DENIED, {"owner": account, "now": now})]


def count(connection: Connection, account: int, states: Sequence[OrderState], now: UtcTime) -> int:
    """Of those that have not lapsed."""
    return int(connection.execute(_COUNT, {"owner": account, "states": states, "after": now}).scalar_one())


def day_total(connection: Connection, account: int, midnight: UtcTime, without: GatedOrder | None) -> Decimal:
    """The dollars at risk of the day that began at `midnight`. `without` is one of the orders, as it is stored."""
    cents = int(connection.execute(_DAY_TOTAL, {"owner": account, "midnight": midnight}).scalar() or 0)
    own = None if without is None else count_of(without)
    if own is not None and own.until >= midnight:
        cents -= _cents(own.dollars)
    return Decimal(cents).scaleb(-2)


def in_state(connection: Connection, state: OrderState, now: UtcTime) -> list[tuple[AccountRef, GatedOrder]]:
    """Of all accounts, oldest first. None has lapsed."""
    query = _WITH_ACCOUNT.where(ORDERS.c.state == state, ORDERS.c.open_until > now).order_by(ORDERS.c.number)
    return _with_accounts(connection.execute(query))


def count_in_state(connection: Connection, state: OrderState, now: UtcTime) -> int:
    """How many `in_state` would return."""
    query = select(func.count()).where(ORDERS.c.state == state, ORDERS.c.open_until > now)
    return int(connection.execute(query).scalar_one())


def accounts_with_working(connection: Connection, now: UtcTime) -> list[AccountRef]:
    query = select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id).join_from(ORDERS, ACCOUNTS).distinct()
    query = query.where(ORDERS.c.state == "working", ORDERS.c.open_until > now)
    return [AccountRef(*row) for row in connection.execute(query)]


def named(connection: Connection, trade_id: str) -> list[tuple[AccountRef, GatedOrder]]:
    """Of all accounts. Two platforms can each have an order of one id."""
    query = _WITH_ACCOUNT.join(ORDER_IDS, ORDER_IDS.c.number == ORDERS.c.number).where(ORDER_IDS.c.name == trade_id)
    return _with_accounts(connection.execute(query))


def trade_ids_of(connection: Connection, account: int, names: Collection[str]) -> dict[str, str]:
    """Maps a backend's ids to the `trade_id` that the agent knows, for the orders where the two differ."""
    query = select(ORDER_IDS.c.name, ORDERS.c.body).join_from(ORDER_IDS, ORDERS, ORDER_IDS.c.number == ORDERS.c.number)
    found = connection.execute(query.where(ORDER_IDS.c.account == account, ORDER_IDS.c.name.in_(names)))
    orders = {row.name: wire.decode(row.body, GatedOrder) for row in found}
    return {name: order.trade_id for name, order in orders.items() if order.backend_id != order.trade_id}


def forget_unsent_before(connection: Connection, moment: UtcTime) -> None:
    """Plans that lapsed. The audit trail keeps them."""
    connection.execute(ORDERS.delete().where(ORDERS.c.state.in_(UNSENT), ORDERS.c.open_until < moment))


def _with_accounts(found: Iterable[Row[Any]]) -> list[tuple[AccountRef, GatedOrder]]:
    return [(AccountRef(row.backend, row.account_id), wire.decode(row.body, GatedOrder)) for row in found]


def _columns(order: GatedOrder) -> dict[str, object]:
    counted = count_of(order)
    held = held_order(order)
    return {
        "body": wire.encode(order).decode(),
        "state": order.state,
        "underlying": symbol_key(order.order.symbol),
        "open_until": open_until(order),
        "counted_cents": counted and _cents(counted.dollars),
        "counts_until": counted and counted.until,
        "held": held and wire.encode(held).decode(),
        "held_until": held.until if held and not held.is_filled else None,
        "filled_at": order.ended_at if held and held.is_filled else None,
    }


def _cents(dollars: Decimal) -> int:
    return min(MOST_CENTS, math.ceil(dollars * 100))


def _id_rows(account: int, number: int, ids: Collection[str]) -> list[dict[str, object]]:
    return [{"name": name, "account": account, "number": number} for name in sorted(ids)]
