"""A gateway dies, or a reply is lost, between "checked" and "answered". No order may be doubled or misreported."""

import asyncio
import contextlib
from collections import Counter

import pytest

from schemas.gated_orders import IN_DOUBT_FOR
from tests.harness.broker_orders import EXPIRATION, fault, option
from tests.harness.broker_trading import DROP
from tests.harness.gated import BROKERS
from tests.harness.gateway_process import gateway_process
from tests.harness.order_faults import hooked, orders_held, outcome, quantity_sent
from tests.harness.waiting import until

STEPS = ["claimed", "arrived", "taken", "answered", "looked_up", "stored"]
NOT_TAKEN = ("claimed", "arrived")
TIMEOUT = 30
RESTING = {"limit_price": 90}

at_brokers = pytest.mark.parametrize("kind", BROKERS)
at_alpaca = pytest.mark.parametrize("kind", ["alpaca"])
at_schwab = pytest.mark.parametrize("kind", ["schwab"])


@pytest.fixture(autouse=True)
def no_wait_for_the_second_event(monkeypatch):
    """A gateway that closes waits for it."""
    monkeypatch.setattr("portfolio.trading.ANNOUNCE_AGAIN_AFTER", 0)


async def lose_request(account, agent, plan):
    with hooked(account, on_arrival=fault(DROP)):
        assert outcome(await agent.confirm(plan)) == "outcome_unknown"


async def drop_reply(account, agent, plan):
    with hooked(account, on_taken=fault(DROP)):
        assert outcome(await agent.confirm(plan)) == "outcome_unknown"


async def lose_reply(account, agent, plan):
    """The broker takes the order, and for now it does not list it."""
    with account.backend.lagging("orders", "look_ups"):
        await drop_reply(account, agent, plan)


def cases_of(kind):
    """By quantity, each step with a market order and with a resting one. Only a broker's order is looked up."""
    steps = [step for step in STEPS if (kind, step) != ("paper", "looked_up")]
    return dict(enumerate([(step, truth) for step in steps for truth in ("executed", "working")], 1))


async def test_a_gateway_is_killed_with_an_order_at_each_step(account, kind):
    cases = cases_of(kind)
    other = await account.agent(max_daily=100_000)
    plans = {}
    at_backend = set()
    killed = asyncio.Event()

    def stop_at(step):
        async def hook(request):
            by_id = {plan["trade_id"]: quantity for quantity, plan in plans.items()}
            quantity = quantity_sent(request.body) if request.body else by_id[request.order_id]
            if cases[quantity][0] != step:
                return None
            at_backend.add(quantity)
            await killed.wait()
            return DROP

        return hook

    async def confirm_each(agent):
        answers = await asyncio.gather(*map(agent.confirm, plans.values()))
        return dict(zip(cases.values(), map(outcome, answers), strict=True))

    stops = {quantity: step for quantity, (step, _) in cases.items()}
    async with gateway_process(account, stops, timeout=TIMEOUT) as gateway:
        for quantity, (_, truth) in cases.items():
            plans[quantity] = await other.plan("buy", quantity, **(RESTING if truth == "working" else {}))
        with hooked(account, on_arrival=stop_at("arrived"), on_taken=stop_at("taken")):
            confirms = asyncio.gather(*map(gateway.agent.confirm, plans.values()), return_exceptions=True)
            await until(lambda: at_backend | gateway.stops_reached() == set(cases))
            gateway.kill()
            killed.set()
            assert all(isinstance(answer, Exception) for answer in await confirms)
    taken = Counter(quantity for quantity, (step, _) in cases.items() if step not in NOT_TAKEN)
    assert await orders_held(account) == taken

    # For all that another gateway knows, the first one is still sending.
    for (step, truth), answer in (await confirm_each(await account.agent(timeout=4))).items():
        if step in NOT_TAKEN:
            assert answer == "outcome_unknown", step
        else:
            assert answer in ((truth, "outcome_unknown") if kind == "paper" else (truth,)), step
    assert await orders_held(account) == taken

    account.clock.ahead += TIMEOUT
    await account.set_price("SPY", 100)
    never_sent_again = NOT_TAKEN if kind == "schwab" else ()
    expected = {
        (step, truth): "outcome_unknown" if step in never_sent_again else truth for step, truth in cases.values()
    }
    for _ in range(2):
        assert await confirm_each(other) == expected
    assert await orders_held(account) == (taken if kind == "schwab" else Counter(cases.keys()))
    [position] = [row for row in (await other.status())["stock_positions"] if row["symbol"] == "SPY"]
    assert position["quantity"] == account.holding("SPY")


