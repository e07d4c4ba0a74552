"""The history: the size of an answer and of the database, queries over many years, and an outage of the database."""

import asyncio
import random
import time
from datetime import timedelta
from statistics import median

from benchmarks.lab import ACCOUNT, Result, interleaved, timed
from benchmarks.latency import event_to_subscriber
from benchmarks.paper import fill_account
from foliocast.settings.database_url import sqlite_url
from tests.harness.agent import exact, stdio_agent
from tests.harness.histories import MONDAY, BlockingDatabase, HandMovedAccount
from tests.harness.postgres import running_postgres
from tests.harness.processes import clean_environ, run
from tests.harness.waiting import until

SYMBOLS = [f"S{number}" for number in range(20)]
TRADES_A_DAY = 10
EVERY_MINUTE_FOR_DAYS = 3
EVERY_QUARTER_HOUR_FOR_DAYS = 16
"""Before that, a day gets only a few snapshots. Thinning would drop the rest, and they would take hours to feed."""


async def changes_size(lab, quick):
    environ = clean_environ(lab.folder / "home", FOLIOCAST_TIMEOUT=60)
    fill_account(environ, len(SYMBOLS), 0)
    lab.stack.push_async_callback(run, "down", environ=environ)
    async with stdio_agent(environ) as agent:
        await agent.call("portfolio_history", period="1d")
        since = (await agent.status())["freshness"]["built_at"]
        await asyncio.sleep(2)  # so that every price moves
        await agent.trade(symbol="S0")
        [changes] = (await agent.client.call_tool("portfolio_changes", {"since": since})).content
        [status] = (await agent.client.call_tool("portfolio_status")).content
    assert len(exact(changes.text)["trades"]) == 1
    assert len(exact(status.text)["stock_positions"]) == len(exact(status.text)["recent_trades"]) == 20
    share = len(changes.text) / len(status.text)
    yield Result(
        "`portfolio_changes` after one trade",
        "under a fifth of the size of `portfolio_status`",
        f"{len(changes.text):,} bytes: {share:.2f} of {len(status.text):,}",
        share < 0.2,
    )


def watched_account(path, days, every_minute_for):
    """Its prices move around the clock. It trades on each weekday, and gets a deposit each month."""
    chance = random.Random(1)
    account = HandMovedAccount(BlockingDatabase(sqlite_url(path)), 10**6, now=MONDAY - timedelta(days=days))
    for symbol in SYMBOLS:
        account.trade("buy", 100, symbol, chance.randrange(2000, 50_000) / 100)
    account.record()

    def snapshot_after(seconds):
        account.wait(seconds=seconds - 0.2)
        for instrument, price in account.prices.items():
            account.price(instrument.symbol, round(float(price) * chance.uniform(0.999, 1.001), 2))
        return account.built()

    for days_left in reversed(range(days)):
        count = 1440 if days_left < every_minute_for else 96 if days_left < EVERY_QUARTER_HOUR_FOR_DAYS else 4
        if days_left % 30 == 0:
            account.move("deposit", 1000)
            account.record()
        written = []
        for number in range(count):
            written.append(snapshot_after(86_400 / count - (TRADES_A_DAY if number == 0 else 0)))
            for _ in range(TRADES_A_DAY if number == 0 else 0):
                if account.now.weekday() < 5:
                    account.trade(chance.choice(["buy", "sell"]), 1, chance.choice(SYMBOLS))
                written.append(snapshot_after(1))
        account.deliver(*written)
    return account


def queries(account):
    last = account.record()
    return {
        "`portfolio_history`, all": lambda: account.history("all", last),
        "1y": lambda: account.history("1y", last),
        "1m": lambda: account.history("1m", last),
        "`list_trades`": account.trades,
        "`portfolio_changes`": lambda: account.changes(snapshot=last),
        "`list_positions` at a time": lambda: account.at(timedelta(days=1)),
    }


async def long_histories(lab, quick):
    year, every_minute_for = (4, 0) if quick else (365, EVERY_MINUTE_FOR_DAYS)
    accounts = {}
    for years in 1, 10:
        path = lab.folder / f"{years}.db"
        accounts[years] = await asyncio.to_thread(watched_account, path, years * year, every_minute_for)
        lab.stack.callback(accounts[years].database.close)
        assert accounts[years].history().return_pct is not None
    size = sum(path.stat().st_size for path in lab.folder.glob("1.db*")) / 1e6
    yield Result(
        f"The database of an account of 20 positions, watched for a year, with {len(accounts[1].fills):,} trades",
        "under 20 MB",
        f"{size:.1f} MB",
        size < 20,
    )

    def contestant(query):
        async def sample():
            return [await timed(asyncio.to_thread(query))]

        return sample

    asked = {years: queries(account) for years, account in accounts.items()}
    contestants = {(name, years): contestant(query) for years in asked for name, query in asked[years].items()}
    medians = {key: median(taken) for key, taken in (await interleaved(1 if quick else 40, contestants)).items()}
    ratios = {name: medians[name, 10] / medians[name, 1] for name in asked[1]}
    yield Result(
        "A query with ten years of history",
        "at most twice as long as with one",
        "; ".join(f"{name} {medians[name, 10]:.1f} ms, {ratio:.2f} times" for name, ratio in ratios.items()),
        max(ratios.values()) <= 2,
    )


async def database_outage(lab, quick):
    seconds = 1 if quick else 60
    with running_postgres() as postgres:
        lab.variables |= {"FOLIOCAST_DATABASE_URL": postgres.url, "FOLIOCAST_TIMEOUT": 30}
        worker = await lab.worker_process()
        await lab.settled(account_id=ACCOUNT)
        # A gateway sends no order while its database is away, so the trades go through one that has none.
        async with lab.agent_process() as agent, lab.agent_process(FOLIOCAST_DATABASE_URL="") as trader:
            await agent.call("list_trades")
            to_subscriber = await event_to_subscriber(lab)

            async def trade_for_a_while():
                taken = []
                trades = 0
                ends_at = time.monotonic() + seconds
                while time.monotonic() < ends_at:
                    taken += await to_subscriber()
                    await asyncio.sleep(0.2)
                    if len(taken) % 5 == 1:
                        await trader.trade()
                        await agent.status()
                        await asyncio.sleep(0.2)
                        trades += 1
                return median(taken), trades

            before, trades_before = await trade_for_a_while()
            await postgres.stop()
            during, trades_during = await trade_for_a_while()
            await postgres.start()
            restarted_at = time.monotonic()

            async def caught_up():
                page = await agent.attempt("list_trades", offset=20 + trades_before + trades_during - 1)
                return page.get("trades") and (await agent.call("portfolio_history"))["return_pct"] is not None

            await until(caught_up, 60)
            catching_up = time.monotonic() - restarted_at
        worker.kill()
    yield Result(
        f"Event to subscriber, with PostgreSQL stopped for {seconds} s",
        "as fast as before, and the history catches up",
        f"{during:.1f} ms: {during / before:.2f} of before; its {trades_during} trades were listed {catching_up:.1f} s "
        "after the restart",
        during <= 1.05 * before,
    )
