import json
from decimal import Decimal

import pytest

from schemas.errors import Failure
from schemas.rules.what_if.request import WhatIfRequest, parse_request
from schemas.rules.what_if.scenario import Scenario

BUY = {"symbol": "SPY", "side": "buy", "quantity": 1}
MOVE = {"symbol": "KO", "price_change_pct": -5}
PUT = BUY | {"option_type": "put", "strike": 500}


@pytest.mark.parametrize("name", ["price_change_pct", "moves", "vol_change_points", "days", "trades"])
@pytest.mark.parametrize("blank", [None, "", " ", "null", "None", 0, 0.0, "0"])
def test_what_clients_fill_in_is_absent(name, blank):
    assert parse_request({name: blank}) == WhatIfRequest(Scenario())


@pytest.mark.parametrize("name", ["moves", "trades"])
@pytest.mark.parametrize("blank", [[], "[]", {}, [{}], [None], [{"symbol": "", "price_change_pct": 0}]])
def test_a_list_with_nothing_in_it_is_absent(name, blank):
    assert parse_request({name: blank}) == WhatIfRequest(Scenario())


@pytest.mark.parametrize("written", [-10, -10.0, "-10", "-10%", " -10.0 % ", "\N{MINUS SIGN}10%", -10.000000000000002])
def test_a_percentage_may_be_written_as_text(written):
    assert parse_request({"price_change_pct": written}).scenario.price_change_pct == -10


@pytest.mark.parametrize("written", [[MOVE], MOVE, json.dumps([MOVE]), json.dumps(MOVE), [json.dumps(MOVE)]])
def test_a_list_may_be_json_text_or_its_one_item(written):
    assert parse_request({"moves": written}).scenario.moves == {"KO": -5}


def test_a_move_of_zero_is_meant():
    scenario = parse_request({"price_change_pct": -10, "moves": [MOVE | {"price_change_pct": 0}]}).scenario
    assert scenario.change_pct_of("KO") == 0


def test_the_same_move_may_be_given_twice():
    moves = [MOVE | {"symbol": "BRK.B"}, MOVE | {"symbol": "brk/b"}]
    assert parse_request({"moves": moves}).scenario.moves == {"BRK.B": -5}


def test_days_may_have_a_fraction():
    assert parse_request({"days": 0.25}).scenario.days == Decimal("0.25")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"price_change_pct": -100.01}, "`price_change_pct` must be a percentage from -100 to 1,000"),
        ({"price_change_pct": 1001}, "`price_change_pct` must be"),
        ({"price_change_pct": "a lot"}, "plain digits"),
        ({"price_change_pct": float("nan")}, "`price_change_pct` must be"),
        ({"price_change_pct": 1e300}, "`price_change_pct` must be"),
        ({"price_change_pct": True}, "not true"),
        ({"vol_change_points": -501}, "`vol_change_points` must be points of volatility from -500 to 500"),
        ({"vol_change_points": "10%"}, "`vol_change_points` must be points"),  # it could mean a tenth more
        ({"days": -1}, "`days` must be a number of days from 0 to 3,650"),
        ({"days": 3651}, "`days` must be"),
        ({"moves": "KO"}, "`moves` must be a list of {symbol, price_change_pct}"),
        ({"moves": "[" * 100_000}, "`moves` must be a list"),
        ({"moves": ["KO"]}, "`moves[0]` must be an object"),
        ({"moves": [MOVE, {"symbol": "F"}]}, "`moves[1].price_change_pct` is missing"),
        ({"moves": [{"price_change_pct": 5}]}, "`moves[0].symbol` is missing"),
        ({"moves": [MOVE | {"days": 3}]}, "`moves[0].days` is not an argument"),
        ({"moves": [MOVE, {"symbol": "ko", "price_change_pct": 5}]}, "`moves[1]` gives KO a second, different move"),
        ({"moves": [MOVE] * 201}, "`moves` takes at most 200 items, not 201"),
        ({"trades": [BUY] * 21}, "`trades` takes at most 20 items, not 21"),
        ({"trades": [None, BUY | {"quantity": -1}]}, "`trades[1]`: `quantity` must be"),
        ({"trades": [BUY | {"price": 400}]}, "`trades[0]`: `price` is not an argument"),
        ({"trades": [PUT]}, "`trades[0]`: An option needs option_type, strike and expiration"),
        ({"trades": [PUT | {"expiration": f"2030-01-{day}"} for day in range(10, 21)]}, "at most 10 pairs"),
    ],
)
def test_a_bad_argument_is_refused_by_name(given, said):
    with pytest.raises(Failure) as refusal:
        parse_request(given)
    assert refusal.value.code == "invalid_request"
    assert said in str(refusal.value)
