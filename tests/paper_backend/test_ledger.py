import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date
from decimal import Decimal
from threading import Barrier

import pytest

from paper_backend import accounts, database, recorded_trades, trade_rows
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.matcher import Matcher
from paper_backend.order_book import OrderBook
from paper_backend.order_pricing import new_trade_id
from paper_backend.repository.outbox import OutboxRepository
from paper_backend.simulated import SimulatedPrices
from schemas.errors import Misconfigured
from schemas.instruments import Instrument
from schemas.rules.holdings import Ticket
from schemas.rules.order_terms import OrderTerms

SPY = Instrument("SPY")
CALL = Instrument("SPY", "call", Decimal(540), date(2026, 6, 18))


def open_ledger(path):
    db = database.connect(path, durable=False)
    return Ledger(db, accounts.open_account(db, "the-token", "simulated", 0))


@pytest.fixture
def ledger(tmp_path):
    ledger = open_ledger(tmp_path / "paper.db")
    yield ledger
    ledger.db.close()


def ticket(side, quantity, price, instrument=SPY):
    return Ticket(new_trade_id(), instrument, side, Decimal(quantity), Decimal(price))


def plan(ledger, ticket, now):
    with database.transaction(ledger.db):
        return OrderBook(ledger).plan(OrderTerms.of(ticket, opens=ticket.side == "buy"), {}, now)


def confirm(ledger, trade_id, now):
    with database.transaction(ledger.db):
        return OrderBook(ledger).confirm(trade_id, {}, now, works_until=None)


def cancel(ledger, trade_id, now):
    with database.transaction(ledger.db):
        return OrderBook(ledger).cancel(trade_id, now)


def catch_up(ledger, now):
    Matcher(ledger.db, SimulatedPrices(lambda: now), lambda: now, changed=lambda: None).catch_up()


def announced(ledger):
    return [row.event.type for row in OutboxRepository(ledger.db).unsent("test", 10_000)]


def test_a_holding_is_kept_at_average_cost(ledger):
    for terms in ("buy", 10, 100), ("buy", 30, 120), ("sell", 20, 500):
        recorded_trades.fill(ledger, ticket(*terms), 0)
    assert ledger.holding(SPY).quantity == 20
    assert ledger.holding(SPY).avg_price == 115
    assert ledger.balance() == 105_400


@pytest.mark.parametrize("left", ["0.5", "0.001", "0.00001", "0.000000001"])
def test_a_sale_that_leaves_part_of_a_share_leaves_its_average_price(ledger, left):
    recorded_trades.fill(ledger, ticket("buy", 2, "73.03"), 0)
    for quantity in "1.25", Decimal("0.75") - Decimal(left):
        recorded_trades.fill(ledger, ticket("sell", quantity, 80), 0)
    holding = ledger.holding(SPY)
    assert holding.avg_price == Decimal("73.03")
    realized = sum(fill.realized_pl or 0 for fill in ledger.fills())
    assert realized == ledger.balance() + holding.cost - 100_000
    assert holding.cost == round(holding.cost, 2)


def test_cancelling_an_expired_plan_is_refused_with_no_advice_to_trade(ledger):
    planned = plan(ledger, ticket("buy", 1, 100), 0)
    with pytest.raises(RequestRefused, match=r"has expired with nothing traded, and needs no cancel\.$") as refusal:
        cancel(ledger, planned.trade_id, 60)
    assert refusal.value.status == 409


def test_a_pending_buy_reserves_buying_power_until_it_lapses(ledger):
    planned = plan(ledger, ticket("buy", 6, 100, CALL), 0)
    assert ledger.balance() == 100_000
    assert OrderBook(ledger).buying_power({}, 59.9).available == 40_000
    assert OrderBook(ledger).buying_power({}, 60).available == 100_000
    with pytest.raises(RequestRefused, match=r"costs 40,000\.01, and 40,000\.00 is available"):
        plan(ledger, ticket("buy", 1, "40000.01"), 1)
    with pytest.raises(RequestRefused, match="expired"):
        confirm(ledger, planned.trade_id, 60)
    catch_up(ledger, 60)
    catch_up(ledger, 61)
    assert announced(ledger) == ["trade.planned", "trade.expired"]


