"""The recording of a paper account that has done everything replays to that account."""

import contextlib
from decimal import Decimal

from backends.fanout import fetch_snapshot
from foliocast.playback.dry_run import playable_lines
from foliocast.playback.player import Player
from foliocast.recordings import lines, rewind
from paper_backend import database, transfers
from paper_backend.database import transaction
from paper_backend.order_book import OrderBook
from paper_backend.trade_rows import history
from schemas import wire
from schemas.events import EventMark
from schemas.times import UtcTime
from tests.harness.adapters import snapshot_of
from tests.harness.paper import announced
from tests.paper_backend.test_books_balance import Trader


class AnnouncingTrader(Trader):
    async def transfer(self, snapshot):
        most = int(max(snapshot["account"]["buying_power"], 0))
        amount = Decimal(self.random.randint(-min(most, 5000), 5000) or 1)
        with transaction(self.paper.db):
            transfers.move_cash(self.paper.ledger(), "deposit" if amount > 0 else "withdrawal", amount, self.clock())


async def test_cash_holdings_history_and_open_orders_are_the_same(paper, clock, tmp_path):
    trader = AnnouncingTrader(paper, clock, seed=2)
    for _ in range(200):
        await trader.step(await snapshot_of(paper.client))
    await snapshot_of(paper.client)  # a read enters what has come due
    messages = [(EventMark(seq, event.time), wire.encode(event)) for seq, event in enumerate(announced(paper), 1)]
    snapshot = await fetch_snapshot(paper.client, began=UtcTime.at(clock()), ttl=0, event=messages[-1][0])
    recording = playable_lines(rewind.recording(snapshot, rewind.events_shown_by(snapshot, messages, None)))

    live = paper.ledger()
    with contextlib.closing(database.connect(tmp_path / "replay.db", durable=False)) as db:
        player = Player(db)
        with player.batching():
            for line in recording:
                player.apply(lines.parse(line.encoded().decode(), "unused"))
        player.finish()
        replayed = player.accounts[live.account_id].ledger
        assert replayed.balance() == live.balance()
        assert replayed.account().starting_balance == live.account().starting_balance
        assert replayed.holdings() == live.holdings()
        assert history(replayed, 1000) == history(live, 1000)
        assert working(replayed, clock()) == working(live, clock())
    assert {line.content.kind for line in recording if line.event.type == "cash.moved"} == {"deposit", "withdrawal"}
    orders = [line.content for line in recording if line.event.type == "trade.working"]
    assert {order.order_type for order in orders} == {"limit", "stop", "stop_limit"}
    assert any(line.event.data.order_id for line in recording)
    assert any(line.sells_short for line in recording)
    assert any(trade.trade_id.startswith("exp-") for trade in history(live, 1000))


def working(ledger, now):
    """Without the price at which an order reserves, which for a stop is the market's when it was placed."""
    orders = OrderBook(ledger).open_orders(now)
    return {
        (order.terms.legs, order.terms.limit_price, order.terms.stop_price, order.expires_at)
        for order in orders
        if order.status == "working"
    }
