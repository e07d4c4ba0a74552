"""A risk monitor. It checks each new snapshot of every account, and publishes a report on `risk.reports`.

It needs foliocast-client and faststream[nats]. Run it with: NATS_URL=... python monitor.py [ACCOUNT]
"""

import asyncio
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from decimal import Decimal

from faststream import FastStream
from faststream.nats import NatsBroker
from pydantic import BaseModel

from foliocast_client import Client, Snapshot, Update, compare

MAX_DAY_LOSS = Decimal("0.03")
MAX_DELTA = 500
SHARES_PER_CONTRACT = 100


class Report(BaseModel):
    account_id: str
    event_seq: int
    breaches: dict[str, str]
    """Why each rule that is broken is, by the rule's name."""
    cash_moved: Decimal | None = None
    """Since the last report, if no trade moved it."""


def deltas(snapshot: Snapshot) -> dict[str, Decimal | None]:
    """In shares, by symbol. A backend may list one stock in several lots."""
    shares: dict[str, Decimal | None] = {}
    for stock in snapshot.stock_positions:
        so_far = shares.get(stock.symbol, Decimal(0))
        shares[stock.symbol] = None if so_far is None or stock.quantity is None else so_far + stock.quantity
    # `greeks` has the underlyings with options, and counts their shares in.
    return shares | {symbol: greeks.delta for symbol, greeks in snapshot.summary.greeks.items()}


def breaches(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """A figure that is unknown is a breach too, never a zero."""
    equity = snapshot.summary.equity
    day_pl = snapshot.summary.day_pl
    if equity is None or day_pl is None:
        yield "day_loss", "Today's result is unknown."
    elif -day_pl > MAX_DAY_LOSS * (equity - day_pl):
        yield "day_loss", f"Down {-day_pl:,.0f} today."

    for symbol, delta in deltas(snapshot).items():
        if delta is None:
            yield f"delta:{symbol}", "Its delta is unknown."
        elif abs(delta) > MAX_DELTA:
            yield f"delta:{symbol}", f"It moves like {delta:,.0f} shares."

    for option in snapshot.option_positions:
        if option.option_type != "put" or (option.quantity is not None and option.quantity >= 0):
            continue
        rule = f"short_put:{option.symbol}:{option.expiration}:{option.strike}"
        if option.quantity is None or option.underlying_price is None:
            yield rule, "Whether it is in the money is unknown."
        elif option.underlying_price < option.strike:
            cost = -option.quantity * option.strike * SHARES_PER_CONTRACT
            yield rule, f"It is in the money, and assignment would cost {cost:,.0f}."


def report_of(snapshot: Snapshot) -> Report:
    return Report(
        account_id=snapshot.account.account_id,
        event_seq=snapshot.freshness.event_seq,
        breaches=dict(breaches(snapshot)),
    )


def report_of_update(update: Update) -> Report:
    snapshot = update.snapshot
    report = report_of(snapshot)
    if update.stale:
        report.breaches["stale"] = f"No news since {snapshot.freshness.built_at:%H:%M:%S} UTC."
    if update.previous is not None:
        changes = compare(update.previous, snapshot)
        if changes.cash_change and not changes.trades:
            report.cash_moved = changes.cash_change
    return report


def create_app(environ: Mapping[str, str], account_id: str | None = None) -> FastStream:
    url = environ["NATS_URL"]
    broker = NatsBroker(url.split(","), max_reconnect_attempts=-1, logger=None)
    app = FastStream(broker)
    reports = broker.publisher("risk.reports", schema=Report)
    client = Client.from_env(environ)
    running = AsyncExitStack()

    async def follow() -> None:
        updates = client.watch_all(keep_warm=True) if account_id is None else client.watch(account_id, keep_warm=True)
        async for update in updates:
            await reports.publish(report_of_update(update))

    @broker.subscriber("risk.check")
    async def check(account: str) -> Report:
        """Answers a request, such as one that is made before a trade, from a fresh snapshot."""
        return report_of(await client.read(account))

    @app.on_startup
    async def connect() -> None:
        await running.enter_async_context(client)

    @app.after_startup
    async def start_following() -> None:
        task = asyncio.create_task(follow())
        task.add_done_callback(lambda _: app.exit())  # a monitor that no longer follows must not seem to run
        running.callback(task.cancel)

    @app.on_shutdown
    async def stop() -> None:
        await running.aclose()

    return app


if __name__ == "__main__":
    asyncio.run(create_app(os.environ, *sys.argv[1:2]).run())
