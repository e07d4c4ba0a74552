"""The alerts of each account. Whoever changes an account's alerts locks the account first."""

from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, ForeignKey, Index, Row, Table, Text, func, select

from database.accounts import ACCOUNTS
from database.columns import Amount, ForeignText, Moment, RowNumber, metadata
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.alerts import MAX_FIRED, Alert, StoredAlert, Watcher
from schemas.snapshot import Snapshot
from schemas.times import UtcTime

ALERTS = Table(
    "foliocast_alerts",
    metadata,
    Column("number", RowNumber, primary_key=True),
    Column("account", ForeignKey(ACCOUNTS.c.number), nullable=False),
    Column("alert_id", ForeignText, nullable=False, unique=True),
    Column("metric", Text, nullable=False),
    Column("symbol", ForeignText),
    Column("direction", Text, nullable=False),
    Column("threshold", Amount, nullable=False),
    Column("note", ForeignText),
    Column("set_at", Moment, nullable=False),
    # A `Watcher` as JSON. Null until a worker that serves the account has taken the alert up.
    Column("watcher", Text),
    # These are null while it is armed. `built_at` and `as_of` are those of the snapshot that fired it, and `fired_at`
    # is the one of the two that is shown.
    Column("fired_at", Moment),
    Column("built_at", Moment),
    Column("as_of", Moment),
    Column("value", Amount),
    Index("foliocast_alerts_by_account", "account"),
)

_IS_ARMED = ALERTS.c.built_at.is_(None)
_IS_NEW = ALERTS.c.watcher.is_(None)
# Each worker asks for both kinds twice a second.
Index("foliocast_alerts_armed", ALERTS.c.account, ALERTS.c.set_at, sqlite_where=_IS_ARMED, postgresql_where=_IS_ARMED)
Index("foliocast_alerts_new", ALERTS.c.account, sqlite_where=_IS_NEW, postgresql_where=_IS_NEW)

_ACCOUNTS = select(ACCOUNTS.c.backend, ACCOUNTS.c.account_id).join_from(ALERTS, ACCOUNTS).group_by(ACCOUNTS.c.number)
_ARMED_ACCOUNTS = _ACCOUNTS.add_columns(func.max(ALERTS.c.set_at)).where(_IS_ARMED)
_ACCOUNTS_WITH_NEW = _ACCOUNTS.where(_IS_NEW)


def of_account(connection: Connection, account_number: int) -> list[StoredAlert]:
    """In the order in which they were set."""
    rows = connection.execute(select(ALERTS).where(ALERTS.c.account == account_number).order_by(ALERTS.c.number))
    return [StoredAlert(_alert(row), row.set_at) for row in rows]


def fired_between(
    connection: Connection, account_number: int, after: UtcTime, until: UtcTime, *, own_clock: bool = False
) -> list[Alert]:
    """Those fired by a snapshot from later than `after`, up to and including `until`. Oldest first.

    A snapshot's time is its `built_at`, or with `own_clock` its `as_of`.
    """
    time = ALERTS.c.as_of if own_clock else ALERTS.c.built_at
    fired = select(ALERTS).where(ALERTS.c.account == account_number, time > after, time <= until)
    return [_alert(row) for row in connection.execute(fired.order_by(time, ALERTS.c.built_at, ALERTS.c.number))]


def armed_accounts(connection: Connection) -> dict[AccountRef, UtcTime]:
    """Each account that has an armed alert, and when its newest was set."""
    rows = connection.execute(_ARMED_ACCOUNTS)
    return {AccountRef(backend, account_id): set_at for backend, account_id, set_at in rows}


def accounts_with_new(connection: Connection) -> list[AccountRef]:
    """Those that have an alert with no watcher."""
    return [AccountRef(*row) for row in connection.execute(_ACCOUNTS_WITH_NEW)]


def armed(connection: Connection, account_ids: set[str]) -> dict[AccountRef, list[StoredAlert]]:
    """The armed alerts of the accounts that have one of these ids, on any backend."""
    rows = connection.execute(
        select(ALERTS, ACCOUNTS.c.backend, ACCOUNTS.c.account_id)
        .join_from(ALERTS, ACCOUNTS)
        .where(_IS_ARMED, ACCOUNTS.c.account_id.in_(account_ids))
        .order_by(ALERTS.c.number)
    )
    by_account: dict[AccountRef, list[StoredAlert]] = {}
    for row in rows:
        by_account.setdefault(AccountRef(row.backend, row.account_id), []).append(StoredAlert(_alert(row), row.set_at))
    return by_account


def add(connection: Connection, account_number: int, alert: Alert, set_at: UtcTime) -> None:
    connection.execute(
        ALERTS.insert().values(
            account=account_number,
            alert_id=alert.alert_id,
            metric=alert.metric,
            symbol=alert.symbol,
            direction=alert.direction,
            threshold=alert.threshold,
            note=alert.note,
            set_at=set_at,
        )
    )


def set_again(connection: Connection, alert: Alert) -> None:
    """Store an armed alert's new note, and have a worker take it up anew: the one that did may be gone."""
    connection.execute(ALERTS.update().where(_is(alert.alert_id), _IS_ARMED).values(note=alert.note, watcher=None))


def take_up(connection: Connection, account_number: int, watcher: Watcher) -> None:
    """Give the account's alerts that have no watcher this one."""
    new = ALERTS.update().where(ALERTS.c.account == account_number, _IS_NEW)
    connection.execute(new.values(watcher=wire.encode(watcher).decode()))


def watcher_of(connection: Connection, alert_id: str) -> Watcher | None:
    text = connection.execute(select(ALERTS.c.watcher).where(_is(alert_id))).scalar()
    return None if text is None else wire.decode(text, Watcher)


def fire(connection: Connection, fired: Alert, snapshot: Snapshot) -> Alert | None:
    """The alert as it is now stored. None if it had fired already, or has been deleted."""
    firing = ALERTS.update().where(_is(fired.alert_id), _IS_ARMED)
    firing = firing.values(
        fired_at=fired.fired_at,
        value=fired.value,
        built_at=snapshot.freshness.built_at,
        as_of=UtcTime.of(snapshot.account.as_of),
    )
    row = connection.execute(firing.returning(ALERTS)).first()
    return None if row is None else _alert(row)


def delete(connection: Connection, account_number: int, alert_id: str) -> Alert | None:
    """None if the account has no such alert."""
    deletion = ALERTS.delete().where(ALERTS.c.account == account_number, _is(alert_id))
    row = connection.execute(deletion.returning(ALERTS)).first()
    return None if row is None else _alert(row)


def keep_newest_fired(connection: Connection, account_number: int) -> None:
    fired = select(ALERTS.c.number).where(ALERTS.c.account == account_number, ~_IS_ARMED)
    surplus = fired.order_by(ALERTS.c.built_at.desc(), ALERTS.c.number.desc()).offset(MAX_FIRED)
    connection.execute(ALERTS.delete().where(ALERTS.c.number.in_(surplus)))


def forget_fired_before(connection: Connection, moment: UtcTime) -> None:
    connection.execute(ALERTS.delete().where(ALERTS.c.built_at < moment))


def _is(alert_id: str) -> ColumnElement[bool]:
    return ALERTS.c.alert_id == alert_id


def _alert(row: Row[Any]) -> Alert:
    return Alert(
        alert_id=row.alert_id,
        status="armed" if row.built_at is None else "fired",
        metric=row.metric,
        symbol=row.symbol,
        direction=row.direction,
        threshold=row.threshold,
        note=row.note,
        fired_at=row.fired_at,
        value=row.value,
    )
