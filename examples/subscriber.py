"""Follow an account's snapshots with nats-py alone. Usage: NATS_URL=... python subscriber.py [KEY]"""

import asyncio
import json
import os
import sys
from datetime import UTC, datetime
from decimal import Decimal

import nats


async def main(key):
    nc = await nats.connect(os.environ["NATS_URL"].split(","), max_reconnect_attempts=-1, reconnect_time_wait=0.5)
    watcher = watched_since = fresh_until = None
    while True:
        try:
            # A watch stalls after NATS restarts, and for good if it lost its data. So make a new one.
            if watched_since != (reconnects := nc.stats["reconnects"]):
                old, watcher = (
                    watcher,
                    await (await nc.jetstream(timeout=1).key_value("foliocast_snapshots")).watch(key),
                )
                watched_since = reconnects
                if old:
                    await old.stop()
            if (entry := await watcher.updates(timeout=0.5)) and entry.value:
                snapshot = json.loads(entry.value, parse_float=Decimal)
                fresh_until = datetime.fromisoformat(snapshot["freshness"]["fresh_until"])
                print("cash", snapshot["account"]["balance"], "equity", snapshot["summary"]["equity"], flush=True)
        except (nats.errors.Error, TimeoutError):
            await asyncio.sleep(0.1)  # nothing new, or NATS is away
        if fresh_until and datetime.now(UTC) > fresh_until:
            print("stale since", fresh_until.isoformat(), flush=True)
            fresh_until = None


asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "paper-001"))
