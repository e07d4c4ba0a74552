"""The paper ledger under a busy day and a wide portfolio, on the embedded stack and simulated prices."""

import asyncio
import contextlib
import time
from decimal import Decimal
from statistics import median
from typing import NamedTuple

from benchmarks.lab import Result, interleaved
from foliocast.home import default_account
from foliocast.settings import read_settings
from paper_backend import database
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.order_pricing import new_trade_id
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from schemas.rules.order_terms import OrderTerms
from tests.harness.agent import exact, stdio_agent
from tests.harness.processes import clean_environ, run

DAY = 86_400


class Sample(NamedTuple):
    """In milliseconds. The read is sent the instant that the confirm returns."""

    confirm: float
    read: float


def fill_account(environ, positions, trades_today):
    """The positions were bought yesterday. Today's trades buy and sell them in turn."""
    settings = read_settings(environ)
    default_account.token(settings)
    with contextlib.closing(database.connect(settings.paper_path)) as db, database.transaction(db):
        book = OrderBook(Ledger(db, "paper-001"))
        db.execute("UPDATE accounts SET opened_at = 0")

        def fill(number, side, at):
            ticket = Ticket(new_trade_id(), Instrument(f"S{number % positions}"), side, Decimal(1), Decimal(10))
            book.add_fill(OrderTerms.of(ticket, opens=side == "buy"), at)

        for number in range(positions):
            fill(number, "buy", time.time() - DAY)
        for number in range(trades_today):
            fill(number // 2, "sell" if number % 2 else "buy", time.time())
        db.execute("DELETE FROM outbox")  # as if they had been announced


def check_answer(answer, trade_id, positions):
    """Only a whole and verified snapshot that shows the trade counts."""
    assert "error" not in answer, answer
    assert answer["freshness"]["source"] == "snapshot"
    assert answer["freshness"]["verified"]
    assert answer["recent_trades"][0]["trade_id"] == trade_id
    assert len(answer["stock_positions"]) + answer.get("omitted_positions", 0) == positions


async def read_after_a_trade(lab, name, positions, trades_today):
    """A contestant."""
    environ = clean_environ(lab.folder / name, FOLIOCAST_TIMEOUT=60)
    fill_account(environ, positions, trades_today)
    lab.stack.push_async_callback(run, "down", environ=environ)
    agent = await lab.stack.enter_async_context(stdio_agent(environ, log=lab.folder / "gateway.log"))

    async def contestant():
        plan = await agent.plan(symbol="S0", quantity=1)
        await asyncio.sleep(1)  # the plan's own rebuild ends, and every price is new
        began = time.perf_counter()
        await agent.call("execute_trade", trade_id=plan["trade_id"], action="confirm")
        confirmed = time.perf_counter()
        result = await agent.client.call_tool("portfolio_status")
        answered = time.perf_counter()
        check_answer(exact(result.content[0].text), plan["trade_id"], positions)
        return [Sample(confirm=1000 * (confirmed - began), read=1000 * (answered - confirmed))]

    return contestant


async def paper_ledger(lab, quick):
    trades, positions = (200, 50) if quick else (200_000, 2000)
    contestants = {
        "small": await read_after_a_trade(lab, "small", 20, 0),
        "busy": await read_after_a_trade(lab, "busy", 20, trades),
        "wide": await read_after_a_trade(lab, "wide", positions, 0),
    }
    samples = await interleaved(1 if quick else 60, contestants)
    medians = {name: median(sample.read for sample in taken) for name, taken in samples.items()}
    confirms = {name: median(sample.confirm for sample in taken) for name, taken in samples.items()}
    small = medians["small"]
    yield Result(
        f"Paper: a read after a trade, with {trades:,} trades today",
        "at most twice as long as with none",
        f"{medians['busy']:.1f} ms: {medians['busy'] / small:.2f} of none ({small:.1f} ms)",
        medians["busy"] <= 2 * small,
    )
    yield Result(
        f"The same with {positions:,} positions",
        "under 5 times as long as with 20",
        f"{medians['wide']:.1f} ms: {medians['wide'] / small:.1f} times",
        medians["wide"] < 5 * small,
    )
    yield Result(
        "The confirm before that read",
        "",
        f"{confirms['small']:.1f} ms; {confirms['busy']:.1f} ms on the busy day; "
        f"{confirms['wide']:.1f} ms with {positions:,} positions",
    )
