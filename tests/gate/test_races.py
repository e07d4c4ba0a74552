"""Calls that race on two gateways, on SQLite and on PostgreSQL."""

import asyncio
import itertools
from collections import Counter

import pytest

from schemas.errors import Failure
from tests.harness.gated import gated_account
from tests.harness.gateway_process import gateway_process
from tests.harness.order_faults import hooked, orders_held, outcome
from tests.harness.waiting import until

RACERS = 20
ROUNDS = 6
PATIENT = {"timeout": 60}
"""On a busy machine, no call may lose its race to the clock."""


def on(*pairs):
    """Each is a kind of account and a database. The races for the day's total alone are run on every pair."""
    return pytest.mark.parametrize(("kind", "database_url"), pairs, indirect=["database_url"])


on_each_kind = on(("paper", "postgres"), ("alpaca", "sqlite"), ("schwab", "postgres"))
on_each_database = on(("paper", "sqlite"), ("alpaca", "postgres"))


@pytest.fixture
async def unopened(kind, database_url, rig):
    return await gated_account(kind, rig, database_url)


async def two_gateways(account, **rules):
    return [await account.agent(**PATIENT, **rules) for _ in range(2)]


async def confirm_all(agents, plans):
    """At once, on each gateway in turn. Returns how many ended in each way."""
    confirms = [agent.confirm(plan) for agent, plan in zip(itertools.cycle(agents), plans)]
    return Counter(map(outcome, await asyncio.gather(*confirms)))


async def after(seconds, call):
    """A head start for the other side. Any order of the two must give a right result."""
    await asyncio.sleep(max(0, seconds))
    return await call


def head_starts():
    return [0.012 * (number - 1) for number in range(ROUNDS)]


async def assert_the_day_is_filled_exactly(account, agents):
    plans = [await agents[0].plan("buy", 1) for _ in range(RACERS)]
    assert await confirm_all(agents, plans) == {"executed": 7, "not_allowed": 13}
    assert account.sent == 7
    assert account.holding("SPY") == 7


async def test_racing_confirms_fill_the_day_and_never_pass_it(account):
    await assert_the_day_is_filled_exactly(account, await two_gateways(account, max_daily=700))


@pytest.mark.parametrize("kind", ["schwab"])
async def test_racing_confirms_in_two_processes_fill_the_day_and_never_pass_it(account):
    async with (
        gateway_process(account, max_daily=700, **PATIENT) as one,
        gateway_process(account, max_daily=700, **PATIENT) as other,
    ):
        await assert_the_day_is_filled_exactly(account, [one.agent, other.agent])


