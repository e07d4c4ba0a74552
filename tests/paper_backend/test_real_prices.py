from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

from backends.brokerage import calendar
from backends.platform import PlatformBackend
from foliocast.bootstrap import wiring
from paper_backend import accounts
from paper_backend.real_prices import RealPrices
from paper_backend.splits.by_hand import apply_by_hand
from schemas.orders import Order
from tests.harness import platform
from tests.harness.adapters import failure_of, login_of, snapshot_of, warnings_of
from tests.harness.alpaca import AlpacaStandIn, split, stock_snapshot
from tests.harness.brokers import iso_time
from tests.harness.schwab import SchwabStandIn, stock_quote

CALL = {"option_type": "call", "strike": Decimal(540), "expiration": date(2036, 6, 20)}


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture(params=[AlpacaStandIn, SchwabStandIn])
async def paper(request, tmp_path, pool, clock):
    async with request.param(tmp_path, clock).running() as broker:
        source = RealPrices(wiring.price_feed(login_of(broker), pool, clock), clock)
        async with platform.Platform(tmp_path, clock, source).running() as paper:
            paper.broker = broker
            paper.client = PlatformBackend(pool, paper.url, platform.TOKEN, clock=clock)
            yield paper
    paper.db.close()


def date_quotes(broker, seconds):
    """Every price of the broker is from that moment."""
    if broker.name == "schwab":
        for quote in broker.quotes.values():
            quote["quoteTime"] = quote["tradeTime"] = int(seconds * 1000)
        return
    for snapshot in (*broker.stocks.values(), *broker.options.values()):
        snapshot["latestQuote"]["t"] = snapshot["latestTrade"]["t"] = iso_time(seconds)


def plan(paper, side="buy", symbol="SPY", **option):
    return paper.client.plan(Order(symbol=symbol, side=side, quantity=2, **option), 30)


async def trade(paper, *terms, **option):
    return await paper.client.confirm((await plan(paper, *terms, **option)).trade_id, 5)


async def test_trading_in_market_hours_and_a_rebuild_for_one_request_of_each_kind(paper, clock):
    done = [
        await trade(paper),
        await trade(paper, "buy", "KO"),
        await trade(paper, **CALL),
        await trade(paper, "sell", "KO"),
    ]
    assert [trade.executed_price for trade in done] == [520.25, 520.25, 4.5, 519.75]
    await trade(paper, "buy", "QQQ")
    clock.now += 86_400
    date_quotes(paper.broker, clock.now)
    paper.broker.requests.clear()
    snapshot = await snapshot_of(paper.client)
    assert snapshot["option_positions"][0]["market_value"] == 850
    assert snapshot["option_positions"][0]["delta"] == 0.5
    assert snapshot["summary"]["market_value"] == 2930
    assert snapshot["summary"]["day_pl"] == 4 * 20 + 50
    assert snapshot["summary"]["warnings"] == []
    asked = [request.path for request in paper.broker.requests if request.method == "GET"]
    assert len([path for path in asked if path != "/v1/corporate-actions"]) == 2


async def test_a_holiday_is_refused_with_the_next_open_and_so_is_a_confirm_after_the_close(paper, clock):
    clock.now = at("2026-12-24T12:59:40-05:00")
    date_quotes(paper.broker, clock.now)
    planned = await plan(paper)
    clock.now += 30
    late = await failure_of(paper.client.confirm(planned.trade_id, 30))
    assert late.code == "rejected"
    assert str(late) == "The market is closed (CLOSED_EARLY). It next opens at 2026-12-28T09:30:00-05:00."
    clock.now = at("2026-12-25T11:00-05:00")
    holiday = await failure_of(plan(paper))
    assert holiday.code == "rejected"
    assert str(holiday) == "The market is closed (CLOSED_HOLIDAY). It next opens at 2026-12-28T09:30:00-05:00."


async def test_a_broker_s_quote_of_three_months_ago_is_refused_with_its_age(paper, clock):
    date_quotes(paper.broker, clock.now - 91 * 86_400)
    assert "91 days old" in str(await failure_of(plan(paper)))


async def test_what_has_no_price_cannot_be_traded_and_is_unpriced_if_held(paper):
    assert "no price" in str(await failure_of(plan(paper, "buy", "NOPE")))
    assert "no price" in str(await failure_of(plan(paper, **CALL | {"strike": Decimal(541)})))
    paper.fill(symbol="NOPE")
    snapshot = await snapshot_of(paper.client)
    assert snapshot["summary"]["equity"] is None
    assert warnings_of(snapshot) == ["unpriced"]


async def test_a_source_that_is_down_is_an_error_and_never_a_simulated_price(paper):
    paper.fill()
    with paper.broker.answering("", {}, 503):
        assert (await failure_of(snapshot_of(paper.client))).code == "backend_unavailable"
        assert (await failure_of(plan(paper))).code == "rejected"
        assert await paper.client.identify() == platform.ACCOUNT


async def test_the_source_s_limit_is_kept_however_much_is_asked(paper):
    with pytest.raises(Exception, match="allows in a minute are spent"):  # noqa: PT012
        for number in range(200):
            await paper.source.quotes([f"S{number}"])
    assert len(paper.broker.requests) == {"alpaca": 160, "schwab": 96}[paper.source.name]


