"""Whatever comes twice, late or not at all, the history is neither doubled nor corrupted."""

import random
import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import asdict
from sqlalchemy import func, select

from database.history import backfill, stretches
from database.history.tables import FILLS, RECORDS, STRETCHES
from schemas.account_ref import AccountRef
from schemas.activity import ActivityPage
from schemas.errors import Failure
from tests.harness.histories import MONDAY, HandMovedAccount, codes
from tests.harness.samples import pending


def count(database, table):
    return database.read(lambda connection: connection.execute(select(func.count()).select_from(table)).scalar())


def busy_hour(account, chance):
    """Its snapshots, none of which has been delivered."""
    account.trade("buy", 500, price=10)
    written = [account.built()]
    for _ in range(30):
        account.wait(seconds=20)
        account.price("SPY", chance.randrange(9000, 11_000) / 100)
        match chance.randrange(3):
            case 0:
                account.trade(chance.choice(["buy", "sell"]), chance.randrange(1, 9))
            case 1:
                account.move("deposit", chance.randrange(1, 900))
        written.append(account.built())
    return written


@pytest.mark.parametrize("seed", range(3))
def test_snapshots_that_come_twice_in_any_order_to_two_workers_give_the_same_history(opened, seed):
    orderly, chaotic = (HandMovedAccount(opened, ref=AccountRef("backend", name)) for name in ("orderly", "chaotic"))
    in_order = busy_hour(orderly, random.Random(seed))
    orderly.deliver(*in_order)
    shuffled = busy_hour(chaotic, random.Random(seed)) * 2
    last = shuffled[-1].snapshot
    random.Random(seed).shuffle(shuffled)

    def work(share):
        for written in share:
            chaotic.deliver(written)

    workers = [threading.Thread(target=work, args=[shuffled[first::2]]) for first in (0, 1)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    orderly.fetch()
    chaotic.fetch()

    expected = orderly.history(snapshot=in_order[-1].snapshot)
    assert expected.warnings == []
    assert asdict(chaotic.history(snapshot=last)) == asdict(expected)
    assert chaotic.trades() == orderly.trades()
    assert count(opened, FILLS) == 2 * len(orderly.fills)


def test_two_backends_accounts_of_one_id_are_kept_apart(opened, account):
    other = HandMovedAccount(opened, 77, ref=AccountRef("another", "a"))
    other.record()
    assert (other.history().start_equity, other.trades().trades) == (77, [])
    assert account.history().start_equity == 10_000


def test_over_20_trades_between_two_snapshots_are_missed_with_a_warning_until_they_are_fetched(account):
    for price in range(101, 131):
        account.trade("sell", 1, price=price)
    assert account.deliver(account.built())
    assert "trades may be missing" in account.trades().warnings[1].message
    assert account.history().return_pct is None
    account.fetch()
    page = account.trades()
    assert [trade.trade_id for trade in page.trades] == [fill.trade.trade_id for fill in reversed(account.fills)]
    assert (page.realized_pl, page.warnings) == (sum(range(1, 31)), [])


def test_missed_trades_that_leave_the_positions_as_they_were_are_warned_of(account):
    for _ in range(15):
        account.trade("buy", 1, price=100)
        account.trade("sell", 1, price=200)
    account.deliver(account.built())
    account.fetch(fills=[])
    assert codes(account.trades()) == ["gap"]


def test_what_a_backend_gave_before_it_failed_is_used(opened):
    account = HandMovedAccount(opened)
    for _ in range(25):
        account.trade("buy", 1, price=100)
    account.deliver(account.built())

    def fetch_and_fail(connection):
        claim = backfill.claim(connection, account.ref, account.now, account.now + timedelta(seconds=5))
        backfill.add_activity(connection, claim, ActivityPage(cursor="next", fills=account.fills))
        backfill.give_up(connection, claim, account.now)

    opened.write(fetch_and_fail)
    assert len(account.trades().trades) == 25
    assert "The backend is failing" in account.trades().warnings[0].message


def test_an_order_is_executed_though_its_trade_is_among_those_left_out(account):
    account.pending = [pending("t2", None)]
    seen = account.record()
    account.pending = []
    for _ in range(60):
        account.trade("buy", 1, price=1)
    account.record()
    assert [order.status for order in account.changes(seen.freshness.built_at).orders_ended] == ["executed"]


def test_trades_that_the_snapshots_explain_cost_no_request(account):
    account.trade("sell", 5, price=120)
    assert not account.deliver(account.built())
    assert account.trades().realized_pl == 100


@pytest.mark.parametrize("days_off", [-200, 200])
def test_a_trade_counts_where_it_shows_whatever_time_its_backend_gives_it(account, days_off):
    for price in 110, 120:
        seen = account.record()
        account.wait(days=days_off)
        account.trade("sell", 5, price=price)
        account.wait(days=-days_off)
        assert not account.deliver(account.built())
    changes = account.changes(seen.freshness.built_at)
    assert ([trade.realized_pl for trade in changes.trades], changes.warnings) == ([100], [])


def test_of_an_unverified_snapshot_only_the_trades_are_kept(opened, account):
    account.trade("buy", 10)
    account.cash += 1000  # as if it had been read before the trade
    account.deliver(account.built(verified=False))
    account.cash -= 1000
    account.record()
    assert count(opened, RECORDS) == 2
    assert (len(account.trades().trades), account.history().pl) == (2, 0)


def test_a_reset_begins_the_history_anew_and_a_late_snapshot_from_before_it_is_dropped(opened):
    before = HandMovedAccount(opened)
    before.books = "first"
    before.trade("buy", 1, price=100)
    before.record()
    late = before.built()
    after = HandMovedAccount(opened, 500, now=before.now)
    after.books = "second"
    assert after.trades().trades == []
    after.record()
    after.deliver(late)
    assert (after.history().start_equity, after.trades().trades) == (500, [])


def test_a_backend_that_went_back_to_a_backup_takes_the_history_with_it(account):
    account.trade("buy", 5)
    account.record()
    account.trade("sell", 5)
    del account.fills[1:]
    account.deliver(account.built())
    account.fetch(fills=account.fills, starts_over=True)
    assert [trade.trade_id for trade in account.trades().trades] == ["t1"]
    assert account.history().warnings == []


def test_one_worker_has_a_fetch_until_its_claim_ends(opened):
    account = HandMovedAccount(opened)
    account.deliver(account.built())

    def claim(seconds):
        now = account.now + timedelta(seconds=seconds)
        return opened.write(lambda connection: backfill.claim(connection, account.ref, now, now + timedelta(seconds=5)))

    first = claim(0)
    assert claim(4) is None
    second = claim(6)
    with pytest.raises(backfill.ClaimLost):
        opened.write(lambda connection: backfill.finish(connection, first, None))
    opened.write(lambda connection: backfill.finish(connection, second, None))
    assert claim(60) is None


def test_text_from_a_backend_is_stored_as_it_is(opened):
    account = HandMovedAccount(opened, ref=AccountRef("backend", "o'; DROP TABLE x;\x00é.*"))
    account.trade("buy", 1, "A\x00'%_", price=5)
    account.record()
    [trade] = account.trades(symbols=("A\x00'%_",)).trades
    assert trade.symbol == "A\x00'%_"


def test_what_a_position_cost_before_the_records_is_not_guessed(opened):
    account = HandMovedAccount(opened)
    account.trade("buy", 10, "KO", price=50)
    del account.fills[0]
    account.trade("sell", 4, "KO", price=60)
    account.trade("buy", 3, price=100)
    account.trade("sell", 5, price=110)
    account.wait(minutes=1)
    account.record()
    account.trade("sell", 1, "KO", price=70)
    page = account.trades()
    assert [trade.realized_pl for trade in page.trades[::3]] == [20, None]
    assert page.trades[1].realized_pl == 30  # the other two shares opened a short position
    assert page.realized_pl is None
    assert "The others realized +50.00" in page.warnings[0].message


def test_a_recent_answer_s_built_at_finds_its_very_figures(account):
    seen = []
    for price in 101, 102, 103:
        account.wait(seconds=8)
        account.price("SPY", price)
        seen.append(account.record())
    changes = account.changes(seen[1].freshness.built_at, seen[2])
    assert (changes.from_, changes.equity_change) == (seen[1].freshness.built_at, 50)


def test_an_answer_ends_with_its_snapshot_though_the_database_has_later_ones(account):
    earlier = account.record()
    account.trade("sell", 5)
    account.record()
    assert account.changes(MONDAY + timedelta(minutes=1, seconds=30), earlier).trades == []


def test_the_previous_close_of_a_monday_is_friday_s(opened):
    account = HandMovedAccount(opened, now=MONDAY - timedelta(days=3) + timedelta(hours=5, minutes=59))
    account.trade("buy", 10, price=100)
    friday = account.record()
    account.wait(hours=2)
    account.price("SPY", 90)
    account.record()
    account.now = MONDAY
    account.price("SPY", 105)
    changes = account.changes()
    assert (changes.from_, changes.equity_change, changes.warnings) == (friday.freshness.built_at, 50, [])


def test_a_time_without_a_record_is_answered_from_the_one_before_with_a_warning(account):
    account.wait(hours=2)
    account.trade("sell", 5)
    account.wait(hours=3)
    account.record()
    then = account.at(MONDAY + timedelta(hours=4))
    assert then.stock_positions[0].quantity == 50
    assert "1 trade was made after" in then.summary.warnings[-1].message
    with pytest.raises(Failure, match="The records begin at 2026-03-02T10:01:00-05:00"):
        account.at(MONDAY)


def test_records_are_thinned_with_age_and_every_change_of_holdings_stays(opened, account):
    def watch(minutes, every):
        written = []
        for step in range(minutes * 60 // every):
            account.wait(seconds=every - 0.2)
            account.price("SPY", 100 + step % 7)
            written.append(account.built())
        account.deliver(*written)

    watch(20, 10)
    account.trade("sell", 5)
    sold_at = account.record().freshness.built_at
    account.pending = [pending("p", None)]
    planned_at = account.record().freshness.built_at
    account.pending = []
    watch(40, 10)
    assert count(opened, RECORDS) < 60 + 30 * 6
    profit = account.history().pl

    account.wait(days=3)
    account.record()
    assert count(opened, RECORDS) <= 10
    assert account.at(planned_at).pending_trades != []
    account.wait(days=31)
    account.record()
    assert count(opened, RECORDS) <= 6
    assert account.at(sold_at).account.as_of == sold_at
    assert account.history().pl == profit


def test_stored_stretches_give_what_the_records_give_and_follow_a_late_deposit(opened, account, monkeypatch):
    monkeypatch.setattr(stretches, "RECORDS_IN_A_STRETCH", 7)
    chance = random.Random(1)
    for day in range(120):
        account.wait(days=1)
        account.price("SPY", chance.randrange(60, 140))
        if day % 9 == 0:
            account.move("deposit", 250)
        if day % 5 == 0:
            account.trade("sell", 1)
        if day == 30:
            account.move("deposit", 999)
            unlisted = account.movements.pop()
        account.record()
    assert account.history().return_pct is None
    account.wait(days=1)
    account.deliver(account.built())
    account.fetch(movements=[unlisted])
    assert count(opened, STRETCHES) > 10

    last = account.record()
    periods = [
        {"start": MONDAY + timedelta(days=start), "end": timedelta(days=back)} for start, back in [(1, 0), (17, 50)]
    ]
    from_stretches = [account.history(snapshot=last, **period) for period in periods]
    assert account.trades().realized_pl == account.trades(symbols=("SPY",)).realized_pl != 0
    opened.write(lambda connection: connection.execute(STRETCHES.delete()))
    assert from_stretches == [account.history(snapshot=last, **period) for period in periods]
    assert from_stretches[0].max_drawdown_pct > Decimal(20)
    assert len(from_stretches[0].points) == 60
