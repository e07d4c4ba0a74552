"""What is Schwab's own in placing an order."""

import json
import logging
from datetime import date
from decimal import Decimal as D

import httpx
import pytest

from backends.schwab.broker import SCHWAB
from schemas.instruments import Instrument
from schemas.times import UtcTime
from tests.harness.adapters import failure_of, login_of
from tests.harness.broker_orders import TIMEOUT, fault, option, orders_of, place, single, spread
from tests.harness.schwab import HASH, order
from tests.harness.schwab_trading import TAG

LOW = option(520)
HIGH = option(525)
LEG = {"instruction": "BUY", "quantity": 10, "instrument": {"assetType": "EQUITY", "symbol": "KO"}}
PURCHASE = {
    "orderStrategyType": "SINGLE",
    "session": "NORMAL",
    "duration": "DAY",
    "orderType": "MARKET",
    "orderLegCollection": [LEG],
}


@pytest.fixture
def orders(schwab, pool):
    schwab.set_price("KO", 60)
    return orders_of(schwab, pool)


async def test_every_account_is_live(schwab):
    assert SCHWAB.is_live(login_of(schwab))


async def test_the_order_that_is_previewed_is_the_one_that_is_placed(schwab, orders):
    await orders.check(single(), TIMEOUT)
    assert await orders.submit(single(), TIMEOUT) == schwab.held_orders[0].id
    assert schwab.previewed == schwab.received == [PURCHASE]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (spread({LOW: -1, HIGH: 1}, "sell", limit_price="1.25"), ("NET_CREDIT", "1.25", "VERTICAL")),
        (spread({LOW: 1, HIGH: -1}, limit_price=1, time_in_force="gtc"), ("NET_DEBIT", "1", "VERTICAL")),
        (spread({LOW: 2, HIGH: -1}, limit_price=1), ("NET_DEBIT", "1", "CUSTOM")),
        (spread({LOW: 1, option(520, "put"): 1}), ("MARKET", None, "CUSTOM")),
    ],
)
async def test_a_spread_s_type_says_who_pays(schwab, orders, asked, expected):
    await orders.submit(asked, TIMEOUT)
    assert tuple(map(schwab.received[0].get, ("orderType", "price", "complexOrderStrategyType"))) == expected


async def test_an_option_can_have_a_stop_that_lasts(schwab, orders):
    schwab.set_account(holdings={LOW: 1})
    placed = await place(orders, single("sell", 1, LOW, stop_price=3, time_in_force="gtc"))
    schwab.set_price(LOW, 3)
    assert (await orders.look_up(placed.order_id, TIMEOUT)).state == "filled"


@pytest.mark.parametrize(
    ("symbol", "expiration", "root"),
    [("SPX", date(2036, 6, 19), "SPXW"), ("$SPX", date(2036, 6, 27), "SPXW"), ("^XSP", date(2036, 6, 20), "XSP")],
)
async def test_an_index_option_is_traded_where_it_has_one_root(schwab, orders, symbol, expiration, root):
    schwab.set_price(option(5200, symbol=root, expiration=expiration), 5)
    asked = option(5200, symbol=symbol, expiration=expiration)
    [leg] = (await place(orders, single("buy", 1, asked))).legs
    assert (leg.instrument.key, leg.filled_quantity) == (asked.key, 1)


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        (single(amount=100), "whole `quantity`"),
        (single(quantity="1.5"), "whole `quantity`"),
        (single(what="SWPPX"), "own app"),
        (single(what=option(5200, symbol="SPXW")), "options on SPX"),
        (single(what=option(20, symbol="VIX")), "own app"),
        (single(what=option(5200, symbol="SPX", expiration=date(2026, 6, 18))), "two contracts"),  # before a holiday
    ],
)
async def test_what_schwab_does_not_take_is_refused_before_any_request(schwab, orders, asked, advice):
    for call in orders.check, orders.submit:
        failure = await failure_of(call(asked, TIMEOUT))
        assert failure.code == "unsupported"
        assert advice in str(failure)
    assert schwab.requests == []


@pytest.mark.parametrize(
    ("asked", "reason"),
    [(single(quantity=1000), "buying power"), (single("sell"), "oversold"), (single(what="NOPE"), "the symbol NOPE")],
)
async def test_a_preview_refuses_with_schwab_s_reason(orders, asked, reason):
    failure = await failure_of(orders.check(asked, TIMEOUT))
    assert failure.code == "rejected"
    assert reason in str(failure)


