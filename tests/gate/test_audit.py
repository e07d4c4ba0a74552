"""After a run with faults, the audit trail explains all that a broker received, and nothing kept holds a secret."""

import contextlib
from collections import Counter
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from nats.js.errors import NotFoundError
from sqlalchemy import MetaData, select

from schemas import wire
from tests.harness.broker_orders import option
from tests.harness.broker_trading import DROP
from tests.harness.gated import gated_account
from tests.harness.gateway_process import gateway_process
from tests.harness.order_faults import hooked, outcome
from tests.harness.schwab_trading import HASH, TAG

pytestmark = pytest.mark.parametrize(
    ("kind", "database_url"), [("alpaca", "postgres"), ("schwab", "sqlite")], indirect=["database_url"]
)

CALLS = [option(100), option(105)]
RULES = {"max_order": 5000, "max_daily": 50_000, "approve_over": 2000}


@pytest.fixture
async def unopened(kind, database_url, rig, monkeypatch):
    monkeypatch.setattr("portfolio.trading.ANNOUNCE_AGAIN_AFTER", 0)  # a gateway that closes waits for it
    monkeypatch.setattr("portfolio.orders.oversight.WORKER_PATIENCE", 0)
    return await gated_account(kind, rig, database_url)


class Witness:
    """A stand-in's hooks. They read the audit trail as each request arrives, and cause the fault that is asked for."""

    def __init__(self, account):
        self.account = account
        self.seen = []  # each request, with the lines that were committed by then
        self.terms = []  # of each order, as the broker reads them
        self.faults = {}  # by hook, for the next request only

    async def on_arrival(self, request):
        self.seen.append((request, await self.account.audit()))
        if request.kind == "submit":
            self.terms.append(terms_received(self.account.backend, request.body))
        return self.faults.pop("on_arrival", None)

    async def on_taken(self, request):
        return self.faults.pop("on_taken", None)


def price(value):
    return None if value is None else abs(Decimal(str(value)))


def terms_received(broker, body):
    order = broker._broker_read_order(body)
    legs = [(leg.instrument.symbol, leg.instrument.strike, leg.side, leg.ratio) for leg in order.legs]
    return legs, order.quantity, price(order.limit), price(order.stop), order.time_in_force


def terms_audited(line):
    order = line.details["order"]
    legs = [
        (order["symbol"], price(leg.get("strike")), leg["side"].removesuffix("_short"), leg.get("ratio", 1))
        for leg in order.get("legs") or [order]
    ]
    prices = price(order.get("limit_price")), price(order.get("stop_price"))
    return legs, price(order["quantity"]), *prices, order.get("time_in_force", "day")


async def trade_in_every_way(account, agent, witness):
    broker = account.backend
    for call, premium in zip(CALLS, (5, 3), strict=True):
        broker.set_price(call, premium)

    async def ends(status, *arguments, faults=(), **terms):
        plan = await agent.plan(*arguments, **terms)
        witness.faults.update(faults)
        assert outcome(await agent.confirm(plan)) == status
        return plan

    await ends("executed", "buy", 1)
    stop = await ends("working", "sell", 2, "KO", stop_price=40, time_in_force="gtc")
    legs = [
        {"side": side, "option_type": "call", "strike": int(call.strike), "expiration": str(call.expiration)}
        for side, call in zip(("buy", "sell_short"), CALLS, strict=True)
    ]
    spread = await ends("working", "buy", 3, legs=legs, limit_price=1.5)
    await ends("executed", "buy", 4, faults={"on_taken": DROP})
    await agent.confirm(await ends("outcome_unknown", "buy", 5, faults={"on_arrival": 500}))
    await ends("rejected", "buy", 7, faults={"on_arrival": 400})
    broker.rejects_next = f"Not with {' or '.join(echoed_secrets(broker))}."
    await ends("rejected", "buy", 8)

    approved = await ends("awaiting_approval", "buy", 21)
    await account.approve(approved)
    assert outcome(await agent.confirm(approved)) == "executed"
    await account.reject(await ends("awaiting_approval", "buy", 22))
    assert (await agent.refusal("buy", 51))["code"] == "not_allowed"

    # A refusal that repeats what the request held, as a proxy's might.
    plan = await agent.plan("buy", 9)
    with broker.answering("/orders", {"message": " ".join(echoed_secrets(broker))}, 400):
        assert "code" in await agent.confirm(plan)

    await account.person.halt("all")
    witness.faults["on_arrival"] = DROP
    assert outcome(await agent.cancel(stop)) == "outcome_unknown"
    assert outcome(await agent.cancel(stop)) == "cancelled"
    assert outcome(await agent.cancel(spread)) == "cancelled"


