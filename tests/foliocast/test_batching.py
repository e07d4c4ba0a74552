"""Lines that are applied in batches leave the books that they leave one by one."""

import contextlib
import json
import random
from unittest.mock import create_autospec

import pytest

from foliocast.playback import player as playing
from foliocast.playback.player import Player
from foliocast.recordings import lines
from foliocast.recordings.fields import InvalidLine
from paper_backend import database
from paper_backend.trade_batch import TradeBatch
from schemas.times import UtcTime

START = UtcTime.parse("2026-05-26T14:00:00Z").timestamp()
INSTRUMENTS = [
    {"symbol": "SPY"},
    {"symbol": "BRK.B"},
    {"symbol": "BRK-B"},
    {"symbol": "SPY", "option_type": "put", "strike": 100, "expiration": "2026-06-05"},
    {"symbol": "SPY", "option_type": "call", "strike": 90, "expiration": "2026-07-17"},
]


def random_lines(seed):
    chance = random.Random(seed)
    now = START
    for number in range(400):
        now += chance.choice([0, 5, 5, 3600, -60, 40_000])
        data = {
            "trade_id": f"t{chance.choice([number] * 20 + [number - 1])}",
            **chance.choice(INSTRUMENTS),
            "side": chance.choice(["buy", "buy", "sell", "sell", "sell_short"]),
            "quantity": chance.choice([1, 1, 2, 3]),
            "price": round(chance.uniform(80, 110), 3),
        }
        kind = chance.choice(["trade.executed"] * 40 + ["trade.planned", "trade.working", "price.changed"])
        if kind == "trade.working":
            data["limit_price"] = round(data.pop("price"), 2)
        fields = {"type": kind, "subject": chance.choice("ab"), "time": UtcTime.at(now).isoformat(), "data": data}
        if kind == "trade.executed" and chance.random() < 0.3:
            earlier = UtcTime.at(now - chance.choice([0, 5, 3600])).isoformat()
            planned = {**data, "quantity": chance.choice([data["quantity"]] * 5 + [4])}
            plan = {**fields, "type": "trade.planned", "time": earlier, "data": planned}
            yield lines.parse(json.dumps(plan), f"p{number}")
        if kind == "trade.executed" and chance.random() < 0.03:
            data["order_id"] = f"t{number + 1}"
        yield lines.parse(json.dumps(fields), f"e{chance.choice([number] * 30 + [number - 1])}")


def played(path, recording, *, announces, batching):
    with contextlib.closing(database.connect(path, durable=False)) as db:
        player = Player(db, announces=announces)
        results = []
        with player.batching() if batching else contextlib.nullcontext():
            for line in recording:
                try:
                    results.append(player.apply(line))
                except InvalidLine as error:
                    results.append(str(error))
        books = {}
        for name, account in player.accounts.items():
            ledger = account.ledger
            books[name] = (
                ledger.account(),
                ledger.holdings(),
                ledger.fills(),
                db.execute("SELECT * FROM day_totals WHERE account_id = ?", (name,)).fetchall(),
                db.execute(
                    "SELECT order_id, status, iif(?, answer, NULL), iif(status = 'executed', NULL, expires_at)"
                    " FROM orders WHERE account_id = ? ORDER BY number",
                    (announces, name),  # a batch keeps no answer that nobody may ask for
                ).fetchall(),
                account.market.now,
                db.execute(
                    "SELECT event FROM outbox WHERE json_extract(CAST(event AS TEXT), '$.subject') = ?"
                    " AND json_extract(CAST(event AS TEXT), '$.type') != 'account.changed' ORDER BY seq",
                    (name,),
                ).fetchall(),
                [account.market.price_of(holding.instrument) for holding in ledger.holdings()],
            )
        return results, books


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("announces", [True, False])
def test_batching_changes_no_result(tmp_path, monkeypatch, announces, seed):
    add_fill = create_autospec(TradeBatch.add_fill, side_effect=TradeBatch.add_fill)
    add_plan = create_autospec(TradeBatch.add_plan, side_effect=TradeBatch.add_plan)
    monkeypatch.setattr(TradeBatch, "add_fill", add_fill)
    monkeypatch.setattr(TradeBatch, "add_plan", add_plan)
    monkeypatch.setattr(playing, "TRADES_PER_SAVE", 7)
    recording = list(random_lines(2 * seed + announces))
    alone = played(tmp_path / "alone.db", recording, announces=announces, batching=False)
    assert add_fill.call_count == 0
    assert played(tmp_path / "batched.db", recording, announces=announces, batching=True) == alone
    assert add_fill.call_count > 20
    assert add_plan.called is not announces