async def test_a_preview_s_warnings_are_passed_on_as_plain_sentences(schwab, orders):
    schwab.preview_warnings = ["The market is closed", "The market is closed", "A\nB."]
    assert await orders.check(single(), TIMEOUT) == ["Schwab warns: The market is closed.", "Schwab warns: A\\nB."]


@pytest.mark.parametrize("status", [200, 404, 429, 500])
async def test_a_preview_that_cannot_be_had_is_said_and_holds_up_no_order(schwab, orders, status):
    with schwab.answering("/previewOrder", {}, status):
        [note] = await orders.check(single(), TIMEOUT)
    assert "no preview" in note
    assert (await place(orders, single())).state == "filled"


async def test_a_400_is_a_refusal_with_its_details(orders):
    failure = await failure_of(orders.submit(single(what="NOPE"), TIMEOUT))
    assert failure.code == "rejected"
    assert "the symbol NOPE" in str(failure)


async def test_a_late_rejection_has_schwab_s_words_and_not_the_tag(schwab, orders, caplog):
    caplog.set_level(logging.DEBUG)
    schwab.rejects_next = f"Account {HASH} is\nrestricted."
    report = await place(orders, single())
    assert report.reason == "Account [account] is\\nrestricted."
    assert TAG not in f"{report} {caplog.text}"


async def test_an_order_that_met_an_old_token_is_placed_once_with_a_new_one(schwab, orders):
    await orders.check(single(), TIMEOUT)
    schwab.issue(login=False)
    assert (await place(orders, single())).state == "filled"
    assert len(schwab.held_orders) == 1


@pytest.mark.parametrize(
    ("body", "code", "posts"), [("<html>Who?</html>", "backend_unavailable", 1), ({}, "unauthorized", 2)]
)
async def test_only_schwab_s_own_401_leads_to_a_second_request(schwab, orders, body, code, posts):
    with schwab.answering("/orders", body, 401):
        assert (await failure_of(orders.submit(single(), TIMEOUT))).code == code
    assert len(schwab.calls("/orders")) == posts


async def test_an_order_whose_201_names_no_id_is_unknown_and_is_then_found(schwab, orders):
    schwab.sends_location = False
    asked = single(what="SPY")
    prepared = await orders.prepare(asked, TIMEOUT)
    assert (await failure_of(orders.submit(asked, TIMEOUT))).code == "outcome_unknown"
    assert [report.state for report in await orders.find(asked, prepared, TIMEOUT)] == ["filled"]


async def test_find_passes_over_earlier_later_and_other_orders(schwab, orders, clock):
    asked = single(limit_price=59)
    terms = {"instrument": "KO", "side": "buy", "quantity": 10, "limit": 59, "time_in_force": "day"}
    for seconds in 31, 30, 0:
        schwab.place_as_owner(**terms)
        clock.now += seconds
    prepared = await orders.prepare(asked, TIMEOUT)
    schwab.on_taken = fault(500)
    await failure_of(orders.submit(asked, TIMEOUT))
    ours = schwab.held_orders[-1]
    others = {"instrument": "SPY", "side": "sell", "quantity": 9, "limit": 58, "stop": 70, "time_in_force": "gtc"}
    for name, value in others.items():
        schwab.place_as_owner(**terms | {name: value})
    clock.now += 301
    schwab.place_as_owner(**terms)
    assert [report.order_id for report in await orders.find(asked, prepared, TIMEOUT)] == [ours.id]


async def test_find_returns_every_order_that_could_be_ours(schwab, orders):
    prepared = await orders.prepare(single(), TIMEOUT)
    await orders.submit(single(), TIMEOUT)
    schwab.place_as_owner("KO", "buy", 10, time_in_force="day")
    assert len(await orders.find(single(), prepared, TIMEOUT)) == 2


async def test_without_its_note_an_order_cannot_be_found(orders):
    assert (await failure_of(orders.find(single(), "", TIMEOUT))).code == "outcome_unknown"


def execution(quantity, price):
    return {"executionType": "FILL", "executionLegs": [{"legId": 1, "quantity": quantity, "price": price}]}


