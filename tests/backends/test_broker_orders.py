"""What placing an order is like at every broker."""

import asyncio
import contextlib
from decimal import Decimal as D

import pytest

from backends.fanout import fetch
from backends.registry import BROKERS
from schemas.instruments import Instrument
from schemas.market import ChainRequest
from schemas.rules.history.differences import filled_orders
from schemas.times import UtcTime
from tests.harness.adapters import adapter_of, failure_of, pick, snapshot_of, warnings_of
from tests.harness.alpaca import AlpacaStandIn
from tests.harness.broker_orders import EXPIRATION, TIMEOUT, fault, option, place, single, spread
from tests.harness.broker_trading import DROP
from tests.harness.pasts import Past
from tests.harness.schwab import HASH, SchwabStandIn
from tests.harness.waiting import until

LOW = option(520)
HIGH = option(525)
TOP = option(530)
DEBIT = {LOW: 1, HIGH: -1}
CREDIT = {LOW: -1, HIGH: 1}


@pytest.fixture(params=[AlpacaStandIn, SchwabStandIn], ids=["alpaca", "schwab"])
async def broker(request, tmp_path, clock):
    async with request.param(tmp_path, clock).running() as stand_in:
        stand_in.set_price("KO", "59.95", "60.05")
        stand_in.set_price(LOW, "5.00", "5.10")
        stand_in.set_price(HIGH, "3.00", "3.10")
        stand_in.set_price(TOP, "1.50", "1.60")
        yield stand_in


@pytest.fixture
def backend(broker, pool):
    return adapter_of(broker, pool)


@pytest.fixture
def orders(broker, backend):
    return BROKERS[broker.name].orders(backend)


def fills_of(report):
    return {leg.instrument.key: (leg.filled_quantity, leg.price) for leg in report.legs}


@pytest.mark.parametrize("what", ["KO", option(520, "put")], ids=["stock", "option"])
@pytest.mark.parametrize(
    ("held", "side", "opens", "after", "price"),
    [
        (0, "buy", True, 2, "4.10"),
        (5, "sell", False, 3, 4),
        (0, "sell_short", True, -2, 4),
        (-5, "buy", False, -3, "4.10"),
    ],
)
async def test_a_market_order_fills_at_the_far_side(broker, orders, clock, what, held, side, opens, after, price):
    broker.set_price(what, 4, "4.10")
    broker.set_account(holdings={what: held})
    order = single(side, 2, what, opens=opens)
    assert await orders.check(order, TIMEOUT) == []
    report = await place(orders, order)
    assert report.state == "filled"
    assert report.filled_quantity == 2
    assert fills_of(report) == {order.legs[0].instrument: (2, D(price))}
    assert report.ended_at == UtcTime.at(clock())
    assert broker.holding(what) == after


@pytest.mark.parametrize("time_in_force", ["day", "gtc"])
@pytest.mark.parametrize(
    ("side", "terms", "waits_at", "fills_at"),
    [
        ("buy", {"limit_price": 59}, ["59.01"], 59),
        ("sell", {"limit_price": 61}, ["60.99"], 62),
        ("buy", {"stop_price": 61}, ["60.99"], 61),
        ("sell", {"stop_price": 59}, ["59.01"], 50),
        ("buy", {"stop_price": 61, "limit_price": 62}, [60, 63], 60),
        ("sell", {"stop_price": 59, "limit_price": 58}, [60, 57], 60),
    ],
)
async def test_an_order_rests_until_its_price(broker, orders, side, terms, waits_at, fills_at, time_in_force):
    broker.set_account(holdings={"KO": 10})
    placed = await place(orders, single(side, time_in_force=time_in_force, **terms))
    for price in waits_at:
        broker.set_price("KO", price)
        assert (await orders.look_up(placed.order_id, TIMEOUT)).state == "open"
    broker.set_price("KO", fills_at)
    assert fills_of(await orders.look_up(placed.order_id, TIMEOUT)) == {Instrument("KO"): (10, fills_at)}


async def test_a_debit_spread_waits_until_it_costs_no_more_than_its_limit(broker, orders):
    placed = await place(orders, spread(DEBIT, "buy", 3, limit_price=2))
    assert placed.state == "open"
    broker.set_price(LOW, "4.90", 5)
    report = await orders.look_up(placed.order_id, TIMEOUT)
    assert report.filled_quantity == 3
    assert fills_of(report) == {LOW: (3, 5), HIGH: (3, 3)}
    assert broker.cash == 10_000 - 600


async def test_a_credit_spread_waits_until_it_pays_its_limit(broker, orders):
    placed = await place(orders, spread(CREDIT, "sell", limit_price=2))
    assert placed.state == "open"
    broker.set_price(LOW, "5.10", "5.20")
    assert (await orders.look_up(placed.order_id, TIMEOUT)).state == "filled"
    assert broker.cash == 10_000 + 200


