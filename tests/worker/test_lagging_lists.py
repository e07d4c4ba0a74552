"""A backend can show a fill in its positions some time before it does in its orders and its history."""

import contextlib

from tests.harness.agent import held
from tests.harness.platform import reply
from tests.harness.waiting import until

ORDER = {
    "trade_id": "o1",
    "symbol": "SPY",
    "side": "buy",
    "quantity": 5,
    "price": 100,
    "expires_at": None,
    "status": "pending",
}


@contextlib.contextmanager
def lagging(platform, pending):
    with platform.answering(reply(pending), "/trades/pending"), platform.answering(reply([]), "/history"):
        yield


async def shares_in_the_bucket(rig):
    async def shown():
        stored = await rig.stored()
        return held(stored) == 5 and stored

    rig.platform.fill("buy", 5)
    await rig.announce()
    return await until(shown)


async def test_shares_beside_the_order_that_bought_them_are_unverified_and_settle_with_no_read(rig):
    with lagging(rig.platform, [ORDER]):
        await rig.worker()
        await rig.settled()
        torn = await shares_in_the_bucket(rig)
    assert not torn["freshness"]["verified"]
    assert "lists_lag" in [warning["code"] for warning in torn["summary"]["warnings"]]
    settled = await rig.settled(lambda snapshot: snapshot["recent_trades"])
    assert settled["pending_trades"] == []
    assert held(settled) == 5


async def test_a_fill_that_reaches_the_history_late_is_picked_up_with_no_event(rig):
    with lagging(rig.platform, []):
        await rig.worker()
        await rig.settled()
        await shares_in_the_bucket(rig)
    assert held(await rig.settled(lambda snapshot: snapshot["recent_trades"])) == 5
