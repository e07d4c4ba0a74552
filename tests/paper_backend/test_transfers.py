"""Deposits, withdrawals and the end of an account, as its backend then reports them."""

from decimal import Decimal

import pytest

from paper_backend import accounts, transfers
from paper_backend.errors import RequestRefused
from paper_backend.repository.defaults import DefaultRepository
from schemas.instruments import Instrument
from tests.harness.adapters import failure_of, pick, snapshot_of
from tests.harness.paper import announced, plan, trade
from tests.harness.platform import ACCOUNT, TOKEN

KO = Instrument("KO")
DAY = 86_400


def move(venue, amount):
    ledger = venue.platform.ledger("venue")
    if amount > 0:
        return transfers.deposit(ledger, Decimal(amount), venue.clock())
    return transfers.withdraw(ledger, -Decimal(amount), venue.feed.prices, venue.clock())


@pytest.mark.parametrize("days_later", [0, 1])
@pytest.mark.parametrize("amount", [500, -500, -100_000, -100_500])
async def test_a_transfer_is_no_profit_even_if_it_takes_the_starting_balance_to_zero_or_below(
    venue, clock, amount, days_later
):
    venue.open()
    await venue.move({KO: 100}, half_spread=0)
    await trade(venue, "buy", 10, "KO")
    await venue.move({KO: 200})
    await snapshot_of(venue.client)  # from 100 to 300 overnight would look like a split
    clock.now += days_later * DAY + 10
    venue.feed.set(KO, 300, clock(), previous_close=150)
    await trade(venue, "sell", 9, "KO")
    move(venue, amount)
    snapshot = await snapshot_of(venue.client)
    assert pick(snapshot["account"], "balance", "starting_balance") == (101_700 + amount, 100_000 + amount)
    assert pick(snapshot["summary"], "total_pl", "day_pl") == (2000, 1500 if days_later else 2000)


async def test_a_withdrawal_leaves_what_collateral_and_open_orders_need(venue):
    venue.open()
    await venue.move({KO: 100, Instrument("PEP"): 100}, half_spread=0)
    await trade(venue, "sell_short", 10, "KO")
    await trade(venue, "buy", 1, "PEP", limit_price=90)
    await venue.move({KO: 200}, half_spread=0)
    with pytest.raises(RequestRefused, match=r"At most 97,910\.00 .* need 3,090\.00"):
        move(venue, Decimal("-97910.01"))
    assert move(venue, -97_910) == 3090


async def test_nothing_is_withdrawn_while_a_short_stock_has_no_price(venue):
    venue.open([(KO, -10, 100)])
    with pytest.raises(RequestRefused, match="KO is held short and has no price"):
        move(venue, -1)


async def test_each_transfer_is_announced_and_a_refused_one_is_not(venue):
    venue.open()
    move(venue, 1)
    move(venue, -1)
    with pytest.raises(RequestRefused):
        move(venue, -200_000)
    assert [event.data.reason for event in announced(venue)] == ["deposit", "withdrawal"]


async def test_a_reset_goes_back_to_the_cash_before_any_transfer(venue):
    venue.open(cash=Decimal(25_000))
    move(venue, 700)
    move(venue, -200)
    accounts.reset(venue.db, "venue", venue.clock())
    assert pick((await snapshot_of(venue.client))["account"], "balance", "starting_balance") == (25_000, 25_000)


def tables_that_name(db, account_id):
    return {line.split('"')[1] for line in db.iterdump() if f"'{account_id}'" in line and line.startswith("INSERT")}


async def test_a_deleted_account_leaves_nothing_but_its_retired_id(paper, clock):
    await trade(paper)
    await trade(paper, limit_price=1)
    await plan(paper)
    transfers.deposit(paper.ledger(), Decimal(1), clock())
    accounts.add_token(paper.db, ACCOUNT, "second")
    DefaultRepository(paper.db).set("simulated", ACCOUNT)
    DefaultRepository(paper.db).note_handed_out(ACCOUNT)
    accounts.delete(paper.db, ACCOUNT, clock())
    assert tables_that_name(paper.db, ACCOUNT) == {"retired_ids"}
    assert paper.db.execute("SELECT count(*) FROM legs").fetchone() == (0,)
    assert (await failure_of(paper.client.identify())).code == "unauthorized"


async def test_the_id_of_a_deleted_account_is_never_given_out_again(paper, clock):
    opened = []
    for number in range(3):
        opened.append(accounts.open_account(paper.db, f"token-{number}", "simulated", clock()))
        accounts.delete(paper.db, opened[-1], clock())
    assert opened == ["paper-002", "paper-003", "paper-004"]
    assert accounts.find_by_token(paper.db, TOKEN).account_id == ACCOUNT