async def test_a_spread_closes_at_the_market(broker, orders):
    broker.set_account(holdings={LOW: -2, HIGH: 2})
    assert (await place(orders, spread(DEBIT, quantity=2, opens=False))).state == "filled"
    assert broker.positions == []


async def test_a_part_of_a_butterfly_is_counted_in_spreads(broker, orders):
    placed = await place(orders, spread({LOW: 1, HIGH: -2, TOP: 1}, quantity=3, limit_price="0.50"))
    broker.fill_part(placed.order_id, 2)
    report = await orders.look_up(placed.order_id, TIMEOUT)
    assert report.filled_quantity == 2
    assert fills_of(report) == {LOW: (2, D("5.10")), HIGH: (4, D("3.10")), TOP: (2, D("1.60"))}


async def test_the_price_of_several_fills_is_their_average(broker, orders):
    broker.fills_orders = False
    placed = await place(orders, single())
    for quantity, price in (2, 60), (6, 64):
        broker.set_price("KO", price)
        broker.fill_part(placed.order_id, quantity)
    report = await orders.look_up(placed.order_id, TIMEOUT)
    assert report.state == "open"
    assert fills_of(report) == {Instrument("KO"): (8, 63)}


@pytest.mark.parametrize("filled", [0, 4])
async def test_a_cancelled_order_keeps_only_what_had_filled(broker, orders, filled):
    placed = await place(orders, single(limit_price=59))
    if filled:
        broker.fill_part(placed.order_id, filled)
    await orders.cancel(placed.order_id, TIMEOUT)
    report = await orders.look_up(placed.order_id, TIMEOUT)
    assert report.state == "cancelled"
    assert fills_of(report) == {Instrument("KO"): (filled, 59 if filled else None)}


@pytest.mark.parametrize(("cancels", "state"), [("after_a_fill", "filled"), ("pending", "open")])
async def test_a_cancel_is_only_a_request(broker, orders, cancels, state):
    placed = await place(orders, single(limit_price=59))
    broker.cancels = cancels
    await orders.cancel(placed.order_id, TIMEOUT)
    assert (await orders.look_up(placed.order_id, TIMEOUT)).state == state


async def test_a_cancel_that_is_too_late_is_no_failure(broker, orders):
    placed = await place(orders, single())
    await orders.cancel(placed.order_id, TIMEOUT)
    assert broker.cancels_received == [placed.order_id]


async def test_a_cancel_whose_reply_is_lost_is_unknown_and_is_not_repeated(broker, orders):
    placed = await place(orders, single(limit_price=59))
    broker.on_taken = fault(DROP, "cancel")
    assert (await failure_of(orders.cancel(placed.order_id, TIMEOUT))).code == "outcome_unknown"
    assert broker.cancels_received == [placed.order_id]


async def test_an_id_that_the_broker_does_not_know_is_never_taken_for_a_rejected_order(orders):
    assert (await failure_of(orders.look_up("77", TIMEOUT))).code == "bad_backend_reply"
    assert (await failure_of(orders.cancel("77", TIMEOUT))).code == "bad_backend_reply"


async def test_only_day_orders_expire_with_the_session(broker, orders):
    placed = [await place(orders, single(limit_price=59, time_in_force=each)) for each in ("day", "gtc")]
    broker.expire_day_orders()
    assert [(await orders.look_up(each.order_id, TIMEOUT)).state for each in placed] == ["expired", "open"]


async def test_an_order_can_be_rejected_after_its_success(broker, orders):
    broker.rejects_next = "The stock is halted."
    assert (await place(orders, single())).state == "rejected"


async def test_a_sale_of_shares_that_have_gone_opens_no_short(broker, orders):
    broker.set_account(holdings={"KO": 10})
    broker.place_as_owner("KO", "sell", 10)
    if broker.name == "alpaca":
        assert (await failure_of(place(orders, single("sell")))).code == "rejected"
    else:
        assert (await place(orders, single("sell"))).state == "rejected"
    assert broker.holding("KO") == 0


@pytest.mark.parametrize("spelling", ["BRK.B", "BRK/B", "BRK-B"])
async def test_a_share_class_and_its_options_may_be_spelled_in_any_way(broker, orders, spelling):
    for what, held in (spelling, Instrument("BRK.B")), (option(480, symbol=spelling), option(480, symbol="BRK.B")):
        broker.set_price(held, 5)
        assert fills_of(await place(orders, single("buy", 1, what))) == {held.key: (1, 5)}


