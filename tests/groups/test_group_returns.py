"""A group's profit and return, from accounts whose records a test makes by hand."""

import contextlib
import random
from datetime import timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise

import pytest

from foliocast.settings.database_url import sqlite_url
from portfolio.groups.performance import MemberPast, group_performance
from portfolio.history.requests import PerformanceRequest
from schemas.account_ref import AccountRef
from schemas.errors import Failure
from schemas.rules.groups.member_answers import MemberAnswers
from tests.harness.histories import MONDAY, BlockingDatabase, HandMovedAccount, codes


class Household:
    """Its accounts share one clock."""

    def __init__(self, database):
        self.database = database
        self.accounts = {}

    def open(self, name, cash, **shares):
        """Each symbol costs 100, and is paid for on top of `cash`."""
        now = max((account.now for account in self.accounts.values()), default=MONDAY)
        paid = 100 * sum(shares.values())
        account = HandMovedAccount(self.database, cash + paid, ref=AccountRef("backend", name), now=now)
        for symbol, quantity in shares.items():
            account.trade("buy" if quantity > 0 else "sell", abs(quantity), symbol, 100)
        account.record()
        self.accounts[name] = account
        return account

    def wait(self, **span):
        now = max(account.now for account in self.accounts.values()) + timedelta(**span)
        for account in self.accounts.values():
            account.now = now

    def record(self):
        for account in self.accounts.values():
            account.record()

    def history(self, period="all", failures=None, **request):
        question = partial(MemberPast.of, request=PerformanceRequest(None if request else period, **request))
        pasts = {name: account.ask(question) for name, account in self.accounts.items()}
        return group_performance(MemberAnswers(pasts, failures or {}, {}))


@pytest.fixture
def home(tmp_path):
    with contextlib.closing(BlockingDatabase(sqlite_url(tmp_path / "foliocast.db"))) as database:
        yield Household(database)


def test_a_member_that_joins_is_a_deposit_and_its_later_gain_counts_on_the_larger_base(home):
    first = home.open("first", 0, SPY=100)
    home.wait(days=1)
    first.price("SPY", 110)
    first.record()
    home.wait(days=1)
    late = home.open("late", 1000, KO=100)
    home.wait(days=1)
    late.price("KO", 122)
    history = home.history()
    assert (history.start_equity, history.end_equity) == (10_000, 24_200)
    assert history.net_deposits == 11_000
    assert history.pl == 3200
    assert history.return_pct == 21  # 10% on 10,000, and then 10% on 22,000
    assert codes(history) == ["joined"]
    assert [(member.name, member.pl) for member in history.accounts] == [("first", 1000), ("late", 2200)]


def test_members_that_are_first_recorded_together_are_there_from_the_start(home):
    home.open("a", 1000)
    home.wait(seconds=5)
    home.open("b", 3000)
    history = home.history()
    assert (history.start_equity, history.net_deposits) == (4000, 0)
    assert history.warnings == []


@pytest.mark.parametrize("days_on_the_way", [0, 3])
def test_money_that_moves_between_members_is_no_profit_no_deposit_and_no_fall(home, days_on_the_way):
    a = home.open("a", 9000)
    b = home.open("b", 1000)
    home.wait(days=1)
    a.move("withdrawal", -6000)
    home.record()
    home.wait(days=days_on_the_way)
    b.move("deposit", 6000)
    home.record()
    history = home.history()
    assert (history.pl, history.net_deposits) == (0, 0)
    assert (history.return_pct, history.max_drawdown_pct) == (0, 0)


@pytest.mark.parametrize(("recorded_first", "seconds"), [("long", 0), ("long", 8), ("other", 58)])
def test_a_hedge_in_another_account_shows_no_fall(home, recorded_first, seconds):
    long = home.open("long", 0, SPY=100)
    short = home.open("short", 20_000, SPY=-100)
    home.open("other", 100)
    home.wait(days=1)
    long.price("SPY", 80)
    short.price("SPY", 80)
    home.accounts[recorded_first].record()
    home.wait(seconds=seconds)
    long.record()
    home.wait(seconds=4)
    short.record()
    assert home.history().max_drawdown_pct == 0


