"""What every backend does alike. A new adapter joins by adding a rig to `subject`."""

import re
from datetime import date
from decimal import Decimal

import pytest

from backends.fanout import fetch
from backends.platform import PlatformBackend
from paper_backend import recorded_trades
from paper_backend.accounts import InitialState
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from schemas.rules.holdings import Ticket
from tests.harness import platform as paper
from tests.harness.adapters import adapter_of, failure_of, pick, snapshot_of
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.schwab import SchwabStandIn

EXPIRATION = date(2036, 6, 20)


class PlatformRig(paper.Platform):
    """The paper backend, with the methods of a broker's stand-in."""

    account_id = "desk"
    secrets = ("desk-token",)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.open_account("desk", "desk-token", start=InitialState(*[Decimal(10_000)] * 3))

    async def fill(self, quantity):
        super().fill("buy", quantity, account_id="desk")
        self.clock.now += 1

    def hold_option(self):
        self.db.execute("INSERT INTO positions VALUES ('desk', 'SPY', 'call', '540', '2036-06-20', '2', '800')")

    def place_order(self):
        ticket = Ticket("o", Instrument("KO"), "buy", Decimal(3), Decimal(60))
        recorded_trades.plan(self.ledger("desk"), ticket, self.clock())

    def answering(self, part, body, status=200, **headers):
        return super().answering(paper.reply(body, status, **headers), part or None)


ROUTES = {
    PlatformRig: paper.FIVE,
    AlpacaStandIn: ("/v2/account", "/positions", "/orders", "/FILL"),
    SchwabStandIn: ("C3", "/orders", "/transactions"),
}


@pytest.fixture(params=ROUTES, ids=["platform", "alpaca", "schwab"])
async def subject(request, tmp_path, pool, clock):
    async with request.param(tmp_path, clock).running() as rig:
        is_platform = isinstance(rig, PlatformRig)
        if is_platform:
            rig.backend = PlatformBackend(pool, rig.url, "desk-token", clock=clock)
        else:
            rig.backend = adapter_of(rig, pool)
        assert await rig.backend.identify() == rig.account_id
        yield rig
    if is_platform:
        rig.db.close()


async def test_a_flat_account(subject):
    snapshot = await snapshot_of(subject.backend)
    assert snapshot["stock_positions"] == []
    assert snapshot["option_positions"] == []
    assert snapshot["pending_trades"] == []
    assert snapshot["recent_trades"] == []
    assert snapshot["account"]["account_id"] == subject.account_id
    assert snapshot["account"]["balance"] == 10_000
    assert snapshot["summary"]["equity"] == 10_000
    assert snapshot["summary"]["market_value"] == 0


async def test_a_busy_account_within_the_stated_cost(subject):
    await subject.fill(4)
    await subject.fill(6)
    subject.hold_option()
    subject.place_order()
    subject.requests.clear()
    stated_cost = subject.backend.cost
    snapshot = await snapshot_of(subject.backend)
    [stock] = snapshot["stock_positions"]
    [option] = snapshot["option_positions"]
    [pending] = snapshot["pending_trades"]
    assert stock["symbol"] == "SPY"
    assert stock["quantity"] == 10
    assert stock["avg_price"] == 100
    assert option["symbol"] == "SPY"
    assert option["option_type"] == "call"
    assert option["strike"] == 540
    assert option["expiration"] == "2036-06-20"
    assert option["quantity"] == 2
    assert option["avg_price"] == 4
    assert pending["symbol"] == "KO"
    assert pending["side"] == "buy"
    assert pending["quantity"] == 3
    assert pending["price"] == 60
    assert pending["status"] == "pending"
    assert [pick(trade, "side", "quantity", "price") for trade in snapshot["recent_trades"]] == [
        ("buy", 6, 100),
        ("buy", 4, 100),
    ]
    assert snapshot["summary"]["equity"] == 9000 + stock["market_value"] + option["market_value"]
    assert snapshot["summary"]["greeks"]["SPY"]["delta"] == 10 + 200 * option["delta"]
    assert {warning["code"] for warning in snapshot["summary"]["warnings"]} <= {"simulated_prices"}
    # Requests to Alpaca's data host count against a limit of its own.
    counted = [request for request in subject.requests if not re.search("/v1beta1/|/v2/stocks/", str(request))]
    assert len(counted) == stated_cost


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ("{}", 500, "backend_unavailable"),
        ("{}", 403, "unauthorized"),
        ("<html>Sorry</html>", 200, "bad_backend_reply"),
        ('{"message": "try later"}', 200, "bad_backend_reply"),
        ("null", 200, "bad_backend_reply"),
    ],
)
async def test_any_call_that_fails_fails_the_whole(subject, body, status, code):
    for route in ROUTES[type(subject)]:
        with subject.answering(route, body, status):
            assert (await failure_of(fetch(subject.backend))).code == code


async def test_after_a_429_nothing_is_sent_for_a_while(subject):
    with subject.answering("", {}, 429):
        assert (await failure_of(subject.backend.history())).reply().error.retry_after_s == 5
    subject.requests.clear()
    assert (await failure_of(subject.backend.history())).code == "rate_limited"
    assert subject.requests == []


async def test_market_data(subject):
    quotes = await subject.backend.quotes(["SPY", "KO"])
    assert list(quotes) == ["SPY", "KO"]
    assert quotes["SPY"].bid < quotes["SPY"].last < quotes["SPY"].ask
    assert quotes["SPY"].as_of.date() == date(2026, 5, 26)
    nearest = await subject.backend.chain(ChainRequest("SPY", None, 5))
    assert list(nearest.expirations) == nearest.available_expirations[:1]
    assert len(nearest.available_expirations) > 1
    chain = await subject.backend.chain(ChainRequest("SPY", EXPIRATION, 5))
    calls = chain.expirations[EXPIRATION].calls
    puts = chain.expirations[EXPIRATION].puts
    assert [contract.strike for contract in calls] == sorted(contract.strike for contract in puts)
    assert len(calls) == 5
    assert abs(calls[2].strike - chain.underlying_price) <= 2.5
    for call in calls:
        assert 0 < call.iv < 1
        assert call.bid < call.ask
        assert call.open_interest
        assert call.rho is not None
    assert (await failure_of(subject.backend.chain(ChainRequest("SPY", date(2020, 1, 3), 5)))).code == "rejected"
    assert "fixed rule" in (await subject.backend.pulse()).summary


async def test_reading_sends_only_gets_and_no_error_repeats_a_credential(subject):
    subject.hold_option()
    backend = subject.backend
    echo = {"message": " ".join(f"{secret}1" for secret in subject.secrets)}
    calls = [
        backend.identify,
        backend.holdings,
        backend.history,
        backend.pulse,
        lambda: backend.chain(ChainRequest("SPY", None, 5)),
    ]
    for call in calls:
        await call()
        with subject.answering("", echo, 400):
            message = str(await failure_of(call()))
        assert "[secret]" in message
        assert not any(secret in message for secret in subject.secrets)
    assert {request.method for request in subject.requests} == {"GET"}
