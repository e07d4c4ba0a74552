"""Firing the alerts that a snapshot meets."""

import logging
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from backends.origin import account_ref
from database import accounts, alerts, outbox
from database.access import Database
from schemas import wire
from schemas.account_ref import AccountRef
from schemas.alerts import Alert, fired_event
from schemas.rules.alert_text import notification
from schemas.rules.alerts import fired_by
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from worker import metrics
from worker.snapshot_feed import WrittenSnapshot

log = logging.getLogger(__name__)


class AlertChecker:
    """Checks any account's snapshots, also those that another worker built."""

    def __init__(self, database: Database, clock: Clock, *, own_clock: bool, on_fired: Callable[[], None]) -> None:
        self._database = database
        self._clock = clock
        self._own_clock = own_clock
        self._on_fired = on_fired

    async def check(self, batch: list[WrittenSnapshot]) -> None:
        """Raises `DatabaseUnavailable`. It may be given the same snapshots again, here or in another worker."""
        snapshots = sorted((written.snapshot for written in batch), key=lambda snapshot: snapshot.freshness.built_at)
        for account, alert, snapshot in await self._database.read(partial(self._firings, snapshots)):
            if await self._database.write(partial(self._fire, account, alert, snapshot)):
                log.info("The alert %s has fired.", alert.alert_id, extra={"fields": {"account": account.account_id}})
                metrics.ALERTS_FIRED.inc()
                self._on_fired()

    def _firings(self, snapshots: list[Snapshot], connection: Connection) -> list[tuple[AccountRef, Alert, Snapshot]]:
        """For each armed alert, the first of the snapshots that fires it."""
        armed = alerts.armed(connection, {snapshot.account.account_id for snapshot in snapshots})
        firings: dict[str, tuple[AccountRef, Alert, Snapshot]] = {}
        for snapshot in snapshots:
            account = account_ref(snapshot)
            if account is None:
                continue
            for stored in armed.get(account, ()):
                fired = fired_by(snapshot, stored, own_clock=self._own_clock)
                if fired:
                    firings.setdefault(fired.alert_id, (account, fired, snapshot))
        return list(firings.values())

    def _fire(self, account: AccountRef, alert: Alert, snapshot: Snapshot, connection: Connection) -> bool:
        """The messages are added in the same transaction, so no alert fires without them."""
        number = accounts.lock(connection, account)
        fired = alerts.fire(connection, alert, snapshot)
        if fired is None:
            return False
        event = fired_event(account.account_id, fired)
        now = UtcTime.at(self._clock())
        outbox.add(connection, number, event.id, outbox.ALERTS_SUBJECT, wire.encode(event), now)
        outbox.add(connection, number, event.id, outbox.EVERY_URL, notification(event).encode(), now)
        alerts.keep_newest_fired(connection, number)
        return True
