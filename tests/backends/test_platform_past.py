"""The past of an account on a platform that lacks the routes for it, or answers them badly."""

import math

import pytest

from backends.platform import PlatformBackend, Routes
from backends.platform_past import MISSING_FOR
from schemas.errors import Failure
from schemas.times import UtcTime
from tests.harness.paper import FAR_FUTURE
from tests.harness.platform import TOKEN, Platform, reply

NOON = "2026-05-26T12:00:00+00:00"


@pytest.fixture
async def platform(tmp_path, clock):
    async with Platform(tmp_path, clock).running() as platform:
        for quantity in range(1, 131):
            platform.fill(quantity=quantity, price=1)
        yield platform
    platform.db.close()


@pytest.fixture
def backend(platform, pool, clock):
    return PlatformBackend(pool, platform.url, TOKEN, clock=clock)


def quantities(page):
    return [fill.trade.quantity for fill in page.fills]


def refusing_limits_over(platform, highest, queries):
    async def route(scope, receive, send):
        query = scope["query_string"].decode()
        queries.append(query)
        is_refused = int(query.rpartition("=")[2]) > highest
        await (reply({"detail": "too many"}, 422) if is_refused else platform.app)(scope, receive, send)

    return platform.answering(route, "/history")


@pytest.mark.parametrize("without", [["ledger_id"], ["ledger_id", "backend_id"]])
async def test_without_a_ledger_id_only_the_history_route_is_asked(platform, backend, without):
    platform.without = without
    page = await backend.activity(None)
    assert quantities(page) == list(range(1, 131))
    assert (page.movements, page.more, page.opened_at) == ((), False, None)
    assert backend.shortest_gap == math.inf
    assert not (await backend.valuations(None, FAR_FUTURE)).valuations
    assert await backend.prices_at("SPY", [FAR_FUTURE]) == [None]
    assert {request.route for request in platform.requests} == {"/account", "/history"}


@pytest.mark.parametrize(("highest", "tried"), [(500, [1000, 100]), (50, [1000, 100, 20])])
async def test_a_limit_that_is_refused_is_lowered_and_not_tried_again(platform, backend, highest, tried):
    platform.without = ["ledger_id"]
    cost = backend.page_cost
    queries = []
    with refusing_limits_over(platform, highest, queries):
        assert len((await backend.activity(None)).fills) == tried[-1]
        assert len(platform.requests) <= cost
        await backend.activity(None)
    assert queries == [f"limit={limit}" for limit in (*tried, tried[-1])]


async def test_an_outage_does_not_lower_the_limit(platform, backend):
    platform.without = ["ledger_id"]
    with platform.answering(reply({}, 503), "/history"), pytest.raises(Failure, match="503"):
        await backend.activity(None)
    assert len((await backend.activity(None)).fills) == 130


async def test_an_overridden_path_keeps_its_other_arguments(platform, pool):
    platform.without = ["ledger_id"]
    backend = PlatformBackend(pool, platform.url, TOKEN, Routes(history="/history?limit=20&status=done"))
    queries = []
    with refusing_limits_over(platform, 1000, queries):
        await backend.activity(None)
    assert queries == ["status=done&limit=1000"]


async def test_trades_in_no_promised_order_are_sorted_by_time(platform, backend):
    platform.without = ["ledger_id", "backend_id"]
    trades = [
        {"trade_id": f"t{n}", "symbol": "KO", "side": "buy", "quantity": n, "price": 1, "executed_at": time}
        for n, time in [(1, NOON), (2, NOON), (4, NOON.replace("12", "14")), (3, NOON.replace("12", "13"))]
    ]
    with platform.answering(reply(trades), "/history"):
        assert quantities(await backend.activity(None)) == [1, 2, 3, 4]


async def test_a_route_that_is_missing_is_asked_again_only_after_a_while(platform, backend, clock):
    with platform.answering(reply({}, 404), "/activity"), platform.answering(reply({}, 501), "/valuations"):
        for _ in range(2):
            assert (await backend.activity(None)).opened_at is None
            assert not (await backend.valuations(None, FAR_FUTURE)).valuations
    assert (len(platform.calls("/activity")), backend.shortest_gap) == (1, math.inf)
    clock.now += MISSING_FOR
    assert (await backend.activity(None)).opened_at is not None
    assert (backend.page_cost, backend.shortest_gap) == (1, 120)


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/activity", {"cursor": "same", "more": True}, "has not moved"),
        ("/valuations", {"more": True}, "no valuation"),
        ("/valuations", {"valuations": [{"at": NOON, "equity": 1}]}, "not in order"),
        ("/prices", {"prices": [1, 2]}, "2 prices for 1 times"),
        ("/prices", {"prices": ["NaN"]}, "not a usable number"),
    ],
)
async def test_a_reply_that_would_mislead_or_never_end_is_refused(platform, backend, route, body, cause):
    calls = {
        "/activity": lambda: backend.activity("same"),
        "/valuations": lambda: backend.valuations(UtcTime.parse(NOON), FAR_FUTURE),
        "/prices": lambda: backend.prices_at("SPY", [FAR_FUTURE]),
    }
    with platform.answering(reply(body), route), pytest.raises(Failure, match=cause):
        await calls[route]()