@on_each_kind
async def test_racing_plans_and_confirms_fill_the_share_of_equity_and_never_pass_it(account):
    """Plans count toward this limit, so the race begins with them. 1% of 105,000 has room for 10 shares."""
    agents = await two_gateways(account, max_position_pct=1)

    async def buy(planner, confirmer):
        plan = await planner.attempt("plan_trade", symbol="SPY", side="buy", quantity=1)
        if "error" in plan:
            return outcome(plan["error"])
        answer = await confirmer.confirm(plan)
        if outcome(answer) != "executed":  # on paper, a rival's plan counts until its gateway has withdrawn it
            await planner.cancel(plan)
        return outcome(answer)

    ended = Counter(await asyncio.gather(*(buy(agents[n % 2], agents[n // 2 % 2]) for n in range(RACERS))))
    assert set(ended) <= {"executed", "not_allowed"}
    assert account.holding("SPY") == ended["executed"] <= 10
    for _ in range(10 - ended["executed"]):
        assert await buy(*agents) == "executed"
    assert await buy(*agents) == "not_allowed"


@on_each_database
async def test_racing_confirms_of_older_plans_never_pass_a_new_share_of_equity(account):
    """Each plan counts against the others, so none of the twenty fits. Once ten are cancelled, the rest all do."""
    planner = await account.agent()
    plans = [await planner.plan("buy", 1) for _ in range(RACERS)]
    agents = await two_gateways(account, max_position_pct=1)
    assert await confirm_all(agents, plans) == {"not_allowed": RACERS}
    for plan in plans[10:]:
        await planner.cancel(plan)
    assert await confirm_all(agents, plans[:10]) == {"executed": 10}
    assert account.holding("SPY") == 10


@on_each_kind
async def test_twenty_confirms_of_one_plan_send_one_order(account):
    agents = await two_gateways(account, max_daily=300)
    plan = await agents[0].plan("buy", 3)
    arrived = []

    async def note(request):
        arrived.append(request)

    with hooked(account, on_arrival=note):
        assert await confirm_all(agents, [plan] * RACERS) == {"executed": RACERS}
    assert len(arrived) == 1
    assert len(await account.audit("sent")) == 1
    assert account.holding("SPY") == 3


@on(("alpaca", "postgres"), ("schwab", "sqlite"))
@pytest.mark.parametrize(
    ("terms", "status"), [({}, "executed"), ({"limit_price": 60}, "working")], ids=["now", "later"]
)
async def test_racing_sales_of_the_same_shares_never_open_a_short(account, terms, status):
    """The gate must refuse the others itself, so the broker receives only what the shares cover."""
    agents = await two_gateways(account)
    plans = [await agents[0].plan("sell", 100, "KO", **terms) for _ in range(6)]
    assert await confirm_all(agents, plans) == {status: 1, "rejected": 5}
    assert account.sent == 1
    await account.set_price("KO", 60)
    assert account.holding("KO") == 0


@pytest.mark.parametrize("kind", ["paper"])
async def test_racing_sales_on_paper_never_open_a_short(account):
    """There a plan reserves its shares, so the race begins with the plans."""
    agents = await two_gateways(account, max_daily=1)

    async def sell(agent):
        plan = await agent.attempt("plan_trade", symbol="KO", side="sell", quantity=100)
        return outcome(plan.get("error") or await agent.confirm(plan))

    assert Counter(await asyncio.gather(*map(sell, agents * 3))) == {"executed": 1, "rejected": 5}
    assert account.holding("KO") == 0


@on_each_kind
async def test_a_cancel_that_races_a_confirm_tells_the_truth(account):
    one, other = await two_gateways(account, max_daily=10_000)
    executed = Counter()
    for quantity, head_start in enumerate(head_starts(), 1):
        plan = await one.plan("buy", quantity)
        answers = await asyncio.gather(after(-head_start, one.confirm(plan)), after(head_start, other.cancel(plan)))
        confirmed, cancelled = map(outcome, answers)
        if confirmed == "executed":
            executed[quantity] = 1
            assert cancelled in ("executed", "rejected")  # the paper backend refuses to cancel what has filled
        else:
            assert (confirmed, cancelled) == ("rejected", "cancelled")
        assert outcome(await other.confirm(plan)) == confirmed
    assert await orders_held(account) == executed


@on_each_kind
async def test_a_cancel_while_the_order_is_on_its_way_leaves_nothing_working(account):
    one, other = await two_gateways(account, max_daily=900)
    plan = await one.plan("buy", 10, limit_price=90)
    cancels = []

    async def cancel_first(request):
        if request.kind == "submit" and not cancels:
            cancels.append(asyncio.create_task(other.cancel(plan)))
            await until(lambda: account.audit("cancel"))

    with hooked(account, on_arrival=cancel_first):
        await one.confirm(plan)
        assert outcome(await cancels[0]) == "cancelled"
    await account.set_price("SPY", 90)
    assert account.holding("SPY") == 0
    assert outcome(await one.confirm(plan)) == "rejected"
    assert outcome(await one.trade("buy", 10)) == "executed"


@on_each_database
async def test_a_rejection_that_races_a_confirm_either_stops_it_or_fails(account, monkeypatch):
    monkeypatch.setattr("portfolio.orders.oversight.WORKER_PATIENCE", 0)  # there is no worker to wait for
    agent = await account.agent(approve_over=0, **PATIENT)

    async def reject(plan):
        try:
            await account.reject(plan)
        except Failure:
            return "too late"
        return "in time"

    executed = Counter()
    for quantity, head_start in enumerate(head_starts(), 1):
        plan = await agent.plan("buy", quantity)
        assert outcome(await agent.confirm(plan)) == "awaiting_approval"
        await account.approve(plan)
        answer, rejection = await asyncio.gather(
            after(-head_start, agent.confirm(plan)), after(head_start, reject(plan))
        )
        assert (outcome(answer), rejection) in {("executed", "too late"), ("not_allowed", "in time")}
        executed[quantity] = int(rejection == "too late")
    assert await orders_held(account) == executed
    assert account.sent == executed.total()


@on_each_database
async def test_no_confirm_passes_a_halt_that_it_races(account):
    """The halt comes when the first order arrives. Only what was in the audit trail by then may still be sent."""
    agents = await two_gateways(account, max_daily=10_000)
    plans = [await agents[0].plan("buy", 1) for _ in range(RACERS)]
    first_arrived = asyncio.Event()

    async def note(request):
        first_arrived.set()

    async def halt():
        await first_arrived.wait()
        await account.person.halt("all")
        return len(await account.audit("sent"))

    with hooked(account, on_arrival=note):
        ended, sent_before = await asyncio.gather(confirm_all(agents, plans), halt())
    assert ended == Counter(executed=sent_before, not_allowed=RACERS - sent_before)
    assert account.sent == sent_before