async def test_an_account_refuses_the_other_kind_of_prices(paper, pool):
    accounts.open_account(paper.db, "old-token", "simulated", 0)
    assert "was opened with simulated prices" in str(
        await failure_of(PlatformBackend(pool, paper.url, "old-token").identify())
    )


async def test_an_option_is_settled_at_the_close_of_its_last_day(paper, clock):
    await trade(paper, **CALL)
    for time, cash in ("2036-06-20T16:05-04:00", 99_100), ("2036-06-24T12:00-04:00", 99_100 + 1500):
        clock.now = at(time)
        await paper.matcher.settle_at_closing_prices()
        assert paper.ledger().balance() == cash


def quote_ko(paper, time, price):
    paper.clock.now = at(time)
    if paper.broker.name == "schwab":
        paper.broker.quotes["KO"] = stock_quote(price)
    else:
        paper.broker.stocks["KO"] = stock_snapshot(price)
    date_quotes(paper.broker, paper.clock.now)


@pytest.mark.parametrize("paper", [AlpacaStandIn], indirect=True)
@pytest.mark.parametrize(("new", "old", "price"), [(4, 1, 130), (1, 10, 5200)])
async def test_alpaca_s_split_is_applied_for_one_request_a_day(paper, new, old, price):
    paper.fill("buy", 10, "KO", price=520)
    paper.broker.splits = [split("KO", new, old, "2026-05-27")]
    for time in "2026-05-27T10:00-04:00", "2026-05-27T15:00-04:00":
        quote_ko(paper, time, price)
        snapshot = await snapshot_of(paper.client)
        assert snapshot["stock_positions"][0]["quantity"] == 10 * new / old
        assert snapshot["summary"]["total_pl"] == 0
    assert len(paper.broker.calls("corporate-actions")) == 1


async def test_a_split_that_the_broker_cannot_report_is_suspected(paper):
    paper.fill("buy", 10, "KO", price=520)
    quote_ko(paper, "2026-05-27T10:00-04:00", 130)
    with paper.broker.answering("corporate-actions", {}, 403):
        snapshot = await snapshot_of(paper.client)
    assert snapshot["summary"]["total_pl"] is None
    assert "possible_split" in warnings_of(snapshot)
    assert (await trade(paper)).status == "executed"


@pytest.mark.parametrize(
    ("closes", "profit"),
    [([520, 420, 340], -2600), ([520, 515, 262], None), ([260, 258, 262], None)],
    ids=["a slow fall", "a split", "a split in an adjusted history"],
)
async def test_after_days_that_nobody_saw_the_closes_tell_a_split_from_a_fall(paper, closes, profit):
    paper.fill("buy", 10, "KO", price=520)
    paper.broker.history["KO"] = {date(2026, 5, day): close for day, close in enumerate(closes, start=26)}
    quote_ko(paper, "2026-05-29T10:00-04:00", 260)
    assert (await snapshot_of(paper.client))["summary"]["total_pl"] == profit


@pytest.mark.parametrize(
    ("paper", "closes"),
    [(AlpacaStandIn, [520, 512]), (SchwabStandIn, [520, 512]), (SchwabStandIn, [130, 128])],
    indirect=["paper"],
)
async def test_an_option_that_expired_before_a_split_is_settled_at_the_close_of_an_old_share(paper, clock, closes):
    paper.fill("buy", 1, "KO", price=520)
    paper.fill("buy", 1, "KO", price=5, option_type="put", strike=Decimal(515), expiration=date(2026, 5, 27))
    paper.broker.history["KO"] = {date(2026, 5, day): close for day, close in enumerate(closes, start=26)}
    cash = paper.ledger().balance()
    quote_ko(paper, "2026-05-28T10:00-04:00", 128)
    await paper.matcher.settle_at_closing_prices()
    assert paper.ledger().balance() == cash
    apply_by_hand(paper.ledger(), "KO", Fraction(4), None, clock())
    await paper.matcher.settle_at_closing_prices()
    assert paper.ledger().balance() == cash + 300


@pytest.mark.parametrize(
    ("time", "session", "opens", "trading_day"),
    [
        ("2026-05-26T09:29:59-04:00", "PRE_MARKET", "2026-05-26T09:30:00-04:00", 26),
        ("2026-05-26T03:00:00-04:00", "PRE_MARKET", "2026-05-26T09:30:00-04:00", 22),
        ("2026-05-26T09:30:00-04:00", "OPEN", "2026-05-27T09:30:00-04:00", 26),
        ("2026-05-22T16:00:00-04:00", "POST_MARKET", "2026-05-26T09:30:00-04:00", 22),
        ("2026-10-31T12:00:00-04:00", "CLOSED_WEEKEND", "2026-11-02T09:30:00-05:00", 30),
        ("2026-04-03T12:00:00-04:00", "CLOSED_HOLIDAY", "2026-04-06T09:30:00-04:00", 2),
        ("2026-11-27T13:00:00-05:00", "CLOSED_EARLY", "2026-11-30T09:30:00-05:00", 27),
    ],
)
def test_the_exchange_s_calendar(time, session, opens, trading_day):
    now = at(time)
    assert calendar.session(now) == session
    assert calendar.next_open(now).isoformat() == opens
    assert calendar.trading_day_began(now).day == trading_day