def echoed_secrets(broker):
    return [broker.access, HASH] if broker.name == "schwab" else list(broker.secrets)


def assert_explained(account, witness):
    broker = account.backend
    submits = [(request, lines) for request, lines in witness.seen if request.kind == "submit"]
    assert [request.body for request, _ in submits] == broker.received
    assert len(submits) == (9 if broker.name == "alpaca" else 8)  # only Alpaca is sent a lost order again
    for (request, lines), terms in zip(submits, witness.terms, strict=True):
        newest = [line for line in lines if line.action == "sent"][-1]
        assert terms_audited(newest) == terms
        assert request.body.get("client_order_id", newest.trade_id) == newest.trade_id
        assert lines[-1] == newest  # so no line serves two requests
        assert (newest.account_id, bool(newest.by)) == (account.account_id, True)
        earlier = Counter(line.action for line in lines if line.trade_id == newest.trade_id)
        assert earlier["plan"] == 1
        assert earlier["approval"] == int(price(newest.details["dollars_at_risk"]) > RULES["approve_over"])

    cancels = [(request, lines) for request, lines in witness.seen if request.kind == "cancel"]
    assert [request.order_id for request, _ in cancels] == broker.cancels_received
    assert len(cancels) == 3
    for request, lines in cancels:
        [trade_id] = {line.trade_id for line in lines if line.details.get("backend_id") == request.order_id}
        assert (lines[-1].action, lines[-1].trade_id) == ("cancel", trade_id)


async def assert_each_end_is_told(account):
    outcomes = await account.audit("outcome")
    told = {line.details["backend_id"]: line.details["status"] for line in outcomes if "backend_id" in line.details}
    assert told == {order.id: order.state.replace("filled", "executed") for order in account.backend.held_orders}


async def every_table(database):
    def dump(connection):
        tables = MetaData()
        tables.reflect(connection)
        return repr([connection.execute(select(table)).all() for table in tables.sorted_tables])

    return await database.read(dump)


async def every_message(rig, stream):
    jetstream = rig.nats.jetstream()
    state = (await jetstream.stream_info(stream)).state
    messages = []
    for number in range(state.first_seq, state.last_seq + 1):
        with contextlib.suppress(NotFoundError):
            messages.append(await jetstream.get_msg(stream, number))
    return repr([(message.subject, message.headers, message.data) for message in messages])


async def test_the_audit_trail_explains_every_request_and_holds_no_secret(account, database_url, rig):
    witness = Witness(account)
    async with gateway_process(account, **RULES) as gateway:
        with hooked(account, witness.on_arrival, witness.on_taken):
            await trade_in_every_way(account, gateway.agent, witness)
    assert_explained(account, witness)
    await assert_each_end_is_told(account)

    kept = {
        "the audit trail": wire.encode(await account.audit()).decode(),
        "the database": await every_table(account.database),
        "the log": gateway.log,
        "the plans bucket": await every_message(rig, "KV_foliocast_plans"),
        "the events": await every_message(rig, "foliocast_trades"),
    }
    secrets = [*account.backend.secrets, HASH, TAG, *filter(None, [urlsplit(database_url).password])]
    for place, text in kept.items():
        assert "ord-" in text, f"{place} shows no order, so it proves nothing"
        assert [secret for secret in secrets if secret in text] == [], place
