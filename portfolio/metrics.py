"""What the service layer tells the operator. No label names an account."""

from typing import get_args

from prometheus_client import Counter, Histogram

from portfolio.results import ReadSource, SnapshotRead
from schemas.errors import Code, Failure

READS = Counter("foliocast_reads", "Reads that were answered.", ["source"])
READS_BY_SOURCE = {source: READS.labels(source) for source in get_args(ReadSource)}
FAILED_READS = Counter("foliocast_failed_reads", "Reads that got an error.", ["code"])
AGE_AT_READ = Histogram(
    "foliocast_snapshot_age_seconds",
    "The age of the snapshot that answered a read.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
TRADES = Counter("foliocast_trades", "Plans, confirms and cancels.", ["outcome"])

# A series that first appears at 1 shows no increase, so an alert would miss the first failure.
for _code in get_args(Code):
    FAILED_READS.labels(_code)
    TRADES.labels(_code)
for _status in ("pending", "awaiting_approval", "working", "executed", "partially_filled", "cancelled"):
    TRADES.labels(_status)


def note_read(read: SnapshotRead) -> None:
    READS_BY_SOURCE[read.source].inc()
    AGE_AT_READ.observe(read.age_ms / 1000)


def note_failed_read(failure: Failure) -> None:
    FAILED_READS.labels(failure.code).inc()


def note_trade(outcome: str) -> None:
    """`outcome` is the answer's status, or the failure's code."""
    TRADES.labels(outcome).inc()
