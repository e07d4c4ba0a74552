"""What the worker tells its operator: one log line for each rebuild, and metrics. No label names an account."""

import logging
import time

from prometheus_client import Counter, Gauge, Histogram

from schemas.errors import Failure
from schemas.leases import Lease
from schemas.snapshot import Freshness, Snapshot
from worker.budget import RateBudget

log = logging.getLogger("worker")

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REBUILDS = Counter("foliocast_rebuilds", "Rebuilds that called the backend.", ["cause", "outcome"])
UNVERIFIED = Counter("foliocast_unverified_snapshots", "Snapshots written with verified: false.")
EVENT_TO_SNAPSHOT = Histogram(
    "foliocast_event_to_snapshot_seconds", "From a snapshot's last event to its write.", buckets=_SECONDS
)
EVENTS = Counter(
    "foliocast_events", "Events that this worker took in. A burst for one account counts once.", ["account"]
)
OWN_EVENTS, FOREIGN_EVENTS = EVENTS.labels("own"), EVENTS.labels("foreign")
CONSUMER_LAG = Gauge("foliocast_consumer_lag_events", "Events that the workers have not yet acknowledged.")
FAILING = Gauge("foliocast_failing_accounts", "Accounts that are not identified, or whose last rebuild failed.")
BUDGET_LEFT = Gauge("foliocast_budget_left_ratio", "The least that any account has left of its burst of requests.")

_budgets: dict[str, tuple[RateBudget, Lease]] = {}
BUDGET_LEFT.set_function(
    lambda: min((budget.left(lease, time.time()) for budget, lease in list(_budgets.values())), default=1)
)


def note_budget(account_id: str, budget: RateBudget, lease: Lease) -> None:
    _budgets[account_id] = budget, lease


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
