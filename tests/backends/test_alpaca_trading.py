"""What is Alpaca's own in placing an order."""

import contextlib
import json
from decimal import Decimal as D

import httpx
import pytest
from jsonschema import Draft4Validator

from backends.alpaca.broker import ALPACA, LIVE_API_URL
from schemas.instruments import Instrument
from tests.harness.adapters import adapter_of, failure_of, login_of
from tests.harness.alpaca import CALL, KEY, SECRET, order
from tests.harness.broker_orders import TIMEOUT, option, orders_of, place, single, spread
from tests.harness.openapi import as_json_schema
from tests.harness.waiting import until

LOW = option(520)
HIGH = option(525)
SALE = {"symbol": "KO", "side": "sell", "qty": "5", "type": "market", "time_in_force": "day"}
LEGS = [
    {"symbol": "SPY360620C00520000", "side": "sell", "position_intent": "sell_to_open", "ratio_qty": "1"},
    {"symbol": "SPY360620C00525000", "side": "buy", "position_intent": "buy_to_open", "ratio_qty": "1"},
]
SPREAD = {"order_class": "mleg", "qty": "2", "type": "limit", "time_in_force": "day", "legs": LEGS}


@pytest.fixture
def orders(alpaca, pool):
    alpaca.set_price("KO", 60)
    return orders_of(alpaca, pool)


async def post(alpaca, body):
    """As another program of the owner's would."""
    async with httpx.AsyncClient(trust_env=False) as client:
        headers = {"APCA-API-KEY-ID": KEY, "APCA-API-SECRET-KEY": SECRET}
        return await client.post(f"{alpaca.url}/v2/orders", json=body, headers=headers)


@pytest.mark.parametrize(
    ("variables", "is_live"),
    [({}, False), ({"ALPACA_PAPER_TRADE": "false"}, True), ({"ALPACA_API_URL": LIVE_API_URL}, True)],
)
async def test_an_account_is_live_by_its_flag_or_by_its_host(alpaca, variables, is_live):
    assert ALPACA.is_live(login_of(alpaca, **variables)) is is_live


async def test_a_credit_spread_is_sent_with_a_negative_limit(alpaca, orders):
    credit = spread({LOW: -1, HIGH: 1}, "sell", 2, limit_price="1.25")
    await orders.submit(credit, TIMEOUT)
    assert alpaca.received == [{**SPREAD, "limit_price": "-1.25", "client_order_id": credit.trade_id}]


async def test_an_order_in_dollars_names_no_quantity(alpaca, orders):
    report = await place(orders, single(amount=100))
    assert "qty" not in alpaca.received[0]
    assert (report.state, report.filled_quantity) == ("filled", D("1.666666666"))


async def test_the_smallest_part_of_a_share_is_written_out(alpaca, orders):
    alpaca.set_account(holdings={"KO": "0.000000001"})
    assert (await place(orders, single("sell", "0.000000001"))).state == "filled"


@pytest.mark.parametrize(
    ("asked", "code", "advice"),
    [
        (single(what=LOW, stop_price=5), "unsupported", "market or a limit"),
        (single(what=LOW, limit_price=4, time_in_force="gtc"), "unsupported", "`time_in_force` day"),
        (spread({LOW: 1, HIGH: -1}, limit_price=1, time_in_force="gtc"), "unsupported", "`time_in_force` day"),
        (single(what=option(520, symbol="XSP")), "unsupported", "own app"),
        (single(what=option(5200, symbol="SPXW")), "unsupported", "own app"),
        (single(amount="0.99"), "rejected", "from $1"),
    ],
)
async def test_what_alpaca_does_not_take_is_refused_before_any_request(alpaca, orders, asked, code, advice):
    for call in orders.check, orders.submit:
        failure = await failure_of(call(asked, TIMEOUT))
        assert failure.code == code
        assert advice in str(failure)
    assert alpaca.requests == []


@pytest.mark.parametrize(
    ("asked", "asset", "cause"),
    [
        (single(what="BRKB"), {}, "does not know"),
        (single(), {"tradable": False}, "cannot be traded"),
        (single(quantity="0.5"), {"fractionable": False}, "whole shares"),
        (single("sell_short"), {"shortable": False}, "sold short"),
    ],
)
async def test_check_foresees_what_the_stock_does_not_allow(alpaca, orders, asked, asset, cause):
    alpaca.assets["KO"] = asset
    assert cause in str(await failure_of(orders.check(asked, TIMEOUT)))
    assert (await failure_of(orders.submit(asked, TIMEOUT))).code == "rejected"


