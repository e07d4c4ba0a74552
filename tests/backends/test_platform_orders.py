"""Which route an order takes, and what is made of another platform's answers."""

import pytest
from starlette.requests import Request

from backends.platform import MAX_WARNINGS, PlatformBackend
from schemas.rules.order_validation import validate_order
from tests.harness.adapters import failure_of
from tests.harness.platform import ACCOUNT, TOKEN, reply

BUY = {"symbol": "SPY", "side": "buy", "quantity": 2}
PUT = {"option_type": "put", "strike": 540, "expiration": "2036-06-20"}
LIMIT = {"order_type": "limit", "limit_price": 200}
SPREAD = {"legs": [PUT | {"side": "buy"}, PUT | {"side": "sell_short", "strike": 530, "ratio": 2}]}
DOLLARS = {"quantity": None, "amount": 500}
PLAN = BUY | {"trade_id": "t", "price": 200, "expires_at": "2036-01-01T00:00:00Z", "status": "pending"}
PLANNED_LEGS = [
    PUT | {"trade_id": "t-1", "side": "buy", "quantity": 2, "price": 5},
    PUT | {"trade_id": "t-2", "side": "sell", "quantity": 4, "price": 3, "strike": 530},
]
EXECUTED = BUY | {"trade_id": "t", "status": "executed", "executed_price": 200, "executed_at": "2026-07-01T14:00:00Z"}
CANCELLED = {"trade_id": "t", "status": "cancelled"}
BEYOND_BASIC = {
    "limit": LIMIT,
    "stop": {"stop_price": 900},
    "stop limit": {"stop_price": 900, "limit_price": 901},
    "option limit": PUT | LIMIT,
    "dollars": DOLLARS,
    "fraction": {"quantity": 0.5},
    "short": {"side": "sell_short"},
    "written option": PUT | {"side": "sell_short"},
    "spread": SPREAD,
}


@pytest.fixture
def backend(pool, platform):
    return PlatformBackend(pool, platform.url, TOKEN)


def sent(platform):
    return [(request.method, request.route) for request in platform.requests]


@pytest.mark.parametrize(
    ("terms", "route", "body"),
    [
        ({}, "/trades", b'{"symbol":"SPY","side":"buy","quantity":20}'),
        (
            PUT,
            "/trades/options",
            b'{"symbol":"SPY","side":"buy","quantity":20,"option_type":"put","strike":540,"expiration":"2036-06-20"}',
        ),
    ],
)
async def test_a_basic_order_has_its_released_route_and_body(backend, platform, terms, route, body):
    bodies = []

    async def note_body(scope, receive, send):
        bodies.append(await Request(scope, receive).body())
        await reply(PLAN)(scope, receive, send)

    given = BUY | terms | {"quantity": "20.0", "order_type": "market", "time_in_force": "gtc", "legs": []}
    with platform.answering(note_body, route):
        await backend.plan(validate_order(given), 5)
    assert bodies == [body]


@pytest.mark.parametrize("kind", BEYOND_BASIC)
async def test_a_platform_without_the_orders_route_gives_unsupported_and_nothing_is_traded(backend, platform, kind):
    order = validate_order(BUY | BEYOND_BASIC[kind])
    refusals = [reply({"detail": "Not Found"}, 404), reply("<html>No</html>", 405), reply("", 501), reply(PLAN, 404)]
    for refusal in refusals:
        with platform.answering(refusal, "/orders"):
            assert (await failure_of(backend.plan(order, 5))).code == "unsupported"
    assert sent(platform) == [("POST", "/orders")] * len(refusals)
    assert (await backend.holdings()).pending == []
    assert (await backend.history()).trades == []


@pytest.mark.parametrize(
    ("terms", "answered"),
    [
        (LIMIT, LIMIT | {"limit_price": "200.00"}),
        (LIMIT | {"symbol": "BRK-B"}, LIMIT | {"symbol": "BRK.B", "time_in_force": "day"}),
        ({"side": "sell_short"}, {"side": "sell"}),
        (DOLLARS, {"amount": 500}),
        (DOLLARS, {"quantity": 2.5}),
        (SPREAD, {"legs": PLANNED_LEGS[::-1], "side": "sell"}),
    ],
)
async def test_a_plan_that_has_the_order_s_terms_is_handed_on(backend, platform, terms, answered):
    with platform.answering(reply(PLAN | answered), "/orders"):
        assert (await backend.plan(validate_order(BUY | terms), 5)).trade_id == "t"


