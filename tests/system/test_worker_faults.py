"""Workers that die, freeze, race and share a budget."""

import asyncio
import itertools
import time
from datetime import datetime

import pytest

from tests.harness.agent import held
from tests.harness.platform import ACCOUNT, TOKEN, reply
from tests.harness.waiting import until


def built_at(snapshot):
    return datetime.fromisoformat(snapshot["freshness"]["built_at"]).timestamp()


@pytest.mark.timeout(240)
async def test_two_workers_under_endless_events_keep_to_half_the_limit_and_still_rewrite_in_time(rig):
    rig.platform.without = ("rate_limit",)  # or the paper backend would say that it has none
    defaults = {"FOLIOCAST_RATE_LIMIT": "", "CACHE_TTL_PORTFOLIO": "", "FOLIOCAST_KEEP_WARM": ""}
    await asyncio.gather(rig.worker_process(**defaults), rig.worker_process(**defaults))
    seen = await rig.watch()
    while len(seen) < 2 or built_at(seen[-1]) - built_at(seen[0]) < 65:
        rig.platform.fill(price=1)
        await rig.announce()
        await asyncio.sleep(0.1)  # the load: ten events a second
    times = [request.at for request in rig.platform.requests]
    busiest = max(sum(start <= at <= start + 60 for at in times) for start in times)
    longest = max(built_at(later) - built_at(earlier) for earlier, later in itertools.pairwise(seen))
    print(f"busiest minute: {busiest} calls; longest gap: {longest:.1f} s")
    assert busiest <= 60
    assert longest <= 10


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_a_worker_lost_in_mid_rebuild_causes_no_old_read_no_failed_read_and_no_step_back(rig, fault):
    doomed = await rig.worker_process()
    await rig.settled()
    seen = await rig.watch()
    async with rig.agent_process() as first, rig.agent_process() as second:
        with rig.platform.holding("/history") as waiting:
            rig.platform.fill()
            await rig.announce()
            await until(lambda: waiting)
            getattr(doomed, fault)()
        await rig.worker_process()
        for shares, (trader, reader) in enumerate([(first, second), (second, first)] * 2, 2):
            await trader.trade()
            of_reader, of_trader = await asyncio.gather(reader.status(), trader.status())
            assert held(of_reader) == shares
            assert held(of_trader) == shares
        if fault == "freeze":
            doomed.thaw()
            await until(lambda: doomed.log.count("cause=") >= 2)  # it has finished with what it held
        await rig.acknowledged()
        assert held(await rig.stored()) == held(await second.status()) == 5
    assert seen == sorted(seen, key=built_at)
    assert seen == sorted(seen, key=held)


@pytest.mark.nats
async def test_a_killed_worker_s_event_goes_to_another_with_no_read(rig):
    doomed, survivor = await asyncio.gather(rig.worker_process(), rig.worker_process())
    await rig.settled()
    await rig.refresh()
    survivor.freeze()
    rig.platform.fill("buy", 3)
    with rig.platform.holding("/history") as waiting:
        await rig.announce()
        await until(lambda: waiting, 60)
        doomed.kill()
    survivor.thaw()
    await rig.shows(3)


@pytest.mark.parametrize("fee", [0, 1])
async def test_trades_between_the_five_calls_tear_no_verified_snapshot(rig, fee):
    await rig.worker_process()
    await rig.settled()
    seen = await rig.watch()
    trades = iter(range(20))

    async def trade_first(request):
        if next(trades, None) is not None:
            rig.platform.fill(fee=fee)
            await rig.announce()

    with rig.platform.hooked(trade_first, "/positions"), rig.platform.hooked(trade_first, "/trades/pending"):
        await rig.announce()
        await rig.shows(20)
    await until(lambda: held(seen[-1]) == 20 and seen[-1]["freshness"]["verified"])
    whole = [
        s["account"]["balance"] == 100_000 - (100 + fee) * held(s) and held(s) == len(s["recent_trades"]) for s in seen
    ]
    assert all(is_whole for is_whole, snapshot in zip(whole, seen, strict=True) if snapshot["freshness"]["verified"])
    assert not all(whole), "no trade landed between the calls, so nothing was tested"


async def test_an_account_that_hangs_with_3000_events_holds_up_no_other(rig):
    rig.with_accounts({ACCOUNT: TOKEN, "stuck": "stuck-token"})
    await rig.worker_process(FOLIOCAST_TIMEOUT=600)
    await rig.settled(account_id="stuck")
    with rig.platform.holding(token="stuck-token") as waiting:
        for _ in range(3000):
            await rig.nats.publish("foliocast.trades.stuck")
        await until(lambda: waiting)
        rig.platform.fill("buy", 6)
        await rig.announce()
        await rig.shows(6)
        assert len(waiting) == 5
        consumer = await rig.nats.jetstream().consumer_info("foliocast_trades", "foliocast_workers")
        assert consumer.num_pending == 0
        assert consumer.num_ack_pending <= 2


async def test_accounts_that_fail_at_start_up_delay_no_other_and_recover_whatever_their_ids(rig):
    tokens = {"desk.a b": "refused", "*": "hanging", "café.>": "healthy"}
    rig.with_accounts(tokens)
    with rig.platform.answering(reply({}, 401), token="refused"), rig.platform.holding(token="hanging"):
        worker = await rig.worker_process()
        await rig.settled(account_id="café.>")
    for shares, account_id in enumerate(tokens, 1):
        rig.platform.fill("buy", shares, account_id=account_id)
        await rig.announce(account_id)
        await rig.shows(shares, account_id)
        async with rig.agent(TRADING_TOKEN=tokens[account_id]) as agent:
            assert held(await agent.reads_from("snapshot")) == shares
    assert "Cannot tell which account entry 1 (DESK_0) is" in worker.log


async def test_a_worker_refuses_two_accounts_with_one_id(rig):
    rig.with_accounts({"a": "first", "b": "first"})
    result = await rig.run("worker")
    assert result.returncode == 2
    assert "are both the account 'a'" in result.stderr
    assert "Traceback" not in result.stderr


async def test_when_the_budget_is_spent_a_read_is_rate_limited_and_not_sent_direct(rig):
    await rig.worker(FOLIOCAST_RATE_LIMIT=20, CACHE_TTL_PORTFOLIO=0)  # the first rebuild is that limit's whole burst
    await until(rig.stored)
    async with rig.agent(FOLIOCAST_TIMEOUT=2) as agent:
        began = time.time()
        error = await agent.error()
    assert error["code"] == "rate_limited"
    assert error["retry_after_s"] > 2
    assert [request for request in rig.platform.requests if request.at > began] == []
