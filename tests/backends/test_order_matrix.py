"""Every order type, on each side, from a flat, a long and a short start, at every venue."""

import asyncio
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import pytest

from schemas.instruments import Instrument
from tests.harness.adapters import failure_of, pick
from tests.harness.paper import leg, option, plan, trade
from tests.harness.processes import NatsServer
from tests.harness.venues import CASH, HALF_SPREAD, VENUES, BrokerVenue, PaperVenue

STOCK = Instrument("KO")
PUT = Instrument("KO", "put", Decimal(95), date(2026, 6, 18))
LOWER_PUT = PUT._replace(strike=Decimal(90))
START = Decimal(10)
"""The price of the instrument that is traded."""

STARTS = {"flat": 0, "long": 5, "short": -5}
REFUSED = [("flat", "sell"), ("long", "sell_short"), ("short", "sell")]
ALLOWED = [(start, side) for start in STARTS for side in ("buy", "sell", "sell_short") if (start, side) not in REFUSED]


class Course(NamedTuple):
    """An order, and the prices that it meets. Each is so many dollars from `START`, in the way that hurts the order."""

    limit: int | None = None
    stop: int | None = None
    passes: tuple[int, ...] = ()
    fills: int = 0


COURSES = {
    "market": Course(),
    "limit": Course(limit=-2, passes=(1, -1), fills=-3),
    "limit-at-once": Course(limit=2),
    "stop": Course(stop=2, passes=(-1, 1), fills=5),
    "stop-limit": Course(stop=2, limit=3, passes=(-1, 1, 4), fills=1),
}

each_start = pytest.mark.parametrize("start", STARTS)


@pytest.fixture(scope="module")
def nats_url(tmp_path_factory):
    server = NatsServer(tmp_path_factory.mktemp("nats"))
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(server.up())
    yield server.url
    server.kill()


@pytest.fixture(params=VENUES)
async def venue(request, tmp_path, pool, nats_url, clock):
    if request.param == "paper":
        venue = PaperVenue(tmp_path, pool, clock)
    else:
        venue = BrokerVenue(request.param, tmp_path, nats_url, clock)
    async with venue.running():
        yield venue


async def assert_refused(venue, order, code):
    assert (await failure_of(order)).code == code
    if venue.name != "paper":
        assert venue.broker.received == []


async def state_of(venue):
    """Cash, the quantity of each position by its strike, and the stage of each pending trade."""
    snapshot = await venue.snapshot()
    positions = snapshot["stock_positions"] + snapshot["option_positions"]
    held = {position.get("strike"): position["quantity"] for position in positions}
    return snapshot["account"]["balance"], held, [row["stage"] for row in snapshot["pending_trades"]]


def holding(quantity, instrument):
    return {instrument.strike: quantity} if quantity else {}


def arguments_of(course, instrument, sign):
    named = {"limit_price": course.limit, "stop_price": course.stop}
    prices = {name: START + sign * away for name, away in named.items() if away is not None}
    return prices | (option(instrument) if instrument.is_option else {})


async def begin(venue, start, instrument=STOCK):
    venue.open([(instrument, STARTS[start], START)] if STARTS[start] else [])
    await venue.move({STOCK: 100, instrument: START})


@pytest.mark.parametrize(("start", "side"), REFUSED)
@pytest.mark.parametrize("instrument", [STOCK, PUT], ids=["stock", "option"])
async def test_no_type_of_order_sells_what_the_start_forbids(venue, instrument, start, side):
    """A refusal changes nothing, so all the types can share one venue."""
    await begin(venue, start, instrument)
    for name, course in COURSES.items():
        await assert_refused(venue, trade(venue, side, 2, "KO", **arguments_of(course, instrument, -1)), "rejected")
        assert await state_of(venue) == (CASH, holding(STARTS[start], instrument), []), name


@pytest.mark.parametrize(("start", "side"), ALLOWED)
@pytest.mark.parametrize("course", COURSES.values(), ids=COURSES)
@pytest.mark.parametrize("instrument", [STOCK, PUT], ids=["stock", "option"])
async def test_an_order_fills_when_its_price_comes_and_not_before(venue, instrument, course, side, start):
    sign = 1 if side == "buy" else -1
    await begin(venue, start, instrument)
    order = trade(venue, side, 2, "KO", **arguments_of(course, instrument, sign))
    if venue.name == "alpaca" and instrument.is_option and course.stop:
        await assert_refused(venue, order, "unsupported")
        assert await state_of(venue) == (CASH, holding(STARTS[start], instrument), [])
        return

    if (venue.name, side, course) == ("alpaca", "buy", COURSES["stop"]):
        # Alpaca gives a buy stop a limit just above it, so it waits for a price that has jumped to come back.
        course = course._replace(passes=(*course.passes, course.fills), fills=course.stop)
    answer = await order
    assert answer.status == ("working" if course.passes else "executed")
    for away in course.passes:
        await venue.move({instrument: START + sign * away})
        assert await state_of(venue) == (CASH, holding(STARTS[start], instrument), ["working"])
    await venue.move({instrument: START + sign * course.fills})

    price = START + sign * (course.fills + HALF_SPREAD)
    cash = CASH - sign * 2 * price * instrument.multiplier
    assert await state_of(venue) == (cash, holding(STARTS[start] + sign * 2, instrument), [])
    repeated = await venue.client.confirm(answer.trade_id, 30)
    assert (repeated.status, repeated.executed_price) == ("executed", price)
    [fill] = (await venue.snapshot())["recent_trades"]
    assert pick(fill, "side", "quantity", "price") == ("buy" if side == "buy" else "sell", 2, price)