@pytest.mark.parametrize("loss", [DROP, 504])
@pytest.mark.parametrize("step", ["on_arrival", "on_taken"])
async def test_a_lost_request_or_reply_never_makes_two_orders(account, kind, step, loss):
    one = await account.agent(max_daily=280)
    other = await account.agent(max_daily=280)
    is_taken = step == "on_taken"
    for quantity, terms, truth in (1, {}, "executed"), (2, RESTING, "working"):
        plan = await one.plan("buy", quantity, **terms)
        with hooked(account, **{step: fault(loss)}):
            first = outcome(await one.confirm(plan))
        assert first == (truth if is_taken and kind != "paper" else "outcome_unknown")
        assert (await orders_held(account))[quantity] == int(is_taken)

        stays_lost = kind == "schwab" and not is_taken
        for agent in other, one:
            assert outcome(await agent.confirm(plan)) == ("outcome_unknown" if stays_lost else truth)
        assert (await orders_held(account))[quantity] == int(not stays_lost)
    assert (await other.refusal("buy", 1, limit_price=1))["code"] == "not_allowed"


async def test_a_request_that_lands_after_its_repeat_makes_no_second_order(account, kind):
    one = await account.agent(timeout=2)
    other = await account.agent(max_daily=1000)
    plan = await other.plan("buy", 3)
    arrived = []
    taken = []
    release = asyncio.Event()

    async def delay_the_first(request):
        arrived.append(request)
        if len(arrived) == 1:
            await release.wait()
            taken.append(request)

    with hooked(account, on_arrival=delay_the_first):
        assert outcome(await one.confirm(plan)) == "outcome_unknown"
        assert outcome(await other.confirm(plan)) == ("outcome_unknown" if kind == "schwab" else "executed")
        release.set()
        await until(lambda: taken)
    assert outcome(await other.confirm(plan)) == "executed"
    assert await orders_held(account) == {3: 1}


@at_brokers
async def test_an_order_whose_look_up_fails_is_found_by_the_repeat(account):
    one = await account.agent()
    other = await account.agent()
    plan = await one.plan("buy", 3)
    with account.backend.lagging("look_ups"):
        assert outcome(await one.confirm(plan)) in ("working", "outcome_unknown")
    assert outcome(await other.confirm(plan)) == "executed"
    assert account.sent == 1


@at_brokers
async def test_an_order_that_the_broker_does_not_list_yet_is_not_doubled(account):
    one = await account.agent()
    other = await account.agent()
    plan = await one.plan("buy", 3)
    with account.backend.lagging("orders", "look_ups"):
        await drop_reply(account, one, plan)
        assert outcome(await other.confirm(plan)) == "outcome_unknown"
    assert outcome(await other.confirm(plan)) == "executed"
    assert await orders_held(account) == {3: 1}


@at_brokers
async def test_shares_whose_sale_is_in_doubt_are_not_sold_again(account):
    agent = await account.agent()
    first = await agent.plan("sell", 100, "KO")
    second = await agent.plan("sell", 100, "KO", limit_price=50)
    await lose_request(account, agent, first)
    assert outcome(await agent.confirm(second)) == "rejected"
    assert account.sent == 1


@at_schwab
async def test_a_201_without_a_location_is_matched_to_the_new_order_and_not_to_an_equal_one(account):
    agent = await account.agent()
    owners = account.backend.place_as_owner("SPY", "buy", 3, limit=90, time_in_force="day")
    account.backend.sends_location = False
    earlier = await agent.trade("buy", 3, **RESTING)
    later = await agent.trade("buy", 3, **RESTING)
    assert (earlier["status"], later["status"]) == ("working", "working")
    assert outcome(await agent.cancel(later)) == "cancelled"
    assert [order.state for order in account.backend.held_orders] == ["open", "open", "cancelled"]
    assert outcome(await agent.cancel(earlier)) == "cancelled"
    assert owners.state == "open"


@at_schwab
@pytest.mark.parametrize("waited", [0, IN_DOUBT_FOR.total_seconds() + 1], ids=["at once", "later"])
async def test_of_two_equal_orders_in_doubt_the_one_that_never_arrived_is_not_reported_as_filled(account, waited):
    agent = await account.agent()
    lost = await agent.plan("buy", 3)
    taken = await agent.plan("buy", 3)
    await lose_request(account, agent, lost)
    await lose_reply(account, agent, taken)
    account.clock.ahead += waited
    assert outcome(await agent.confirm(lost)) == "outcome_unknown"
    assert outcome(await agent.confirm(taken)) in ("executed", "outcome_unknown")
    assert account.sent == 2
    assert await orders_held(account) == {3: 1}


@at_schwab
async def test_two_spreads_in_doubt_are_equal_whichever_leg_comes_first(account):
    legs = []
    for side, call, premium in ("buy", option(100), 5), ("sell_short", option(105), 3):
        account.backend.set_price(call, premium)
        legs.append({"side": side, "option_type": "call", "strike": int(call.strike), "expiration": str(EXPIRATION)})
    agent = await account.agent()
    lost = await agent.plan("buy", 1, legs=legs)
    taken = await agent.plan("buy", 1, legs=legs[::-1])
    await lose_request(account, agent, lost)
    await lose_reply(account, agent, taken)
    assert outcome(await agent.confirm(lost)) == "outcome_unknown"