@pytest.mark.parametrize("status", [404, 429, 500])
async def test_check_passes_if_alpaca_cannot_describe_the_stock(alpaca, orders, status):
    with alpaca.answering("/KO", "", status):
        assert await orders.check(single(), TIMEOUT) == []


async def test_a_buy_stop_is_said_to_become_a_stop_limit_and_does(alpaca, orders):
    [note] = await orders.check(single(stop_price=61), TIMEOUT)
    assert "stop-limit" in note
    placed = await place(orders, single(stop_price=61))
    alpaca.set_price("KO", 70)
    assert (await orders.look_up(placed.order_id, TIMEOUT)).state == "open"


async def test_prepare_asks_nothing(alpaca, orders):
    assert await orders.prepare(single(), TIMEOUT) == ""
    assert alpaca.requests == []


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (single(quantity=1000), "insufficient buying power"),
        (single("sell", 5), "insufficient qty"),
        (single("sell_short", 1, LOW), "uncovered"),
        (single(), "wash trade"),
    ],
)
async def test_a_403_with_a_reason_is_a_refusal_of_the_order(alpaca, orders, asked, reason):
    alpaca.set_account(holdings={"KO": 10})
    alpaca.place_as_owner("KO", "sell", 8, stop=50)
    alpaca.refuses_wash_trades = reason == "wash trade"
    failure = await failure_of(orders.submit(asked, TIMEOUT))
    assert failure.code == "rejected"
    assert reason in str(failure)


async def test_wrong_keys_are_unauthorized(alpaca, pool):
    orders = orders_of(alpaca, pool, ALPACA_SECRET_KEY="wrong")
    for call in orders.check(single(), TIMEOUT), orders.submit(single(), TIMEOUT), orders.cancel("7", TIMEOUT):
        assert (await failure_of(call)).code == "unauthorized"


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"code": 40110000, "message": "request is not authorized"}, 403, "unauthorized"),
        ("<html>401</html>", 401, "unauthorized"),
        ("<html>Blocked</html>", 403, "backend_unavailable"),
        ("<html>OK</html>", 200, "outcome_unknown"),
    ],
)
async def test_a_reply_that_is_not_about_the_order_is_no_refusal_of_it(alpaca, orders, body, status, code):
    with alpaca.answering("/orders", body, status):
        assert (await failure_of(orders.submit(single(), TIMEOUT))).code == code


async def test_a_success_of_which_only_the_id_can_be_read_gives_the_id(alpaca, orders):
    with alpaca.answering("/orders", {"id": "abc", "filled_qty": "?"}):
        assert await orders.submit(single(), TIMEOUT) == "abc"


async def test_a_second_submit_reports_the_first_order(alpaca, orders):
    asked = single()
    first = await place(orders, asked)
    assert await orders.submit(asked, TIMEOUT) == first
    assert len(alpaca.held_orders) == 1


async def test_a_repeat_that_is_refused_for_what_the_first_order_spent_reports_that_order(alpaca, orders):
    asked = single()
    first = await place(orders, asked)
    with alpaca.answering("/orders", {"code": 40310000, "message": "insufficient buying power"}, 403):
        assert await orders.submit(asked, TIMEOUT) == first


async def test_a_duplicate_whose_first_order_cannot_be_read_is_unknown(alpaca, orders):
    asked = single()
    with alpaca.lagging("look_ups"):
        await orders.submit(asked, TIMEOUT)
        assert (await failure_of(orders.submit(asked, TIMEOUT))).code == "outcome_unknown"


@pytest.mark.parametrize(("body", "status"), [("Not Found", 404), (order(client_order_id="another"), 200)])
async def test_find_takes_only_alpaca_s_own_word_on_an_order(alpaca, orders, body, status):
    with alpaca.answering("by_client_order_id", body, status):
        assert (await failure_of(orders.find(single(), "", TIMEOUT))).code == "bad_backend_reply"


async def test_find_asks_again_for_the_legs_of_a_spread(alpaca, orders):
    asked = spread({LOW: 1, HIGH: -1})
    placed = await place(orders, asked)
    with alpaca.answering("by_client_order_id", alpaca.orders[0] | {"legs": None}):
        assert await orders.find(asked, "", TIMEOUT) == [placed]


async def report_of(alpaca, orders, row):
    with alpaca.answering(row["id"], row):
        return await orders.look_up(row["id"], TIMEOUT)


@pytest.mark.parametrize(
    ("status", "state"), [("done_for_day", "open"), ("a_new_word", "open"), ("replaced", "replaced")]
)
async def test_only_a_final_status_ends_an_order(alpaca, orders, status, state):
    assert (await report_of(alpaca, orders, order(status=status))).state == state


