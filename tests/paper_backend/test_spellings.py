"""One company is one holding, however its symbol is spelled."""

from datetime import date
from decimal import Decimal

import pytest

from paper_backend.real_prices import RealPrices
from paper_backend.simulated import SimulatedPrices
from schemas.instruments import Instrument
from tests.harness.adapters import failure_of, pick, snapshot_of
from tests.harness.paper import Feed, plan, trade
from tests.harness.platform import ACCOUNT

CALL = {"option_type": "call", "strike": Decimal(500), "expiration": date(2026, 5, 29)}


async def stocks(paper):
    snapshot = await snapshot_of(paper.client)
    return [pick(row, "symbol", "quantity", "avg_price") for row in snapshot["stock_positions"]]


async def status_of_sale(paper, quantity, symbol):
    response = await paper.http.post("/trades", json={"symbol": symbol, "side": "sell", "quantity": quantity})
    return response.status_code


@pytest.mark.parametrize(("bought", "sold"), [("BRK.B", "BRK-B"), ("BRK/B", "BRKB"), ("$SPX", "^SPX")])
async def test_a_holding_can_be_sold_under_another_spelling(paper, bought, sold):
    paper.fill("buy", 10, bought)
    assert await status_of_sale(paper, 10, sold) == 200


async def test_a_holding_keeps_the_spelling_that_it_was_opened_with(paper):
    paper.fill("buy", 10, "BRK.B", price=100)
    paper.fill("buy", 10, "BRK-B", price=200)
    assert await stocks(paper) == [("BRK.B", 20, 150)]


async def test_a_symbol_with_the_same_letters_among_others_is_another_company(paper):
    paper.fill("buy", 10, "BARKB")
    assert await status_of_sale(paper, 10, "BRK.B") == 400


async def test_an_option_is_one_holding_under_any_spelling_of_its_underlying(paper):
    await trade(paper, "buy", 1, "BRK.B", **CALL)
    assert (await trade(paper, "buy", 1, "BRKB", **CALL)).new_position.quantity == 2


async def test_a_pending_sell_reserves_the_holding_under_every_spelling(paper):
    paper.fill("buy", 10, "BRK.B")
    await plan(paper, "sell", 10, "BRK.B")
    assert "pending sells reserve 10" in str(await failure_of(plan(paper, "sell", 1, "BRK-B")))


async def test_every_spelling_has_the_same_simulated_price(paper):
    quotes = await paper.client.quotes(["BRK.B", "BRK-B", "BRKB"])
    assert len({quote.last for quote in quotes.values()}) == 1


async def test_day_pl_follows_a_holding_through_trades_under_another_spelling(paper, clock):
    paper.fill("buy", 10, "BRK.B")
    clock.now += 86_400
    [quote] = (await paper.client.quotes(["BRK.B"])).values()
    paper.fill("buy", 5, "BRKB", price=quote.last)
    assert (await snapshot_of(paper.client))["summary"]["day_pl"] == 10 * quote.change


class TestADatabaseThatHoldsOneCompanyUnderTwoSpellings:
    @pytest.fixture(autouse=True)
    def rows_of_the_first_release(self, paper):
        rows = [(ACCOUNT, "BRK.B", "10", "1000.00"), (ACCOUNT, "BRK-B", "30", "6000.00")]
        paper.db.executemany("INSERT INTO positions VALUES (?, ?, '', '', '', ?, ?)", rows)

    async def test_it_opens_whole(self, paper):
        assert await stocks(paper) == [("BRK.B", 40, 175)]

    async def test_all_of_it_can_be_sold_at_once(self, paper):
        assert await status_of_sale(paper, 40, "BRK-B") == 200

    async def test_a_sale_is_taken_from_the_whole(self, paper):
        await trade(paper, "sell", 25, "BRK-B")
        assert await stocks(paper) == [("BRK.B", 15, 175)]


class TestOnRealPrices:
    @pytest.fixture
    def feed(self, clock):
        feed = Feed()
        feed.set(Instrument("BRK.B"), 510, clock.now)
        feed.closing_prices["BRK.B"] = Decimal(510)
        return feed

    @pytest.fixture
    def source(self, feed, clock):
        return RealPrices(feed, clock)

    async def test_a_holding_can_be_sold_under_a_spelling_that_the_broker_does_not_know(self, paper):
        paper.fill("buy", 10, "BRK.B")
        assert await status_of_sale(paper, 10, "BRKB") == 200

    async def test_an_option_that_was_bought_by_its_root_is_settled(self, paper, clock):
        paper.fill("buy", 1, "BRKB", price=4, **CALL)
        clock.now += 7 * 86_400
        await paper.matcher.settle_at_closing_prices()
        assert paper.ledger().balance() == 100_000 - 400 + 1000


@pytest.mark.parametrize(("symbol", "price"), [("BRK.B", 33.25), ("BRKB", 33.25), ("BRK.A", 290.23), ("BF.B", 207.43)])
def test_a_well_known_share_class_has_the_simulated_price_that_the_first_release_gave_it(clock, symbol, price):
    assert float(SimulatedPrices(clock, market=1).price_at(Instrument(symbol), clock()).mark) == price