@each_start
@pytest.mark.parametrize("time_in_force", ["day", "gtc"])
@pytest.mark.parametrize("name", ["limit", "stop", "stop-limit"])
async def test_a_cancelled_order_never_fills_and_frees_what_it_reserved(venue, name, time_in_force, start):
    await begin(venue, start)
    before = (await venue.snapshot())["account"]["buying_power"]
    course = COURSES[name]
    answer = await trade(venue, "buy", 2, "KO", time_in_force=time_in_force, **arguments_of(course, STOCK, 1))
    assert (await venue.client.cancel(answer.trade_id, 30)).status == "cancelled"
    for away in (*course.passes, course.fills, 0):
        await venue.move({STOCK: START + away})
    assert await state_of(venue) == (CASH, holding(STARTS[start], STOCK), [])
    assert (await venue.snapshot())["account"]["buying_power"] == before
    assert (await failure_of(venue.client.confirm(answer.trade_id, 30))).code == "rejected"


@pytest.mark.parametrize(("start", "side"), [("long", "sell"), ("short", "buy")])
async def test_no_order_crosses_zero(venue, start, side):
    await begin(venue, start)
    for course in COURSES.values():
        arguments = arguments_of(course, STOCK, 1 if side == "buy" else -1)
        await assert_refused(venue, plan(venue, side, 6, "KO", **arguments), "rejected")


@each_start
@pytest.mark.parametrize(
    "size", [{"quantity": None, "amount": Decimal("20.10")}, {"quantity": Decimal("0.4")}], ids=str
)
async def test_dollars_and_fractions_buy_a_long_position_only(venue, size, start):
    await begin(venue, start)
    await venue.move({STOCK: Decimal("50.20")})
    order = trade(venue, "buy", symbol="KO", **size)
    if start == "short":
        await assert_refused(venue, order, "rejected")
        return
    if venue.name == "schwab":
        await assert_refused(venue, order, "unsupported")
        return
    await order
    assert await state_of(venue) == (CASH - Decimal("20.10"), holding(STARTS[start] + Decimal("0.4"), STOCK), [])


@each_start
@pytest.mark.parametrize("limit", [None, Decimal("2.50")], ids=["market", "limit"])
async def test_a_spread_fills_whole_or_not_at_all(venue, limit, start):
    """It sells the higher put and buys the lower, which closes a long start and adds to a short one."""
    spreads = STARTS[start]
    venue.open([(PUT, spreads, 5), (LOWER_PUT, -spreads, 3)] if spreads else [])
    await venue.move({STOCK: 100, PUT: 5, LOWER_PUT: 3})
    legs = [leg("sell" if start == "long" else "sell_short", PUT), leg("buy", LOWER_PUT)]
    answer = await trade(venue, "sell", 2, "KO", legs=legs, limit_price=limit)
    credit = Decimal("1.90")
    if limit:
        await venue.move({PUT: 6, LOWER_PUT: 4})
        assert await state_of(venue) == (CASH, holding(spreads, PUT) | holding(-spreads, LOWER_PUT), ["working"] * 2)
        await venue.move({PUT: 7})
        credit = Decimal("2.90")
    assert await state_of(venue) == (CASH + 200 * credit, {95: spreads - 2, 90: 2 - spreads}, [])
    fills = (await venue.snapshot())["recent_trades"]
    assert [fill["order_id"] for fill in fills] == [answer.trade_id] * 2
    assert len({fill["trade_id"] for fill in fills}) == 2


@each_start
async def test_an_option_order_lasts_until_it_is_cancelled_where_that_is_offered(venue, start):
    await begin(venue, start, PUT)
    order = trade(venue, "buy", 2, "KO", time_in_force="gtc", **arguments_of(COURSES["limit"], PUT, 1))
    if venue.name == "alpaca":
        await assert_refused(venue, order, "unsupported")
        return
    assert (await venue.client.cancel((await order).trade_id, 30)).status == "cancelled"
    assert await state_of(venue) == (CASH, holding(STARTS[start], PUT), [])