@pytest.mark.parametrize(
    ("order", "code", "advice"),
    [
        (single(limit_price="59.995"), "rejected", "Use 59.99 or 60."),
        (single("sell", stop_price="1.0001"), "rejected", "Use 1 or 1.01."),
        (single(what=LOW, limit_price="0.005"), "rejected", "Use 0.01."),
        (single(what=option(60, symbol="KO"), limit_price="3.02"), "rejected", "Use 3 or 3.05."),
        (spread(DEBIT, limit_price="0.555"), "rejected", "Use 0.55 or 0.56."),
        (spread({LOW: 2, HIGH: -2}, limit_price=4), "unsupported", "Divide `limit_price` by 2"),
        (single(what="ETH/USD"), "unsupported", "own app"),
        (single(what="ETHUSD"), "unsupported", "own app"),
        (single(what="SPX"), "unsupported", "own app"),
        (single(what="$KO"), "unsupported", "plain ticker"),
        (single(what="912828YK0"), "unsupported", "own app"),
        (single(what=option(5200, symbol="SPX")), "unsupported", "own app"),
        (single(quantity="0.5", limit_price=59), "unsupported", "whole `quantity`"),
        (single(amount=100, opens=False), "unsupported", "whole `quantity`"),
    ],
)
async def test_an_order_that_cannot_be_taken_is_refused_before_any_request(broker, orders, order, code, advice):
    for call in orders.check, orders.submit:
        failure = await failure_of(call(order, TIMEOUT))
        assert failure.code == code
        assert advice in str(failure)
    assert broker.requests == []


@pytest.mark.parametrize(
    "order",
    [single(limit_price="0.1234"), single(what=LOW, limit_price="3.02"), spread(DEBIT, limit_price="1.01")],
    ids=["under a dollar", "an option on SPY", "a spread"],
)
async def test_the_finest_price_that_is_allowed_is_sent_as_it_is(broker, orders, order):
    await place(orders, order)
    assert broker.held_orders[0].limit == order.order.limit_price


async def test_checking_and_preparing_change_nothing(broker, orders):
    await orders.check(single(), TIMEOUT)
    await orders.prepare(single(), TIMEOUT)
    assert broker.received == []


@pytest.mark.parametrize("answer", [DROP, 500, 503, 302])
@pytest.mark.parametrize(("hook", "made"), [("on_arrival", 0), ("on_taken", 1)])
@pytest.mark.parametrize("order", [single(), spread(CREDIT, "sell", 2, limit_price=3)], ids=["stock", "spread"])
async def test_after_a_lost_reply_find_tells_whether_the_order_exists(broker, orders, order, hook, made, answer):
    prepared = await orders.prepare(order, TIMEOUT)
    setattr(broker, hook, fault(answer))
    assert (await failure_of(orders.submit(order, TIMEOUT))).code == "outcome_unknown"
    assert len(broker.received) == 1
    found = await orders.find(order, prepared, TIMEOUT)
    assert len(found) == made
    assert [report.order_id for report in found] == [held.id for held in broker.held_orders]


async def test_an_order_whose_sender_gave_up_may_still_be_taken(broker, orders):
    released = asyncio.Event()

    async def wait(request):
        await released.wait()

    broker.on_arrival = wait
    sending = asyncio.create_task(orders.submit(single(), TIMEOUT))
    await until(lambda: broker.received)
    sending.cancel()
    await asyncio.wait([sending])
    assert broker.held_orders == []
    released.set()
    await until(lambda: broker.held_orders)
    assert broker.holding("KO") == 10


async def test_a_reply_that_does_not_come_in_time_is_unknown(broker, backend, orders):
    await backend.identify()
    broker.on_taken = lambda request: asyncio.Event().wait()
    assert (await failure_of(orders.submit(single(), 1))).code == "outcome_unknown"


async def test_with_no_time_left_nothing_is_sent(broker, orders):
    assert (await failure_of(orders.submit(single(), 0))).code == "backend_unavailable"
    assert (await failure_of(orders.look_up("77", 0))).code == "backend_unavailable"
    assert broker.received == []


async def test_a_429_on_quotes_and_on_the_account_holds_up_no_order(broker, backend, orders):
    with broker.answering("", {}, 429, retry_after=600):
        assert (await failure_of(backend.quotes(["KO"]))).code == "rate_limited"
        assert (await failure_of(backend.holdings())).code == "rate_limited"
    placed = await place(orders, single(limit_price=59))
    await orders.cancel(placed.order_id, TIMEOUT)
    assert broker.held_orders[0].state == "cancelled"


async def test_a_429_on_other_orders_holds_up_no_cancel(broker, orders):
    placed = await place(orders, single(limit_price=59))
    with broker.answering("", {}, 429, retry_after=600):
        assert (await failure_of(orders.submit(single(), TIMEOUT))).code == "rate_limited"
        assert (await failure_of(orders.look_up(placed.order_id, TIMEOUT))).code == "rate_limited"
    await orders.cancel(placed.order_id, TIMEOUT)
    assert broker.held_orders[0].state == "cancelled"