def test_a_group_of_one_has_its_account_s_figures(home):
    only = home.open("only", 0, SPY=100)
    for price in 70, 100, 104:
        home.wait(seconds=20)
        only.price("SPY", price)
        only.record()
    history = home.history()
    assert (history.return_pct, history.max_drawdown_pct) == (4, 30)


@pytest.mark.parametrize("gain_is_recorded_first", [True, False])
def test_a_gain_of_days_is_not_measured_against_money_that_came_a_moment_ago(home, gain_is_recorded_first):
    first = home.open("first", 0, SPY=100)
    home.wait(days=3)
    first.price("SPY", 110)
    if gain_is_recorded_first:
        first.record()
    home.open("late", 90_000)
    home.wait(milliseconds=1)
    first.record()
    history = home.history()
    assert history.return_pct == 10
    assert codes(history) == ["joined"]


def test_a_gain_that_may_have_come_before_or_after_a_large_deposit_makes_the_return_an_estimate(home):
    a = home.open("a", 0, SPY=100)
    b = home.open("b", 0)
    home.wait(days=1)
    b.move("deposit", 90_000)
    b.record()
    home.wait(days=1)
    a.price("SPY", 110)
    history = home.history()
    assert history.pl == 1000
    assert "the return and the drawdown are estimates" in history.warnings[-1].message


def test_a_period_begins_with_each_member_s_last_record_before_it(home):
    a = home.open("a", 0, SPY=100)
    b = home.open("b", 0, KO=100)
    for price in 50, 55, 60:
        home.wait(days=4)
        a.price("SPY", price)
        home.record()
    b.price("KO", 105)
    history = home.history(start=timedelta(days=7))
    assert (history.start_equity, history.pl, history.return_pct) == (15_000, 1500, 10)


def test_unexplained_cash_in_one_member_leaves_the_group_without_a_return(home):
    home.open("a", 1000)
    b = home.open("b", 1000)
    home.wait(days=1)
    b.cash += 500
    home.record()
    history = home.history()
    assert (history.pl, history.return_pct, history.net_deposits) == (None, None, None)
    assert history.end_equity == 2500
    assert history.warnings[0].message.startswith("b: By 2026-03-03")


def test_with_a_member_missing_there_is_no_figure_and_no_curve(home):
    home.open("a", 1000)
    history = home.history(failures={"b": Failure("unauthorized", "Log in again.")})
    assert (history.start_equity, history.end_equity, history.pl, history.realized_pl) == (None,) * 4
    assert history.points == []
    assert codes(history) == ["account_missing"]


@pytest.mark.parametrize("seed", range(5))
def test_the_return_is_that_of_one_account_which_holds_it_all(home, seed):
    """The expected return is chained here from the household's true equity, which the records show at each step."""
    chance = random.Random(seed)
    growth = Decimal(1)

    def equity():
        return sum(account.snapshot().summary.equity for account in home.accounts.values())

    home.open("0", 5000, SPY=50)
    for step in range(1, 80):
        home.wait(minutes=chance.randrange(5, 600))
        account = chance.choice(list(home.accounts.values()))
        if step % 25 == 0:
            home.open(str(step), chance.randrange(9000), SPY=chance.randrange(1, 90))
        elif chance.random() < 0.3:
            account.move("deposit", chance.randrange(1, 900))
            account.record()
        else:
            before = equity()
            account.price("SPY", chance.randrange(80, 120))
            home.record()
            growth *= equity() / before
    history = home.history()
    assert history.return_pct == round(100 * (growth - 1), 2)
    assert history.end_equity - history.start_equity - history.net_deposits == history.pl
    assert 30 < len(history.points) <= 60
    assert history.points[0] == (history.from_, history.start_equity)
    assert history.points[-1] == (history.to, history.end_equity)
    assert all(earlier[0] <= later[0] for earlier, later in pairwise(history.points))
