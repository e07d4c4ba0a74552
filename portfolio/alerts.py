"""`AccountAlerts`: setting, listing and deleting one account's alerts. The workers fire them.

SQLAlchemy is imported inside the transactions, which run in a thread, so that it delays no other call.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from database.access import Work
from portfolio.deadline import Deadline
from portfolio.stored import database_failures, stored_account
from runtime.tasks import together
from schemas.account_ref import AccountRef
from schemas.alerts import Alert, StoredAlert, Watcher
from schemas.errors import DatabaseUnavailable, Failure, printable
from schemas.rules.alert_arguments import AlertRequest
from schemas.rules.alerts import fired_by, is_beyond, positions_in, value_of
from schemas.snapshot import Notice, OptionPosition, Snapshot
from schemas.times import Clock, UtcTime

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from portfolio.service import AccountService

T = TypeVar("T")

WORKER_PATIENCE = 3.0
"""How long a call waits for a worker to take up a new alert, or to fire one that is due."""
ASK_EVERY = 0.05

_NOT_WATCHED = Notice(
    "not_watched",
    "No worker has taken this alert up yet, and it cannot fire until one does. It needs a worker that serves this "
    "account and has the same FOLIOCAST_DATABASE_URL.",
)
_HOLDS_ALREADY = Notice(
    "holds_already", "The condition holds already, so the alert fires on the next snapshot, which is being built."
)
_VALUE_UNKNOWN = Notice("value_unknown", "The value is unknown at present. The alert cannot fire while it is.")
_NO_DAY_PL_IN_A_FILE = Notice(
    "value_unknown",
    "A positions export has no previous close, so at the file's own prices this alert can never fire. The day's profit "
    "needs a broker's price for every position, and a file from before this trading day. Its owner can set "
    "FOLIOCAST_PRICES to a broker, after which the alert must be set again. Or watch `equity`, which at "
    "the file's prices changes only with a new export.",
)


class SetAlert(NamedTuple):
    """An alert that was just set, and what its owner must know."""

    alert: Alert
    value: Decimal | None
    """At present, or when it fired."""
    message: str
    warnings: list[Notice]


class AlertList(NamedTuple):
    """An account's alerts, in the order in which they were set."""

    alerts: list[Alert]
    values: dict[str, Decimal | None]
    """The present value of each that is armed, by its id."""
    warnings: list[Notice]


class AccountAlerts:
    """What goes wrong is raised as a `Failure`. Nothing here trades, so it works on a read-only account too."""

    def __init__(self, service: "AccountService", clock: Clock = time.time) -> None:
        self._service = service
        self._database = service.require_database()
        self._clock = clock

    async def arm(self, request: AlertRequest, deadline: Deadline) -> SetAlert:
        """Setting an alert that is armed already returns that one."""
        read = await self._service.read(deadline)
        snapshot = read.snapshot
        alert = Alert(
            alert_id=f"alt-{secrets.token_hex(6)}",
            status="armed",
            metric=request.metric,
            symbol=_held_spelling(snapshot, request),
            direction=request.direction,
            threshold=request.threshold,
            note=request.note,
        )
        value = None if read.source == "stale" else value_of(snapshot, alert.metric, alert.symbol)
        # The worker's clock may be ahead of ours, and the snapshot that was just read is older than the alert.
        new = StoredAlert(alert, max(UtcTime.at(self._clock()), snapshot.freshness.built_at))
        async with database_failures(deadline):
            alert = await self._database.write(partial(_arm, stored_account(snapshot), new, value))

        watcher, database_warnings = await together(
            self._read_until(partial(_watcher_of, alert.alert_id), lambda it: it is not None, deadline),
            self._database_warnings(deadline),
        )
        warnings = [*_delivery_warnings(watcher, self._service.options.notifies), *database_warnings]
        if alert.status == "fired":
            return SetAlert(alert, alert.value, "The same alert was set a moment ago, and has fired.", warnings)
        if value is None:
            warnings.append(_why_unknown(snapshot, alert))
        elif is_beyond(alert, value):
            warnings.append(_HOLDS_ALREADY)
        return SetAlert(alert, value, _how_it_is_told(watcher), warnings)

    async def listed(self, deadline: Deadline) -> AlertList:
        listed, database_warnings = await together(self._read_list(deadline), self._database_warnings(deadline))
        return listed._replace(warnings=[*listed.warnings, *database_warnings])

    async def delete(self, alert_id: str, deadline: Deadline) -> Alert:
        """If it has fired, its messages are still sent."""
        snapshot, _ = await self._any_snapshot(deadline)
        async with database_failures(deadline):
            alert = await self._database.write(partial(_delete, stored_account(snapshot), alert_id))
        if alert is None:
            message = f"This account has no alert '{printable(alert_id, 60)}'. list_alerts shows those that it has."
            causes = [warning.message for warning in await self._database_warnings(deadline)]
            raise Failure("invalid_request", " ".join([message, *causes]))
        return alert

    async def _read_list(self, deadline: Deadline) -> AlertList:
        snapshot, failure = await self._any_snapshot(deadline)
        read = partial(_alerts_of, stored_account(snapshot))
        async with database_failures(deadline):
            stored = await self._database.read(read)
        if failure is not None:
            alerts = [alert for alert, _ in stored]
            warning = Notice("not_watched", f"No alert can fire while the account cannot be read. {failure}")
            return AlertList(alerts, {each.alert_id: None for each in alerts if each.status == "armed"}, [warning])

        def is_settled(alerts: list[StoredAlert]) -> bool:
            return not any(fired_by(snapshot, each) for each in alerts)

        if not is_settled(stored):  # a worker is about to fire one
            settled = await self._read_until(read, is_settled, deadline)
            stored = stored if settled is None else settled
        alerts = [alert for alert, _ in stored]
        armed = [alert for alert in alerts if alert.status == "armed"]
        return AlertList(alerts, {each.alert_id: value_of(snapshot, each.metric, each.symbol) for each in armed}, [])

    async def _any_snapshot(self, deadline: Deadline) -> tuple[Snapshot, Failure | None]:
        """A fresh one, or else an old one and why. Either says which account this is."""
        half = deadline.halved()
        account_id = await self._service.token_check.account_id(deadline)
        try:
            read = await self._service.read(half)
        except Failure as failure:
            old = None if failure.code == "unauthorized" else await self._service.stored_snapshot(account_id)
            if old is None or not self._service.is_own(old):
                raise
            return old, failure
        if read.source == "stale":
            return read.snapshot, Failure("backend_unavailable", "The backend is failing.")
        return read.snapshot, None

    async def _database_warnings(self, deadline: Deadline) -> list[Notice]:
        """Whether the workers check the alerts in this process's database. Empty too if that cannot be told in time."""
        with contextlib.suppress(TimeoutError, DatabaseUnavailable):
            async with asyncio.timeout(min(WORKER_PATIENCE, deadline.left())):
                problem = await self._service.database_problem()
            if problem is not None:
                return [Notice("database_mismatch", problem)]
        return []

    async def _read_until(self, read: Work[T], is_final: Callable[[T], bool], deadline: Deadline) -> T | None:
        """None if the final result does not come in time."""
        with contextlib.suppress(TimeoutError, DatabaseUnavailable):
            async with asyncio.timeout(min(WORKER_PATIENCE, deadline.left())):
                while True:
                    result = await self._database.read(read)
                    if is_final(result):
                        return result
                    await asyncio.sleep(ASK_EVERY)
        return None