@pytest.mark.parametrize("status", [200, 400, 403, 404, 422, 500])
async def test_no_error_holds_a_secret_or_the_account_s_hash(broker, backend, orders, status):
    await backend.identify()
    private = [*broker.secrets, HASH] if broker.name == "schwab" else broker.secrets
    echo = " ".join(f"{secret}1" for secret in private)
    with broker.answering("", {"message": f"{'x' * 90} {echo}", "errors": [echo]}, status):
        answers = await asyncio.gather(
            orders.check(single(), TIMEOUT),
            orders.submit(single(), TIMEOUT),
            orders.look_up("77", TIMEOUT),
            orders.cancel("77", TIMEOUT),
            backend.holdings(),
            return_exceptions=True,
        )
    assert [secret for secret in private if secret[:8] in str(answers)] == []


@pytest.mark.parametrize(
    "order", [single(limit_price=59), spread(DEBIT, quantity=3, limit_price=2)], ids=["stock", "spread"]
)
async def test_a_report_has_every_id_of_the_order_s_pending_trades_and_fills(broker, backend, orders, order):
    placed = await place(orders, order)
    broker.fill_part(placed.order_id, 1)
    snapshot = await snapshot_of(backend)
    past = Past(backend, broker)
    await past.catch_up()
    listed = [fill.trade.order_id for fill in past.fills]
    listed += [fill["order_id"] for fill in snapshot["recent_trades"]]
    listed += [each for row in snapshot["pending_trades"] for each in pick(row, "trade_id", "order_id")]
    assert len(listed) == 4 * len(order.legs)
    assert set(listed) == {placed.order_id, *placed.other_ids}


@pytest.mark.parametrize(("quantity", "is_filled"), [(3, True), (2, False)])
@pytest.mark.parametrize("order", [single("buy", 3, limit_price=59), spread(DEBIT, quantity=3, limit_price=2)])
async def test_an_order_counts_as_filled_if_its_fills_use_it_up(broker, backend, orders, order, quantity, is_filled):
    placed = await place(orders, order)
    pending = (await backend.holdings()).pending
    broker.fill_part(placed.order_id, quantity)
    broker.place_as_owner("KO", "buy", 3)
    expected = {row.trade_id for row in pending} if is_filled else set()
    assert filled_orders(pending, (await backend.history()).trades) == expected


async def test_the_snapshot_shows_what_the_orders_did(broker, backend, orders):
    broker.set_account(cash=5000, holdings={"KO": (10, 50)})
    await place(orders, single())
    await place(orders, spread(CREDIT))
    snapshot = await snapshot_of(backend)
    assert snapshot["account"]["balance"] == 5000 - D("600.50") + 190
    assert [pick(row, "quantity", "avg_price", "current_price") for row in snapshot["stock_positions"]] == [
        (20, D("55.025"), 60)
    ]
    assert {row["strike"]: row["quantity"] for row in snapshot["option_positions"]} == {520: -1, 525: 1}
    assert len(snapshot["recent_trades"]) == 3
    assert {"mismatch", "odd_row"} & set(warnings_of(snapshot)) == set()


async def test_a_price_that_is_set_is_served_by_quotes_and_chains(backend):
    quote = (await backend.quotes(["KO"]))["KO"]
    [call] = (await backend.chain(ChainRequest("SPY", EXPIRATION, 1))).expirations[EXPIRATION].calls
    assert (quote.bid, quote.ask) == (D("59.95"), D("60.05"))
    assert (call.strike, call.bid, call.ask) == (520, 5, D("5.10"))


async def test_lists_that_lag_hide_an_order_that_a_look_up_shows(broker, backend, orders):
    with broker.lagging("positions", "fills", "orders"):
        placed = await place(orders, single(limit_price=59))
        broker.fill_part(placed.order_id, 4)
        assert (await orders.look_up(placed.order_id, TIMEOUT)).filled_quantity == 4
        holdings, history, *_ = await fetch(backend)
        assert (holdings.account.balance, holdings.stocks, holdings.pending, history.trades) == (10_000, [], [], [])
    assert (await backend.holdings()).stocks[0].quantity == 4


async def test_the_stream_tells_of_an_order_and_of_its_fill(broker, backend):
    account_id = await backend.identify()
    async with contextlib.aclosing(backend.updates()) as updates:
        assert (await anext(updates)).connected
        await until(lambda: broker.sockets)
        broker.place_as_owner("KO", "buy", 1)
        for _ in "new", "filled":
            assert (await anext(updates)).account_id in (None, account_id)
