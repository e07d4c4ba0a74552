"""What the gateway tells its operator. No label names an account."""

from typing import get_args

from prometheus_client import Counter, Histogram

from mcp_gateway.answers import Source
from schemas.errors import Code

READS = Counter("foliocast_reads", "Reads that were answered.", ["source"])
READS_BY_SOURCE = {source: READS.labels(source) for source in get_args(Source)}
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
