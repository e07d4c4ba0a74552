"""What the worker tells its operator: one log line for each rebuild, and metrics. No label names an account."""

import logging

from prometheus_client import Counter, Gauge, Histogram

from schemas.errors import Failure
from schemas.snapshot import Freshness, Snapshot

log = logging.getLogger("worker")

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REBUILDS = Counter("foliocast_rebuilds", "Rebuilds that called the backend.", ["cause", "outcome"])
UNVERIFIED = Counter("foliocast_unverified_snapshots", "Snapshots written with verified: false.")
EVENT_TO_SNAPSHOT = Histogram(
    "foliocast_event_to_snapshot_seconds", "From a snapshot's last event to its write.", buckets=_SECONDS
)
EVENTS = Counter("foliocast_events", "Events that were delivered to this worker.", ["account"])
_OWN_EVENTS = EVENTS.labels("own")
_FOREIGN_EVENTS = EVENTS.labels("foreign")
CONSUMER_LAG = Gauge("foliocast_consumer_lag_events", "Events that the workers have not yet acknowledged.")
FAILING = Gauge("foliocast_failing_accounts", "Accounts that are not identified, or whose last rebuild failed.")
BUDGET_LEFT = Gauge("foliocast_budget_left_ratio", "The least that any account has left of its burst of requests.")
DATABASE_FAILING = Gauge("foliocast_database_failing", "1 while this worker has a database that it cannot use.")
DATABASE_MISMATCH = Gauge("foliocast_database_mismatch", "1 while another worker uses another database.")
FEED_LAG = Gauge("foliocast_feed_lag_snapshots", "Snapshots that the history or the alerts have yet to take.", ["feed"])
ALERTS_FIRED = Counter("foliocast_alerts_fired", "Alerts that this worker has fired.")
DELIVERIES = Counter("foliocast_deliveries", "Tries to send an alert or a notice.", ["to", "outcome"])
# A series that first appears at 1 shows no increase, so a rule would miss the first failure.
for _to in "nats", "url":
    for _outcome in "sent", "failed", "dropped":
        DELIVERIES.labels(_to, _outcome)
APPROVALS_WAITING = Gauge("foliocast_approvals_waiting", "Orders in the database that wait for a person's approval.")


def note_event(*, own: bool) -> None:
    if own:
        _OWN_EVENTS.inc()
    else:
        _FOREIGN_EVENTS.inc()


def note_rebuild(account_id: str, cause: str, outcome: str, seconds: float, failure: Failure | None = None) -> None:
    REBUILDS.labels(cause, outcome).inc()
    fields = {"account": account_id, "cause": cause, "outcome": outcome, "ms": round(seconds * 1000)}
    if failure:
        log.warning("Rebuild failed: %s", failure, extra={"fields": fields})
    else:
        log.info("Rebuilt.", extra={"fields": fields})


def note_snapshot(snapshot: Snapshot, replaced: Freshness | None, now: float) -> None:
    freshness = snapshot.freshness
    if not freshness.verified:
        UNVERIFIED.inc()
    if replaced and freshness.event_time and freshness.event_time != replaced.event_time:
        EVENT_TO_SNAPSHOT.observe(max(0, now - freshness.event_time.timestamp()))