@pytest.mark.parametrize(
    ("terms", "answered", "lost"),
    [
        (LIMIT, {}, "order_type"),
        (LIMIT, LIMIT | {"order_type": "MKT"}, "order_type"),
        (LIMIT, LIMIT | {"limit_price": 201}, "limit_price"),
        (LIMIT, LIMIT | {"symbol": "SPX"}, "symbol"),
        (LIMIT | {"time_in_force": "gtc"}, LIMIT, "time_in_force"),
        (LIMIT | PUT, LIMIT, "option_type"),
        ({"stop_price": 900}, {"order_type": "stop"}, "stop_price"),
        ({"side": "sell_short"}, {}, "side"),
        ({"quantity": 2.5}, {}, "quantity"),
        (DOLLARS, {}, "amount"),
        (SPREAD, {}, "legs"),
        (SPREAD, {"legs": [PLANNED_LEGS[0], PLANNED_LEGS[1] | {"quantity": 2}]}, "legs"),
        (SPREAD | LIMIT, LIMIT | {"legs": PLANNED_LEGS, "side": "sell"}, "side"),
    ],
)
async def test_a_plan_that_lost_a_term_is_cancelled_and_fails(backend, platform, terms, answered, lost):
    with platform.answering(reply(PLAN | answered), "/orders"), platform.answering(reply(CANCELLED), "/trades/t"):
        failure = await failure_of(backend.plan(validate_order(BUY | terms), 5))
    assert failure.code == "bad_backend_reply"
    assert f"`{lost}`" in str(failure)
    assert sent(platform) == [("POST", "/orders"), ("DELETE", "/trades/t")]


@pytest.mark.parametrize("answer", [reply({}, 500), reply({}, 409), reply(EXECUTED)])
async def test_such_a_plan_that_cannot_be_cancelled_is_not_said_to_be(backend, platform, answer):
    with platform.answering(reply(PLAN), "/orders"), platform.answering(answer, "/trades/t"):
        failure = await failure_of(backend.plan(validate_order(BUY | LIMIT), 5))
    assert failure.code == "outcome_unknown"
    assert "Do not confirm t." in str(failure)


@pytest.mark.parametrize("status", ["working", "partially_filled", "executed"])
@pytest.mark.parametrize("action", ["confirm", "cancel"])
async def test_a_confirm_or_a_cancel_reports_what_is_true(backend, platform, action, status):
    with platform.answering(reply(EXECUTED | {"status": status, "filled_quantity": 1})):
        assert (await getattr(backend, action)("t", 5)).status == status


async def test_confirming_a_cancelled_order_is_rejected(backend, platform):
    with platform.answering(reply(CANCELLED)):
        assert (await failure_of(backend.confirm("t", 5))).code == "rejected"


@pytest.mark.parametrize("legs", [None, 1, [{"id": 7}]])
async def test_a_platform_s_own_use_of_a_later_field_s_name_does_not_spoil_its_answer(backend, platform, legs):
    own = {"order_type": "MKT", "time_in_force": "IOC", "message": {}, "amount": "$4", "delayed": 15, "legs": legs}
    with platform.answering(reply(PLAN | own | {"reserved_buying_power": 400})):
        assert (await backend.plan(validate_order(BUY), 5)).reserved_buying_power == 400
    with platform.answering(reply(EXECUTED | own)):
        assert (await backend.confirm("t", 5)).executed_price == 200


async def test_a_filled_spread_whose_legs_cannot_be_read_does_not_pass_for_a_stock_trade(backend, platform):
    with platform.answering(reply(EXECUTED | {"legs": [{}, {}]})):
        assert (await failure_of(backend.confirm("t", 5))).code == "outcome_unknown"


async def warnings_shown(backend, platform, warnings):
    account = {"account_id": ACCOUNT, "balance": 1, "starting_balance": 1, "buying_power": 1}
    with platform.answering(reply(account | {"as_of": "2026-07-01T14:00:00Z", "warnings": warnings}), "/account"):
        return [(warning.code, warning.message) for warning in (await backend.holdings()).warnings]


async def test_the_account_s_warnings_are_shown_and_other_items_passed_over(backend, platform):
    given = ["low cash", {"code": 7, "message": "?"}, {"code": "split", "message": "KO split.", "symbol": "KO"}]
    assert await warnings_shown(backend, platform, given) == [("split", "KO split.")]


@pytest.mark.parametrize("other", [None, 3, "none", {"code": "a", "message": "b"}])
async def test_warnings_that_are_no_list_are_passed_over(backend, platform, other):
    assert await warnings_shown(backend, platform, other) == []


async def test_the_account_s_warnings_are_few_short_printable_and_hold_no_token(backend, platform):
    text = f"\x1b[2J{TOKEN}" + "x" * 5000
    *shown, last = await warnings_shown(backend, platform, [{"code": text, "message": text}] * 100)
    assert len(shown) == MAX_WARNINGS
    assert last == ("omitted", "80 of the backend's 100 warnings are left out.")
    words = "".join(shown[0])
    assert len(words) < 600
    assert words.isprintable()
    assert TOKEN not in words
