"""The transaction that arms an alert."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace
from sqlalchemy import Connection

from database import accounts, alerts
from schemas.account_ref import AccountRef
from schemas.alerts import MAX_ARMED, Alert, StoredAlert
from schemas.errors import Failure
from schemas.rules.alerts import is_beyond
from schemas.symbols import symbol_key

RETRY_WINDOW = timedelta(seconds=60)
"""An alert whose condition holds fires at once, so a retry can find that the first call's has fired already."""


def arm(connection: Connection, account: AccountRef, new: StoredAlert, value: Decimal | None) -> Alert:
    """The new alert, or the account's alert of which it is a repeat. `value` is the metric's at present."""
    number = accounts.lock(connection, account)
    existing = alerts.of_account(connection, number)
    for alert, set_at in reversed(existing):
        if _condition(alert) != _condition(new.alert):
            continue
        if alert.status == "armed":
            alert = replace(alert, note=new.alert.note or alert.note)
            alerts.set_again(connection, alert)
            return alert
        if new.set_at - set_at < RETRY_WINDOW and alert.note == new.alert.note and is_beyond(alert, value):
            return alert
    if sum(alert.status == "armed" for alert, _ in existing) >= MAX_ARMED:
        message = f"This account has {MAX_ARMED} armed alerts, which is the most. Remove one with delete_alert."
        raise Failure("rejected", message)
    alerts.add(connection, number, new.alert, new.set_at)
    return new.alert


def _condition(alert: Alert) -> tuple[object, ...]:
    return alert.metric, symbol_key(alert.symbol or ""), alert.direction, alert.threshold