async def report_of(schwab, orders, **fields):
    with schwab.answering("/orders/1", order(filledQuantity=0.0) | fields):
        return await orders.look_up("1", TIMEOUT)


@pytest.mark.parametrize(
    ("status", "state"), [("AWAITING_UR_OUT", "open"), ("NEW_WORD", "open"), ("REPLACED", "replaced")]
)
async def test_only_a_final_status_ends_an_order(schwab, orders, status, state):
    assert (await report_of(schwab, orders, status=status)).state == state


@pytest.mark.parametrize("executions", [[], [execution(2, 60)], [execution(3, 0)]])
async def test_a_fill_has_no_price_until_all_of_its_executions_have_one(schwab, orders, executions):
    report = await report_of(schwab, orders, status="FILLED", filledQuantity=3.0, orderActivityCollection=executions)
    assert report.legs == ((Instrument("KO"), 3, None),)


@pytest.mark.parametrize(
    "fields",
    [
        {"orderId": 2},
        {"status": None},
        {"status": "FILLED"},
        {"filledQuantity": None},
        {"filledQuantity": 4.0},
        {"orderLegCollection": []},
        {"orderLegCollection": [LEG | {"instrument": {}}]},
        {"status": "CANCELED", "orderActivityCollection": [execution(1, 60)]},
    ],
)
async def test_a_report_that_is_not_certain_is_a_failure(schwab, orders, fields):
    assert (await failure_of(report_of(schwab, orders, **fields))).code == "bad_backend_reply"


@pytest.mark.parametrize(
    "fields",
    [
        {"session": None},
        {"duration": "GOOD_TILL_CANCEL"},
        {"orderType": "LIMIT"},
        {"orderType": "LIMIT", "price": "60.001"},
        {"orderType": "NET_DEBIT", "price": "1"},
        {"orderLegCollection": [LEG | {"quantity": 0.5}]},
        {"orderLegCollection": [LEG | {"instruction": "BUY_TO_OPEN"}]},
    ],
)
async def test_the_stand_in_refuses_a_body_that_schwab_would(schwab, fields):
    async with httpx.AsyncClient(trust_env=False, headers={"Authorization": f"Bearer {schwab.access}"}) as client:
        reply = await client.post(f"{schwab.url}/trader/v1/accounts/{HASH}/orders", json=PURCHASE | fields)
    assert reply.status_code == 400
    assert schwab.held_orders == []


@pytest.fixture
def recorded(reference):
    return json.loads((reference / "schwab" / "orders.json").read_text())


async def test_a_recorded_spread_is_found_by_its_terms_and_read(schwab, orders, clock, recorded):
    """The figures were read from the file."""
    sold, bought = (option(strike, "put", "MRVL", date(2025, 3, 21)) for strike in (90, 80))
    asked = spread({sold: -1, bought: 1}, "sell", limit_price="1.26")
    now = clock.now
    clock.now = UtcTime.parse("2025-01-13T16:54:14Z").timestamp()
    prepared = await orders.prepare(asked, TIMEOUT)
    clock.now = now
    with schwab.answering("/orders", recorded):
        [report] = await orders.find(asked, prepared, TIMEOUT)
    assert (report.order_id, report.state, report.filled_quantity) == ("1002581898359", "filled", 1)
    assert report.legs == ((sold, 1, D("2.2")), (bought, 1, D("0.94")))
    assert report.ended_at == UtcTime.parse("2025-01-13T16:56:17Z")


def shape(value, path=""):
    """The path of each value, with its type."""
    if isinstance(value, dict):
        return {each for name, child in value.items() for each in shape(child, f"{path}.{name}")}
    if isinstance(value, list):
        return {each for child in value for each in shape(child, path)}
    return {(path, type(value))}


async def test_our_spread_and_the_stand_in_s_report_have_only_fields_that_were_recorded(schwab, orders, recorded):
    schwab.set_price(LOW, 6)
    await place(orders, spread({LOW: -1, HIGH: 1}, "sell", limit_price="1.25"))
    assert schwab.orders[0]["status"] == "FILLED"
    assert shape(schwab.orders) <= shape(recorded)
    assert dict(shape(schwab.received)).keys() <= dict(shape(recorded)).keys()