def _held_spelling(snapshot: Snapshot, request: AlertRequest) -> str | None:
    if request.symbol is None:
        return None
    held = positions_in(snapshot, request.symbol)
    if not held:
        message = f"This account holds no {request.symbol} and no option on it. An alert can watch only what is held."
        raise Failure("invalid_request", message)
    if request.metric == "days_to_expiration" and not any(isinstance(row, OptionPosition) for row in held):
        message = f"This account holds no option on {request.symbol}, so it has no `days_to_expiration`."
        raise Failure("invalid_request", message)
    return held[0].symbol


def _why_unknown(snapshot: Snapshot, alert: Alert) -> Notice:
    if snapshot.is_from_a_file and alert.metric in ("day_pl", "day_pl_pct") and snapshot.summary.day_pl is None:
        return _NO_DAY_PL_IN_A_FILE
    return _VALUE_UNKNOWN


def _how_it_is_told(watcher: Watcher | None) -> str:
    if watcher is None:
        return "It is stored. Once it has fired, list_alerts shows that."
    message = "It fires once, and then shows in list_alerts and portfolio_changes, and is published on NATS. "
    if watcher.notifies:
        message += "The workers' FOLIOCAST_NOTIFY is told too."
    else:
        message += "No person is notified, since the workers have no FOLIOCAST_NOTIFY."
    if watcher.keeps_stack_up:
        message += (
            " The embedded stack stays up while an alert is armed, also after this client closes. Nothing is checked "
            "while this computer sleeps, nor after a reboot or `foliocast down` until foliocast is next used."
        )
    return message


def _delivery_warnings(watcher: Watcher | None, own_urls: tuple[str, ...]) -> list[Notice]:
    """A gateway sends nothing itself, so its own FOLIOCAST_NOTIFY counts only if the workers have it too."""
    if watcher is None:
        return [_NOT_WATCHED]
    if set(own_urls) <= set(watcher.notifies):
        return []
    fix = "Give it to the workers."
    if watcher.keeps_stack_up:
        fix = "Run `foliocast down`, then call any tool here: that starts the stack with it, and the alert stays armed."
    message = f"A URL in this gateway's FOLIOCAST_NOTIFY will not be told: the workers were started without it. {fix}"
    return [Notice("not_notified", message)]


def _arm(account: AccountRef, new: StoredAlert, value: Decimal | None, connection: "Connection") -> Alert:
    from portfolio.alert_arming import arm

    return arm(connection, account, new, value)


def _watcher_of(alert_id: str, connection: "Connection") -> Watcher | None:
    from database import alerts

    return alerts.watcher_of(connection, alert_id)


def _alerts_of(account: AccountRef, connection: "Connection") -> list[StoredAlert]:
    from database import accounts, alerts

    number = accounts.find(connection, account)
    return [] if number is None else alerts.of_account(connection, number)


def _delete(account: AccountRef, alert_id: str, connection: "Connection") -> Alert | None:
    from database import accounts, alerts

    return alerts.delete(connection, accounts.lock(connection, account), alert_id)
