"""A backend's numbers that are too small or too large to write down."""

import pytest

from tests.harness.platform import reply

OPTION = (
    '[{"symbol": "F", "option_type": "put", "strike": 12.5, "expiration": "2036-03-21", "quantity": 3, '
    '"avg_price": 0.41, "current_price": 0.5, "market_value": 150, "unrealized_pl": 27, '
    '"delta": %s, "gamma": %s, "theta": -0.004, "vega": 0.015}]'
)


@pytest.mark.parametrize("gamma", ["3.1e-42", "-5e-324", "0e-99"])
async def test_a_number_too_small_to_write_is_0(rig, gamma):
    with rig.platform.answering(reply(OPTION % ("-0.3", gamma)), "/positions/options"):
        async with rig.agent() as agent:
            answer = await agent.attempt("portfolio_status")
    assert "error" not in answer
    assert answer["option_positions"][0]["gamma"] == 0
    assert answer["summary"]["greeks"]["F"]["gamma"] == 0


@pytest.mark.parametrize("worker", [True, False])
async def test_a_total_too_large_to_write_is_a_bad_reply_that_is_backed_off_from(rig, worker):
    if worker:
        await rig.worker(CACHE_TTL_PORTFOLIO=0)
        await rig.settled()
    with rig.platform.answering(reply(OPTION % ("1e28", "0.2")), "/positions/options"):
        async with rig.agent(FOLIOCAST_TIMEOUT=5) as agent:
            rig.platform.requests.clear()
            error = await agent.error()
    assert error["code"] == "bad_backend_reply"
    assert "`delta`" in error["message"]
    assert rig.platform.rebuilds <= 3
