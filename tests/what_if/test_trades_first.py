"""The trades that a what-if makes before its move."""

from decimal import Decimal

import pytest

from schemas.errors import Failure
from tests.harness.what_if import CASH, EXPIRATION, contracts, holding, quoted, shares, warnings_of, what_if

SPY = quoted(499, 501)
PUTS = quoted(7.9, 8.1, "SPY", "put", 490, underlying_price=500) | quoted(
    4.9, 5.1, "SPY", "put", 480, underlying_price=500
)


def trade(side, quantity=None, symbol="SPY", **terms):
    return {"symbol": symbol, "side": side, "quantity": quantity, **terms}


def put(strike):
    return {"option_type": "put", "strike": strike, "expiration": str(EXPIRATION)}


def test_a_purchase_pays_the_ask_and_then_moves():
    result = what_if(holding(), SPY, trades=[trade("buy", 10)], price_change_pct=-10)
    assert [(fill.side, fill.quantity, fill.price) for fill in result.trades] == [("buy", 10, 501)]
    assert result.after.balance == CASH - 5010
    assert result.pl == -510
    assert result.before.equity == CASH


def test_a_short_sale_gets_the_bid_and_gains_from_a_fall():
    result = what_if(holding(), SPY, trades=[trade("sell_short", 10)], price_change_pct=-10)
    assert (result.after.balance, result.pl) == (CASH + 4990, 490)


def test_what_was_sold_does_not_move():
    result = what_if(
        holding(shares("BRK/B")), quoted(499, 501, "BRK/B"), trades=[trade("sell", 10, "BRK.B")], price_change_pct=-50
    )
    assert [(effect.symbol, effect.quantity, effect.pl) for effect in result.positions] == [("BRK/B", 0, -10)]
    assert result.after.equity == result.after.balance


def test_a_quote_that_has_moved_since_the_snapshot_gives_no_gain():
    assert what_if(holding(shares()), quoted(549, 551), trades=[trade("sell", 10)]).pl == -10


def test_an_amount_buys_a_fraction_and_never_costs_more():
    result = what_if(holding(), SPY, trades=[trade("buy", amount=1000)])
    assert result.trades[0].quantity == Decimal("1.996007984")
    assert result.after.balance == CASH - 1000


def test_each_trade_sees_the_ones_before_it():
    trades = [trade("buy", 5), trade("sell", 15), trade("sell_short", 2), trade("buy", 1)]
    result = what_if(holding(shares()), SPY, trades=trades)
    assert [(effect.quantity, effect.pl) for effect in result.positions] == [(-1, -23)]


def test_rows_of_one_instrument_are_sold_together():
    assert what_if(holding(shares(), shares()), SPY, trades=[trade("sell", 20)], price_change_pct=-10).pl == -20


def test_a_spread_held_to_expiry_pays_its_width_less_its_cost():
    legs = [{"side": "buy", **put(490)}, {"side": "sell_short", **put(480)}]
    result = what_if(holding(), PUTS, trades=[trade("buy", 2, legs=legs)], price_change_pct=-10, days=30)
    assert result.pl == 2 * (1000 - 320)
    assert result.after.balance == result.after.equity


def test_a_leg_is_traded_by_its_ratio():
    legs = [{"side": "buy", **put(490)}, {"side": "sell_short", "ratio": 2, **put(480)}]
    assert [fill.quantity for fill in what_if(holding(), PUTS, trades=[trade("buy", 3, legs=legs)]).trades] == [3, 6]


def test_a_new_option_is_repriced_like_one_that_was_held():
    bought = what_if(holding(), PUTS, trades=[trade("buy", 1, **put(490))], price_change_pct=-3, days=2)
    held = what_if(holding(contracts("put", 490, 8)), price_change_pct=-3, days=2)
    assert bought.pl == held.pl - 10
    assert bought.after.greeks == held.after.greeks


def test_trades_change_the_greeks_with_no_move():
    snapshot = holding(contracts("put", 490, 8, delta=-0.4))
    assert what_if(snapshot, SPY, trades=[trade("buy", 15)]).after.greeks["SPY"].delta == -25
    assert what_if(snapshot, PUTS, trades=[trade("sell", 1, **put(490))]).after.greeks == {}


def test_a_move_may_name_what_only_a_trade_brings():
    result = what_if(holding(), SPY, trades=[trade("buy", 1)], moves=[{"symbol": "SPY", "price_change_pct": 10}])
    assert (result.pl, result.warnings) == (49, [])


@pytest.mark.parametrize(
    ("side", "prices", "rests"),
    [
        ("buy", {"limit_price": 501}, False),
        ("buy", {"limit_price": 400}, True),
        ("sell", {"limit_price": 499}, False),
        ("sell", {"limit_price": 500}, True),
        ("buy", {"stop_price": 490}, False),
        ("buy", {"stop_price": 510}, True),
        ("sell", {"stop_price": 510}, False),
        ("sell", {"stop_price": 490}, True),
        ("buy", {"stop_price": 490, "limit_price": 495}, True),
    ],
)
def test_a_limit_or_a_stop_changes_no_price_and_is_warned_of_if_it_would_wait(side, prices, rests):
    result = what_if(holding(shares()), SPY, trades=[trade(side, 1, **prices)])
    assert result.pl == -1
    assert ("would_rest" in warnings_of(result)) is rests


@pytest.mark.parametrize(("limit", "rests"), [(2.8, False), (2.81, True)])
def test_a_credit_spread_s_limit_is_its_net_price(limit, rests):
    legs = [{"side": "sell_short", **put(490)}, {"side": "buy", **put(480)}]
    result = what_if(holding(), PUTS, trades=[trade("sell", 1, legs=legs, limit_price=limit)])
    assert ("would_rest" in warnings_of(result)) is rests


def test_what_is_held_can_be_sold_without_a_quote():
    result = what_if(holding(shares()), trades=[trade("sell", 10)])
    assert result.after.balance == CASH + 5000
    assert "SPY" in warnings_of(result)["no_spread"]


def test_spending_more_than_the_cash_is_warned_of():
    assert "-40,100.00" in warnings_of(what_if(holding(), SPY, trades=[trade("buy", 100)]))["negative_balance"]


@pytest.mark.parametrize(
    ("held", "trades", "said"),
    [
        (shares(), [trade("sell", 6), trade("sell", 6)], "`trades[1]`: Cannot sell 6 SPY: the account would hold 4."),
        (shares(), [trade("sell", 1, **put(490))], "use the side `sell_short`"),
        (shares(), [trade("sell", amount=6000)], "Cannot sell 12.024048096 SPY"),
        (shares(), [trade("sell_short", 1)], "Use the side `sell` first"),
        (shares(quantity=-10), [trade("buy", 11)], "the account is short 10"),
        (shares(), [trade("buy", 1, "KO")], "KO has no price"),
        (shares(price=None), [trade("sell", 1)], "no quantity or no price per share for SPY"),
        (shares(price=0), [trade("sell", amount=5)], "SPY has no price to turn `amount` into shares"),
        (shares(), [trade("buy", 1, **put(490) | {"expiration": "2026-08-18"})], "has expired"),
        (shares("912828YK0", 25, 99, market_value=24_750), [trade("sell", 1, "912828YK0")], "bond"),
    ],
)
def test_a_trade_that_cannot_be_made_is_refused(held, trades, said):
    with pytest.raises(Failure) as refusal:
        what_if(holding(held), SPY | PUTS, trades=trades)
    assert refusal.value.code == "rejected"
    assert said in str(refusal.value)
