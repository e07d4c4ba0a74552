"""The calls of one rebuild share a statement, and whatever would change a figure ends the sharing."""

from contextlib import closing
from decimal import Decimal

import pytest

from paper_backend import database
from paper_backend.ledger import Ledger
from paper_backend.matcher import Matcher
from schemas import wire
from schemas.instruments import Instrument
from tests.harness.paper import plan
from tests.harness.platform import ACCOUNT

SPY = Instrument("SPY")


@pytest.fixture(autouse=True)
def early_in_a_second(clock):
    clock.now = int(clock.now) + 0.25


async def get(paper, route, **options):
    return wire.decode((await paper.http.get(route, **options)).content, dict)


async def only_position(paper):
    [position] = (await get(paper, "/positions"))["positions"]
    return position


async def test_the_holdings_are_read_once_for_a_rebuild(paper):
    paper.fill()
    queries = []
    paper.db.set_trace_callback(queries.append)
    await paper.client.holdings()
    assert sum("quantity, cost FROM positions" in query for query in queries) == 1


async def test_a_trade_in_the_same_second_shows(paper):
    paper.fill()
    await only_position(paper)
    paper.fill()
    assert (await only_position(paper))["quantity"] == 2


async def test_another_process_s_deposit_in_the_same_second_shows(paper, clock):
    before = await get(paper, "/account")
    with closing(database.connect(database.path_of(paper.db))) as db, database.transaction(db):
        Ledger(db, ACCOUNT).move_cash("deposit", Decimal(5), clock())
    assert (await get(paper, "/account"))["balance"] == before["balance"] + 5


async def test_another_account_gets_its_own(paper):
    paper.open_account("paper-002", "second-token")
    paper.fill()
    await only_position(paper)
    assert await get(paper, "/positions", headers={"Authorization": "Bearer second-token"}) == {"positions": []}


@pytest.mark.parametrize("step", [0.75, -0.5])
async def test_another_second_has_its_own_prices(paper, clock, step):
    paper.fill(symbol="BRK.A")  # it is so dear that it moves by a cent in any second
    before = await only_position(paper)
    clock.now += step
    mark = paper.source.price_at(Instrument("BRK.A"), clock()).mark
    assert mark != before["current_price"]
    assert (await only_position(paper))["current_price"] == mark


async def test_a_plan_that_lapses_within_the_second_reserves_nothing_though_it_cannot_be_marked(
    paper, clock, monkeypatch
):
    planned = await plan(paper)
    monkeypatch.setattr(Matcher, "catch_up", lambda matcher: None)  # as on a full disk
    clock.now = planned.expires_at.timestamp() - 0.1
    assert (await get(paper, "/account"))["buying_power"] < 100_000
    clock.now += 0.2
    assert (await get(paper, "/account"))["buying_power"] == 100_000


async def test_real_prices_are_not_held_for_the_rest_of_the_second(venue, clock):
    venue.open([(SPY, 1, 100)])
    await venue.move({SPY: 100})
    await venue.client.holdings()
    clock.now += 1.9
    await venue.client.holdings()
    venue.feed.set(SPY, 101, clock())
    clock.now += 0.2  # past the two seconds for which a quote is kept
    assert (await venue.client.holdings()).stocks[0].current_price == 101
