import asyncio
import re
from email.utils import formatdate

import httpx
import pytest

from backends.fanout import fetch
from backends.http_response import MAX_REPLY_BYTES
from backends.platform import PlatformBackend, Routes
from backends.throttle import retry_after
from schemas.orders import Order
from tests.harness.adapters import failure_of
from tests.harness.platform import FIVE, TOKEN, reply
from tests.harness.processes import free_port
from tests.harness.waiting import until

STOCK = {"symbol": "KO", "quantity": 3, "avg_price": 1, "current_price": 2, "market_value": 6, "unrealized_pl": 3}
TRADE = {
    "trade_id": "t",
    "symbol": "KO",
    "side": "buy",
    "quantity": 1,
    "price": 2,
    "executed_at": "2026-07-01T14:00:00Z",
}
ORDER = Order(symbol="SPY", side="buy", quantity=1)


@pytest.fixture
def backend(pool, platform, clock):
    return PlatformBackend(pool, platform.url, TOKEN, clock=clock)


def without(row, name):
    return {key: value for key, value in row.items() if key != name}


async def test_the_five_calls_are_made_at_once_each_with_the_bearer(backend, platform):
    with platform.holding() as waiting:
        fetching = asyncio.create_task(fetch(backend))
        await until(lambda: len(waiting) == 5)
    await fetching
    assert {(request.route, request.token) for request in platform.requests} == {(route, TOKEN) for route in FIVE}


@pytest.mark.parametrize("body", [[STOCK | {"new": 1}], {"positions": [STOCK], "count": 1}])
async def test_a_list_comes_bare_or_in_its_envelope_and_unknown_fields_are_ignored(backend, platform, body):
    with platform.answering(reply(body), "/positions"):
        [position] = (await backend.holdings()).stocks
    assert position.symbol == "KO"
    assert position.market_value == 6


async def test_times_are_normalised(backend, platform):
    with platform.answering(reply({"trades": [TRADE]}), "/history"):
        assert (await backend.history()).trades[0].executed_at.isoformat() == "2026-07-01T10:00:00-04:00"


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("/positions", {}, "positions"),
        ("/positions", {"positions": None}, "positions"),
        ("/positions", {"error": "database is locked"}, "positions"),
        ("/positions", [without(STOCK, "market_value")], "market_value"),
        ("/positions", [STOCK | {"quantity": None}], "quantity"),
        ("/positions", [STOCK | {"quantity": "many"}], "quantity"),
        ("/positions", [STOCK | {"market_value": "NaN"}], "market_value"),
        ("/account", {"account_id": "a"}, "balance"),
        ("/history", [TRADE | {"executed_at": "2026-07-01 14:00"}], "executed_at"),
        ("/history", [TRADE | {"strike": 5, "expiration": "2026-07-17"}], "option_type"),
        ("/trades/pending", "<html>Welcome</html>", "JSON"),
        ("/positions/options", "", "truncated"),
    ],
)
async def test_a_reply_that_lacks_what_we_need_names_the_route_and_the_field(backend, platform, route, body, field):
    with platform.answering(reply(body), route):
        failure = await failure_of(fetch(backend))
    assert failure.code == "bad_backend_reply"
    assert re.search(f"/api/v1/trading{route}.*{field}", str(failure))


@pytest.mark.parametrize(
    ("status", "reading", "trading"),
    [
        (302, "bad_backend_reply", "outcome_unknown"),
        (400, "bad_backend_reply", "rejected"),
        (401, "unauthorized", "unauthorized"),
        (404, "bad_backend_reply", "rejected"),
        (429, "rate_limited", "rate_limited"),
        (500, "backend_unavailable", "outcome_unknown"),
        (200, "bad_backend_reply", "outcome_unknown"),
    ],
)
async def test_what_a_status_means_and_that_no_error_echoes_the_token(backend, platform, status, reading, trading):
    with platform.answering(reply({"detail": f"Bearer {TOKEN}\n\x1b[2J"}, status)):
        read_failure = await failure_of(backend.history())
        trade_failure = await failure_of(backend.plan(ORDER, 5))
    assert read_failure.code == reading
    assert trade_failure.code == trading
    for failure in read_failure, trade_failure:
        assert TOKEN not in str(failure)
        assert str(failure).isprintable()


async def test_nothing_is_sent_before_retry_after(backend, platform, clock):
    with platform.answering(reply({}, 429, retry_after=7)):
        await failure_of(backend.identify())
    clock.now += 5
    assert (await failure_of(backend.plan(ORDER, 5))).retry_after_s == 2
    assert len(platform.requests) == 1
    clock.now += 2
    assert await backend.identify() == "paper-001"


@pytest.mark.parametrize(
    ("value", "wait"), [("7", 7), (formatdate(1009, usegmt=True), 9), ("-3", 0), ("soon", 5), ("nan", 5), ("1e9", 3600)]
)
def test_retry_after_in_each_spelling(value, wait):
    assert retry_after(httpx.Headers({"Retry-After": value}), 1000) == wait


async def test_a_trade_that_could_not_connect_is_known_not_to_have_happened(pool):
    failure = await failure_of(PlatformBackend(pool, f"http://127.0.0.1:{free_port()}", TOKEN).confirm("t", 5))
    assert failure.code == "backend_unavailable"
    assert "Nothing was sent" in str(failure)


@pytest.mark.parametrize("action", ["confirm", "cancel"])
async def test_a_trade_whose_connection_drops_is_sent_once_and_unknown(pool, action):
    received = []

    async def hang_up(reader, writer):
        received.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        backend = PlatformBackend(pool, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", TOKEN)
        assert (await failure_of(getattr(backend, action)("t", 5))).code == "outcome_unknown"
    assert len(received) == 1


async def test_a_trade_id_cannot_change_its_route(backend, platform):
    for trade_id in "..", "a/confirm", "..\\x":
        assert (await failure_of(backend.cancel(trade_id, 5))).code == "invalid_request"
    assert (await failure_of(backend.cancel("a?b#c%2F", 5))).code == "rejected"
    assert [request.raw_path for request in platform.requests] == [b"/api/v1/trading/trades/a%3Fb%23c%252F"]


async def test_one_account_s_cookie_is_never_sent(pool):
    received = []

    async def set_cookie(reader, writer):
        received.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 401 No\r\nSet-Cookie: session=first; Path=/\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(set_cookie, "127.0.0.1", 0) as server:
        url = f"http://localhost:{server.sockets[0].getsockname()[1]}"  # aiohttp takes no cookie from an IP address
        for token in "first-token", "second-token":
            backend = PlatformBackend(pool, url, token)
            assert (await failure_of(backend.identify())).code == "unauthorized"
            assert (await failure_of(backend.cancel("t", 5))).code == "unauthorized"
    assert len(received) == 4
    assert not any(b"cookie" in request.lower() for request in received)


async def test_routes_can_be_overridden(pool, platform):
    backend = PlatformBackend(pool, platform.url, TOKEN, Routes(history="/fills?n=20"))
    with platform.answering(reply([TRADE]), "/fills"):
        history = await backend.history()
    assert len(history.trades) == 1


async def test_an_endless_reply_is_cut_off(backend, platform):
    with platform.answering(reply(" " * (MAX_REPLY_BYTES + 1))):
        assert "over 32 MiB" in str(await failure_of(backend.history()))


async def test_a_trade_that_is_plainly_made_is_reported_so_without_the_rest_of_its_answer(backend, platform):
    with platform.answering(reply(TRADE | {"status": "executed", "executed_price": 2})):
        done = await backend.confirm("t", 5)
    assert done.status == "executed"
    assert done.new_balance is None
