"""Alerts, as the tools show them and as `alert.fired` carries them.

The docstrings of `Alert` and `AlertEvent` are published, because docs/specs is generated from them.
"""

from decimal import Decimal
from typing import Literal, NamedTuple, get_args

import msgspec

from schemas.names import account_key
from schemas.snapshot import Id
from schemas.times import UtcTime
from schemas.wire import CheckedStruct

Metric = Literal[
    "equity", "day_pl", "day_pl_pct", "price", "unrealized_pl_pct", "weight_pct", "delta", "days_to_expiration"
]
Direction = Literal["above", "below"]
METRICS: tuple[Metric, ...] = get_args(Metric)
ACCOUNT_METRICS: tuple[Metric, ...] = ("equity", "day_pl", "day_pl_pct")
"""The others are of a symbol that is held."""
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)

MAX_ARMED = 50
"""For one account."""
MAX_FIRED = 100
"""How many of an account's fired alerts are kept. The oldest go first."""
KEEP_FIRED_DAYS = 90
MAX_NOTE_LENGTH = 200


class Alert(CheckedStruct, frozen=True, kw_only=True, omit_defaults=True):
    """It fires once, at the first snapshot in which `metric` is beyond `threshold`."""

    alert_id: Id
    status: Literal["armed", "fired"]
    metric: Metric
    symbol: Id | None = None
    direction: Direction
    threshold: Decimal
    note: str | None = None
    # Once it has fired: the time of the snapshot that fired it, and the figure there.
    fired_at: UtcTime | None = None
    value: Decimal | None = None


class StoredAlert(NamedTuple):
    """An alert, and the real time at which it was set. Only a snapshot that was built later can fire it."""

    alert: Alert
    set_at: UtcTime


class Watcher(msgspec.Struct, frozen=True, kw_only=True):
    """What a worker says of itself when it takes up a new alert."""

    notifies: tuple[str, ...]
    """The digest of each URL in its FOLIOCAST_NOTIFY."""
    keeps_stack_up: bool


class AlertEvent(msgspec.Struct, frozen=True, kw_only=True):
    """An alert of the account in `subject` has fired. The event may come more than once, always with the same `id`."""

    specversion: str = "1.0"
    id: str
    source: str
    type: Literal["alert.fired"] = "alert.fired"
    subject: Id
    time: UtcTime
    data: Alert


def fired_event(account_id: str, alert: Alert) -> AlertEvent:
    assert alert.fired_at is not None
    return AlertEvent(
        id=f"{alert.alert_id}:fired",
        source=f"foliocast/alerts/{account_key(account_id)}",
        subject=account_id,
        time=alert.fired_at,
        data=alert,
    )