@pytest.mark.parametrize("price", [None, "0"])
async def test_a_fill_with_no_price_yet_has_none(alpaca, orders, price):
    report = await report_of(alpaca, orders, order(status="filled", filled_qty="3", filled_avg_price=price))
    assert report.legs == ((Instrument("KO"), 3, None),)


@pytest.mark.parametrize(
    "fields",
    [
        {"status": None},
        {"filled_qty": None},
        {"filled_qty": "-1"},
        {"filled_qty": "4"},
        {"status": "filled", "filled_qty": "2"},
        {"symbol": ""},
        {"symbol": "KO?", "asset_class": "us_option"},
        {"order_class": "mleg"},
        {"order_class": "mleg", "legs": [order(2, symbol=CALL, filled_qty="1"), order(3, symbol=CALL)]},
    ],
)
async def test_a_report_that_is_not_certain_is_a_failure(alpaca, orders, fields):
    assert (await failure_of(report_of(alpaca, orders, order(**fields)))).code == "bad_backend_reply"


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(single(), [("buy", 10, 60)]), (spread({LOW: 2, HIGH: -1}), [("buy", 2, D("4.5")), ("sell", 1, 4)])],
    ids=["stock", "spread"],
)
async def test_the_stream_announces_each_leg_s_fill_under_its_order(alpaca, pool, orders, asked, expected):
    async with contextlib.aclosing(adapter_of(alpaca, pool).updates()) as updates:
        await anext(updates)
        await until(lambda: alpaca.sockets)
        placed = await place(orders, asked)
        await anext(updates)
        fills = [(await anext(updates)).trade[1] for _ in expected]
    assert [(fill.side, fill.quantity, fill.price) for fill in fills] == expected
    assert [Instrument.of(fill) for fill in fills] == [leg.instrument for leg in asked.legs]
    assert {fill.order_id for fill in fills} == {placed.order_id}
    assert len({fill.trade_id for fill in fills}) == len(expected)


async def test_at_the_stand_in_a_bare_sale_of_what_is_not_held_opens_a_short(alpaca):
    await post(alpaca, SALE)
    assert alpaca.holding("KO") == -5


async def test_at_the_stand_in_a_positive_limit_on_a_credit_spread_permits_paying(alpaca):
    await post(alpaca, {**SPREAD, "limit_price": "1.25"})
    assert alpaca.cash == 10_000 - 100


@pytest.mark.parametrize(
    "body",
    [
        {**SALE, "qty": 5},
        {**SALE, "qty": "0.5"},
        {**SALE, "notional": "5"},
        {**SALE, "type": "limit"},
        {**SALE, "type": "limit", "limit_price": "60.001"},
        {**SALE, "position_intent": "sell_to_close"},
        {**SALE, "symbol": CALL, "time_in_force": "gtc"},
        {**SPREAD, "limit_price": "1", "symbol": "SPY"},
        {**SPREAD, "limit_price": "1", "legs": [leg | {"ratio_qty": "2"} for leg in LEGS]},
    ],
)
async def test_the_stand_in_refuses_a_body_that_alpaca_would(alpaca, body):
    assert (await post(alpaca, body)).status_code == 422
    assert alpaca.held_orders == []


async def test_our_orders_and_the_stand_in_s_replies_agree_with_alpaca_s_openapi_file(alpaca, pool, orders, reference):
    spec = json.loads((reference / "alpaca" / "trading-api.json").read_text())

    def validate(value, content):
        schema = content["content"]["application/json"]["schema"]
        Draft4Validator(as_json_schema({"allOf": [schema], "components": spec["components"]})).validate(value)

    for asked in (
        single(amount=50),
        single(stop_price=61, limit_price=62, time_in_force="gtc"),
        single("buy", 1, LOW, limit_price=5),
        spread({HIGH: 2, option(530): -1}),
    ):
        await orders.check(asked, TIMEOUT)
        await orders.cancel((await place(orders, asked)).order_id, TIMEOUT)
        await orders.find(asked, "", TIMEOUT)
    await adapter_of(alpaca, pool).history()
    placing = spec["paths"]["/v2/orders"]["post"]["requestBody"]
    for body in alpaca.received:
        validate(body, placing)
        assert set(body) <= set(placing["content"]["application/json"]["schema"]["properties"])
    assert len({route for route, _ in alpaca.replies}) == 5
    for route, body in alpaca.replies:
        if isinstance(body, dict):  # a spread's own symbol and side are empty, as in the file's example of one
            body = {name: value for name, value in body.items() if value != ""}
        validate(body, spec["paths"][route]["post" if route == "/v2/orders" else "get"]["responses"]["200"])