@at_schwab
async def test_an_order_that_never_arrived_does_not_take_a_later_equal_one_for_its_own(account):
    agent = await account.agent()
    lost = await agent.plan("buy", 3)
    await lose_request(account, agent, lost)
    assert outcome(await agent.trade("buy", 3)) == "executed"
    assert outcome(await agent.confirm(lost)) == "outcome_unknown"


@at_alpaca
async def test_two_equal_orders_in_doubt_are_told_apart_by_their_ids(account):
    agent = await account.agent()
    plans = [await agent.plan("buy", 3, **RESTING) for _ in range(2)]
    await lose_request(account, agent, plans[0])
    await lose_reply(account, agent, plans[1])
    assert [outcome(await agent.confirm(plan)) for plan in plans] == ["working", "working"]
    held = [order.client_id for order in account.backend.held_orders]
    assert held == [plans[1]["trade_id"], plans[0]["trade_id"]]


@pytest.mark.parametrize("kind", ["paper", "alpaca"])
async def test_a_lost_order_is_not_sent_again_during_a_halt(account):
    agent = await account.agent(max_daily=300)
    plan = await agent.plan("buy", 3)
    await lose_request(account, agent, plan)
    await account.person.halt("all")
    assert outcome(await agent.confirm(plan)) == "outcome_unknown"
    assert await orders_held(account) == {}
    await account.person.resume()
    assert outcome(await agent.confirm(plan)) == "executed"
    assert await orders_held(account) == {3: 1}


@at_alpaca
async def test_a_lost_order_is_not_sent_again_at_a_price_that_breaks_a_limit(account):
    agent = await account.agent(max_order=300)
    plan = await agent.plan("buy", 3)
    await lose_request(account, agent, plan)
    await account.set_price("SPY", 101)
    assert outcome(await agent.confirm(plan)) == "outcome_unknown"
    assert account.sent == 1


@at_alpaca
async def test_a_refused_repeat_is_no_rejection_while_the_first_order_cannot_be_looked_for(account):
    """Alpaca may refuse the repeat for the shares that the first order took, before it notices the id."""
    agent = await account.agent()
    plan = await agent.plan("buy", 3)
    with contextlib.ExitStack() as faults:

        async def refuse_and_fail(request):
            faults.enter_context(account.backend.answering(":by_client_order_id", {}, 500))
            return 422

        faults.enter_context(account.backend.lagging("orders", "look_ups"))
        await drop_reply(account, agent, plan)
        with hooked(account, on_arrival=refuse_and_fail):
            assert outcome(await agent.confirm(plan)) == "outcome_unknown"
    assert outcome(await agent.confirm(plan)) == "executed"


@at_alpaca
async def test_a_lost_order_is_never_sent_again_unasked_and_in_the_end_gives_back_its_share(account):
    agent = await account.agent(max_daily=300)
    plan = await agent.plan("buy", 3)
    await lose_request(account, agent, plan)
    assert (await agent.refusal("buy", 1))["code"] == "not_allowed"
    account.clock.ahead += IN_DOUBT_FOR.total_seconds() + 1
    await agent.plan("buy", 3)
    assert outcome(await agent.confirm(plan)) == "rejected"
    assert account.sent == 1


@at_brokers
async def test_a_cancel_finds_an_order_whose_reply_was_lost(account):
    agent = await account.agent()
    plan = await agent.plan("buy", 3, **RESTING)
    await lose_reply(account, agent, plan)
    assert outcome(await (await account.agent()).cancel(plan)) == "cancelled"
    assert [order.state for order in account.backend.held_orders] == ["cancelled"]


@at_brokers
async def test_a_cancel_of_an_order_that_cannot_be_found_does_not_say_cancelled(account):
    agent = await account.agent()
    plan = await agent.plan("buy", 3, **RESTING)
    with account.backend.lagging("orders", "look_ups"):
        await drop_reply(account, agent, plan)
        assert outcome(await agent.cancel(plan)) == "outcome_unknown"
    assert outcome(await agent.cancel(plan)) == "cancelled"
    assert account.sent == 1


@pytest.mark.parametrize("step", ["on_arrival", "on_taken"])
async def test_a_lost_cancel_can_be_repeated(account, step):
    agent = await account.agent(max_daily=300)
    working = await agent.trade("buy", 3, **RESTING)
    with hooked(account, **{step: fault(DROP, "cancel")}):
        assert outcome(await agent.cancel(working)) == "outcome_unknown"
    assert outcome(await (await account.agent()).cancel(working)) == "cancelled"
    assert outcome(await agent.trade("buy", 3)) == "executed"
