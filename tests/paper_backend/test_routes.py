from datetime import date
from decimal import Decimal

import pytest

from paper_backend.repository.outbox import OutboxRepository
from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument
from schemas.rules.black_scholes import valuation
from tests.harness.agent import exact
from tests.harness.platform import TOKEN

DAY = 86_400
SPY = Instrument("SPY")


async def get(paper, path):
    return exact((await paper.http.get(path)).raise_for_status().text)


async def trade(paper, side, quantity, **option):
    order = {"symbol": "SPY", "side": side, "quantity": quantity, **option}
    plan = await paper.http.post("/trades/options" if option else "/trades", json=order)
    return exact((await paper.http.post(f"/trades/{plan.json()['trade_id']}/confirm")).raise_for_status().text)


async def price(paper, instrument=SPY):
    return (await paper.source.prices([instrument]))[instrument]


async def equity(paper):
    rows = [*(await get(paper, "/positions"))["positions"], *(await get(paper, "/positions/options"))["positions"]]
    return (await get(paper, "/account"))["balance"] + sum(row["market_value"] for row in rows)


async def test_buys_fill_at_the_ask_and_sells_at_the_bid(paper):
    quote = await price(paper)
    bought = await trade(paper, "buy", 3)
    sold = await trade(paper, "sell", 3)
    assert bought["executed_price"] == quote.ask
    assert sold["executed_price"] == quote.bid
    assert [trade["side"] for trade in (await get(paper, "/history?limit=20"))["trades"]] == ["sell", "buy"]
    assert await get(paper, "/positions") == {"positions": []}


async def test_a_plan_keeps_its_price_while_the_market_moves(paper, clock):
    plan = exact((await paper.http.post("/trades", json={"symbol": "SPY", "side": "buy", "quantity": 1})).text)
    clock.now += 59
    done = exact((await paper.http.post(f"/trades/{plan['trade_id']}/confirm")).text)
    assert done["executed_price"] == plan["price"] != (await price(paper)).ask


@pytest.mark.parametrize(
    ("path", "change", "status", "reason"),
    [
        ("/trades", {"quantity": 0}, 422, "`quantity`"),
        ("/trades", {"quantity": 1.5}, 422, "`quantity`"),
        ("/trades", {"quantity": True}, 422, "`quantity`"),
        ("/trades", {"quantity": 1000}, 400, "Insufficient buying power"),
        ("/trades", {"side": "sell"}, 400, "holds 0"),
        ("/trades", {"symbol": "x" * 70_000}, 400, "64 KiB"),
        ("/trades/options", {}, 422, "option_type"),
        ("/trades/options", {"option_type": "put", "strike": 5, "expiration": "2026-05-22"}, 400, "has expired"),
        ("/trades/nothing/confirm", {}, 404, "no trade"),
        ("/nowhere", {}, 404, "Not Found"),
    ],
)
async def test_a_refusal_gives_its_reason_and_changes_nothing(paper, path, change, status, reason):
    response = await paper.http.post(path, json={"symbol": "SPY", "side": "buy", "quantity": 1} | change)
    assert response.status_code == status
    assert reason in response.json()["detail"]
    assert OutboxRepository(paper.db).unsent("test") == []


@pytest.mark.parametrize("header", ["", "Bearer wrong", f"Basic {TOKEN}"])
async def test_a_wrong_token_gets_401(paper, header):
    assert (await paper.http.get("/account", headers={"Authorization": header})).status_code == 401


async def test_day_pl_counts_from_the_opening_balance_and_then_from_each_close(paper, clock):
    await trade(paper, "buy", 50)
    await trade(paper, "buy", 2, option_type="put", strike=540, expiration="2026-06-18")
    clock.now += 3600
    assert (await get(paper, "/account"))["day_pl"] == await equity(paper) - 100_000 != 0
    clock.now = paper.source.day_began(clock.now + 3 * DAY)
    at_the_close = await equity(paper)
    clock.now += 40_000
    await trade(paper, "sell", 50)
    await trade(paper, "buy", 1, option_type="call", strike=540, expiration="2026-06-18")
    clock.now += 3600
    assert (await get(paper, "/account"))["day_pl"] == await equity(paper) - at_the_close != 0


async def test_an_expired_option_is_settled_once_at_its_intrinsic_value_and_announced(paper, clock):
    for option_type in "call", "put":
        await trade(paper, "buy", 2, option_type=option_type, strike=450, expiration="2026-05-29")
    cash = paper.ledger().balance()
    expiry = paper.source.expires_at(date(2026, 5, 29))
    clock.now = expiry - 1
    paper.matcher.catch_up()
    assert len(paper.ledger().holdings()) == 2
    clock.now = expiry
    close = (await price(paper)).mark
    clock.now += 5 * DAY
    for _ in range(2):
        paper.matcher.catch_up()
    assert paper.ledger().holdings() == []
    assert paper.ledger().balance() == cash + 200 * (close - 450)
    settlements = [event for _, event in OutboxRepository(paper.db).unsent("test")][4:]
    assert {(e.type, e.data.option_type, e.data.price) for e in settlements} == {
        ("trade.executed", "call", close - 450),
        ("trade.executed", "put", 0),
    }


async def test_simulated_prices_depend_on_symbol_and_time_alone(clock):
    assert (await SimulatedPrices(clock, market=1).prices([SPY]))[SPY].mark == Decimal("540.73")


def test_black_scholes_agrees_with_the_textbook():
    terms = {"spot": 100, "strike": 100, "years": 1, "volatility": 0.2, "rate": 0.05}
    call = valuation(call=True, **terms)
    put = valuation(call=False, **terms)
    assert call == pytest.approx((10.4506, 0.6368, 0.01876, -6.414 / 365, 0.3752, 0.5323), rel=1e-3)
    assert put == pytest.approx((5.5735, -0.3632, 0.01876, -1.658 / 365, 0.3752, -0.4189), rel=1e-3)


async def test_a_pending_plan_has_the_stage_planned(paper):
    await paper.http.post("/trades", json={"symbol": "SPY", "side": "buy", "quantity": 1})
    assert [trade.get("stage") for trade in (await get(paper, "/trades/pending"))["trades"]] == ["planned"]


async def test_a_simulated_option_has_the_iv_and_the_underlying_price_of_its_chain(paper):
    await trade(paper, "buy", 1, option_type="call", strike=540, expiration="2026-06-18")
    chain = await get(paper, "/options/chain/SPY?expiration=2026-06-18")
    [position] = (await get(paper, "/positions/options"))["positions"]
    assert position["iv"] == {call["strike"]: call["iv"] for call in chain["expirations"]["2026-06-18"]["calls"]}[540]
    assert position["underlying_price"] == chain["underlying_price"]
