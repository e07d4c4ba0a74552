"""What the gateway tells its operator. No label names an account."""

from prometheus_client import Counter, Histogram

READS = Counter("foliocast_reads", "Reads that were answered.", ["source"])
READS_BY_SOURCE = {source: READS.labels(source) for source in ("snapshot", "direct", "stale")}
FAILED_READS = Counter("foliocast_failed_reads", "Reads that got an error.", ["code"])
AGE_AT_READ = Histogram(
    "foliocast_snapshot_age_seconds",
    "The age of the snapshot that answered a read.",
    buckets=(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
TRADES = Counter("foliocast_trades", "Plans, confirms and cancels.", ["outcome"])