def test_a_pending_sell_reserves_the_holding(ledger):
    recorded_trades.fill(ledger, ticket("buy", 10, 100), 0)
    planned = plan(ledger, ticket("sell", 6, 100), 0)
    with pytest.raises(RequestRefused, match="holds 10, of which pending sells reserve 6"):
        plan(ledger, ticket("sell", 5, 100), 0)
    cancel(ledger, planned.trade_id, 0)
    assert plan(ledger, ticket("sell", 10, 100), 0).total == 1000


@pytest.mark.parametrize(("first", "second"), [(confirm, cancel), (cancel, confirm)])
def test_repeating_a_decision_repeats_its_answer_and_reversing_it_is_refused(ledger, first, second):
    trade_id = plan(ledger, ticket("buy", 1, 100), 0).trade_id
    answer = first(ledger, trade_id, 1)
    recorded_trades.fill(ledger, ticket("buy", 1, 100), 2)
    assert first(ledger, trade_id, 3600) == answer
    with pytest.raises(RequestRefused, match=f"already {answer.status}"):
        second(ledger, trade_id, 3)
    assert len(announced(ledger)) == 3


def test_of_racing_confirms_and_cancels_one_wins(ledger, tmp_path):
    start = Barrier(4)

    def decide(action, trade_id):
        with closing(database.connect(tmp_path / "paper.db", durable=False)) as db, suppress(RequestRefused):
            start.wait()
            return action(Ledger(db, ledger.account_id), trade_id, 1).status

    outcomes = []
    for _ in range(10):
        trade_id = plan(ledger, ticket("buy", 1, 100), 0).trade_id
        with ThreadPoolExecutor(4) as threads:
            [outcome] = set(threads.map(decide, [confirm, cancel] * 2, [trade_id] * 4)) - {None}
        outcomes.append(outcome)
    assert ledger.balance() == 100_000 - 100 * outcomes.count("executed")
    assert len(announced(ledger)) == 20


def test_a_trade_whose_event_cannot_be_written_does_not_happen(ledger):
    trade_id = plan(ledger, ticket("buy", 1, 100), 0).trade_id
    ledger.db.execute("DROP TABLE outbox")
    with pytest.raises(sqlite3.Error):
        confirm(ledger, trade_id, 1)
    assert ledger.balance() == 100_000
    assert ledger.holdings() == []
    assert len(OrderBook(ledger).open_orders(1)) == 1


def test_another_account_s_trade_cannot_be_touched(ledger):
    other = Ledger(ledger.db, accounts.open_account(ledger.db, "another", "simulated", 0))
    with pytest.raises(RequestRefused, match="no trade"):
        confirm(other, plan(ledger, ticket("buy", 1, 100), 0).trade_id, 1)


def test_the_database_is_in_wal_mode_versioned_and_holds_no_token(ledger, tmp_path):
    assert ledger.db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
    assert ledger.db.execute("PRAGMA user_version").fetchone()[0] == 2
    assert not any(b"the-token" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "cause"), [("PRAGMA user_version = 3", "newer foliocast"), ("CREATE TABLE t (a)", "another program")]
)
def test_a_database_that_is_not_ours_to_read_is_refused_untouched(tmp_path, script, cause):
    path = tmp_path / "paper.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    before = path.read_bytes()
    with pytest.raises(Misconfigured, match=cause):
        database.connect(path)
    assert path.read_bytes() == before


def test_a_trade_has_one_time_in_its_answer_and_in_the_history(ledger):
    for step in range(200):
        now = 1_779_804_873 + step * 2.4e-7
        done = confirm(ledger, plan(ledger, ticket("buy", 1, 1), now).trade_id, now)
        assert trade_rows.history(ledger, 1)[0].executed_at == done.executed_at
