"""Dollars at risk, and what reduces, for stocks, options and spreads."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.order_rules import OrderRules, Restrictions
from schemas.rules.assembly import AccountReplies, RecentTrades, as_verified, assemble
from schemas.rules.gate import plans, terms
from schemas.rules.gate.judging import Situation, judge
from schemas.rules.order_validation import validate_order
from schemas.snapshot import Account, OptionPosition, PendingTrade, StockPosition
from schemas.times import NewYorkTime, UtcTime
from tests.harness.broker_orders import option
from tests.harness.waiting import Clock

NOW = UtcTime.at(Clock().now)
SPY = Instrument("SPY")
CALL_100, CALL_110, PUT_90, PUT_100 = option(100), option(110), option(90, "put"), option(100, "put")
QUOTES = {SPY: (99, 101), CALL_100: (5, 6), CALL_110: (1, 2), PUT_90: (1, 2), PUT_100: (4, 5)}
PRICES = {
    what.key: Price(bid=Decimal(bid), ask=Decimal(ask), mark=Decimal(bid + ask) / 2)
    for what, (bid, ask) in QUOTES.items()
}
WIDE = OrderRules(max_order=Decimal(10**9))


def position(what, quantity):
    mark = PRICES[what.key].mark
    figures = {
        "quantity": Decimal(quantity),
        "avg_price": mark,
        "current_price": mark,
        "market_value": mark * quantity * what.multiplier,
        "unrealized_pl": Decimal(0),
    }
    if what.is_option:
        return OptionPosition(**what.fields(), **figures, **dict.fromkeys(["delta", "gamma", "theta", "vega"]))
    return StockPosition(symbol="SPY", unrealized_pl_pct=None, **figures)


def working(what, side, quantity):
    terms = {"side": side, "quantity": Decimal(quantity), "price": Decimal(50), "expires_at": None}
    return PendingTrade(trade_id="owners", status="pending", stage="working", **what.fields(), **terms)


def snapshot_of(holdings, pending):
    positions = [position(*held) for held in holdings.items()]
    replies = AccountReplies(
        account=Account(
            account_id="a",
            balance=Decimal(100_000),
            starting_balance=None,
            buying_power=None,
            as_of=NewYorkTime.of(NOW),
        ),
        stocks=[each for each in positions if not isinstance(each, OptionPosition)],
        options=[each for each in positions if isinstance(each, OptionPosition)],
        pending=list(pending),
    )
    return as_verified(assemble(replies, RecentTrades([]), began=NOW, ttl=10, event=None, origin=None))


def named(what):
    return {name: str(value) for name, value in what.fields().items() if value is not None}


def single(side, quantity, what=SPY, **more):
    return {**named(what), "side": side, "quantity": quantity, **more}


def spread(side, legs, **more):
    listed = [{**named(what), "side": leg_side} for what, leg_side in legs.items()]
    return {"symbol": "SPY", "side": side, "quantity": 2, "legs": listed, **more}


def judged(arguments, holdings=None, pending=(), rules=WIDE, prices=PRICES, snapshot=None):
    order = validate_order(arguments)
    snapshot = snapshot or snapshot_of(holdings or {}, pending)
    planned = plans.estimated("ord-1", order, prices, None, NOW, at_broker=True)
    cost = terms.market_cost(order, prices)
    return judge(planned, Situation(restrictions=Restrictions(rules), snapshot=snapshot, market_cost=cost, now=NOW))


@pytest.mark.parametrize(
    ("arguments", "holdings", "dollars"),
    [
        (single("buy", 10), {}, 1010),
        (single("buy", 10, limit_price=90), {}, 900),
        (single("buy", 10, limit_price=200), {}, 2000),
        (single("buy", 10, stop_price=120), {}, 1200),
        (single("buy", 10, stop_price=50), {}, 1010),
        (single("buy", 10, stop_price=120, limit_price=121), {}, 1210),
        ({"symbol": "SPY", "side": "buy", "amount": 500}, {}, 500),
        (single("sell_short", 10), {}, 1485),
        (single("sell_short", 10, limit_price=110), {}, 1650),
        (single("sell_short", 10, stop_price=80), {}, 1485),
        (single("buy", 2, CALL_100), {}, 1200),
        (single("sell_short", 2, PUT_90), {}, 18_000),
        (single("sell_short", 1, CALL_110), {SPY: 100}, 0),
        (single("sell", 1, PUT_90), {PUT_90: 1, PUT_100: -1}, 9000),
        (spread("buy", {CALL_100: "buy", CALL_110: "sell_short"}), {}, 1000),
        (spread("buy", {CALL_100: "buy", CALL_110: "sell_short"}, limit_price=4), {}, 800),
        (spread("sell", {PUT_100: "sell_short", PUT_90: "buy"}, limit_price=2), {}, 2000),
        (
            spread("buy", {PUT_100: "buy", CALL_100: "buy"}),
            {PUT_100: -2},
            2200,
        ),  # the collateral that it frees is no credit
    ],
)
def test_dollars_at_risk(arguments, holdings, dollars):
    effect = judged(arguments, holdings).effect
    assert (effect.dollars_at_risk, effect.reduces) == (dollars, False)


@pytest.mark.parametrize(
    ("arguments", "holdings"),
    [
        (single("sell", 100), {SPY: 100}),
        (single("buy", 10), {SPY: -10}),
        (single("sell", 50), {SPY: 150, CALL_110: -1}),
        (single("buy", 1, PUT_90), {PUT_90: -1}),
        (spread("sell", {CALL_100: "sell", CALL_110: "buy"}), {CALL_100: 2, CALL_110: -2}),
    ],
)
def test_an_order_that_reduces_passes_every_limit_without_a_price(arguments, holdings):
    none = OrderRules(max_order=Decimal(0), max_daily=Decimal(0), max_position_pct=Decimal(0), symbols=("KO",))
    assert judged(arguments, holdings, rules=none, prices={}).effect.reduces


@pytest.mark.parametrize(
    ("arguments", "holdings", "pending"),
    [
        (single("sell_short", 1, CALL_110), {}, []),
        (single("sell", 1), {SPY: 100, CALL_110: -1}, []),
        (single("sell", 1, CALL_100), {CALL_100: 1, CALL_110: -1}, []),
        (single("sell_short", 1, CALL_110), {SPY: 100}, [working(SPY, "sell", 1)]),
        (single("sell", 100), {SPY: 200, CALL_110: -1}, [working(SPY, "sell", 50)]),
    ],
)
def test_an_uncovered_call_is_not_allowed(arguments, holdings, pending):
    with pytest.raises(Failure, match="has no limit") as refusal:
        judged(arguments, holdings, pending)
    assert refusal.value.code == "not_allowed"


def test_without_a_price_an_order_that_reduces_waits_if_any_order_may_have_to():
    assert judged(
        single("sell", 1), {SPY: 1}, rules=OrderRules(approve_over=Decimal(10**6)), prices={}
    ).effect.needs_approval


def test_an_order_that_adds_risk_needs_a_price_unless_it_buys_at_a_limit():
    assert judged(single("buy", 1, limit_price=90), prices={}).risk == 90
    with pytest.raises(Failure, match="has no price"):
        judged(single("sell_short", 1, limit_price=90), prices={})


def test_a_written_option_at_a_limit_needs_no_quote_and_can_lose_its_strike_less_that_limit():
    for prices in PRICES, {}:
        effect = judged(single("sell_short", 1, PUT_100, limit_price=1), prices=prices).effect
        assert (effect.dollars_at_risk, effect.largest_loss) == (10_000, 9900)


def test_a_spread_that_reduces_counts_at_the_market_however_low_its_limit():
    closing = spread("buy", {CALL_100: "sell", PUT_90: "buy"}, limit_price="0.01")
    assert judged(closing, {CALL_100: 2, PUT_90: -2}).dollars == 600
    assert judged(closing, {CALL_100: 2, PUT_90: -2}, prices={}).dollars is None


def test_the_share_of_equity_sums_stock_options_and_orders_without_sign():
    holdings = {SPY: -10, CALL_100: 2}  # worth -1,000 and 1,100, of an equity of 100,100
    with pytest.raises(Failure, match=r"come to \$7,100.00, which leaves \$908.00"):
        judged(
            single("buy", 2, CALL_100), holdings, [working(CALL_110, "buy", 1)], OrderRules(max_position_pct=Decimal(8))
        )


def test_a_written_put_keeps_counting_at_its_collateral():
    with pytest.raises(Failure, match=r"come to \$9,000.00"):
        judged(single("sell_short", 1, PUT_90), {PUT_90: -1}, rules=OrderRules(max_position_pct=Decimal(10)))


def test_without_the_equity_the_share_cannot_be_checked():
    snapshot = snapshot_of({}, [])
    unknown = replace(snapshot, summary=replace(snapshot.summary, equity=None))
    with pytest.raises(Failure, match="cannot be checked"):
        judged(single("buy", 1), rules=OrderRules(max_position_pct=Decimal(50)), snapshot=unknown)


def test_a_symbol_is_allowed_under_any_spelling():
    rules = OrderRules(symbols=("BRK-B",))
    assert judged({"symbol": "brk/b", "side": "buy", "quantity": 1, "limit_price": 5}, rules=rules).risk == 5


AT_ONCE = "already reached, so it can fill at once. At the market, now"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (single("buy", 3, stop_price=1), f"Its stop is {AT_ONCE} 101, it costs $303.00. Afterwards"),
        (single("buy", 3, stop_price=101), f"Its stop is {AT_ONCE} 101, it costs $303.00."),
        (single("buy", 3, limit_price=200), f"Its limit is {AT_ONCE} 101, it costs $303.00. It counts as $600.00"),
        (single("buy", 3, stop_price=1, limit_price=200), f"Its stop and its limit are {AT_ONCE} 101, it costs $303"),
        (single("sell_short", 3, limit_price=1), f"Its limit is {AT_ONCE} 99, it brings in $297.00."),
        (single("sell", 1, CALL_110, stop_price=7), f"Its stop is {AT_ONCE} 1, it brings in $100.00."),
        (spread("buy", {CALL_100: "buy", PUT_90: "buy"}, limit_price=9), f"{AT_ONCE} a net 8, it costs $1,600.00."),
        (spread("sell", {PUT_100: "sell_short", PUT_90: "buy"}, limit_price=1), "a net 2, it brings in $400.00."),
        (single("buy", 3, stop_price=1, limit_price=90), "$270.00. The market is now 101. Its stop is already reached"),
        (single("buy", 3, stop_price=120, limit_price=121), "it costs $363.00. The market is now 101. Afterwards"),
        (single("buy", 3, limit_price=100), "At that price it costs $300.00. The market is now 101. Afterwards"),
        (single("sell_short", 3, stop_price=98), "At that price it brings in $294.00. The market is now 99. It counts"),
    ],
)
def test_an_order_that_need_not_wait_for_its_price_is_told_at_the_market(arguments, said):
    text = judged(arguments, {CALL_110: 1}).effect.effect
    assert said in text
    assert ("At that price" in text) != (AT_ONCE in text)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (single("sell", 1, stop_price=700), "day. The last price was 100, which has reached its stop. So it may fill"),
        (single("sell", 1, stop_price=110, limit_price=90), "$90.00. The last price was 100, which has reached its"),
        (single("sell", 1, stop_price=90), "At that price it brings in $90.00. The last price was 100. It only"),
        (single("sell", 1, limit_price=50), "At that price it brings in $50.00. The last price was 100. It only"),
        (single("buy", 2, limit_price=100), "At that price it costs $200.00. The last price was 100. Afterwards"),
    ],
)
def test_without_a_quote_the_last_price_is_told_and_no_fill_is_promised(arguments, said):
    text = judged(arguments, {SPY: 1}, prices={}).effect.effect
    assert said in text
    assert AT_ONCE not in text


@pytest.mark.parametrize(("approve_over", "waits"), [("0.01", False), ("0", True)])
def test_a_covered_call_waits_only_if_every_order_does(approve_over, waits):
    rules = OrderRules(approve_over=Decimal(approve_over))
    assert judged(single("sell_short", 1, CALL_110), {SPY: 100}, rules=rules).effect.needs_approval is waits
