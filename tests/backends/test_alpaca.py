"""Replies that broke other software (A1 to A14), and more of their kinds."""

import json
from datetime import date
from decimal import Decimal

import pytest
from jsonschema import Draft4Validator

from schemas.market import ChainRequest
from schemas.times import UtcTime
from tests.harness.adapters import adapter_of, failure_of, pick, snapshot_of, warnings_of
from tests.harness.alpaca import ACCOUNT_ID, CALL, activity, fill, option_snapshot, order, position, split
from tests.harness.openapi import as_json_schema

ADJUSTED = "XOM2241220P00280000"


@pytest.fixture
def backend(alpaca, pool):
    return adapter_of(alpaca, pool)


async def test_a1_a13_fractions_are_kept_whole_and_a_coin_has_one_symbol(alpaca, backend):
    coin = position("BTCUSD", asset_class="crypto", qty="0.000412345", market_value="41.2345")
    alpaca.positions = [position("KO", qty="418.8667", market_value="25132.002"), coin]
    alpaca.fills = [fill(symbol="BTC/USD")]
    snapshot = await snapshot_of(backend)
    assert [p["quantity"] for p in snapshot["stock_positions"]] == [Decimal("418.8667"), Decimal("0.000412345")]
    assert snapshot["summary"]["equity"] == Decimal("35173.2365")
    assert snapshot["recent_trades"][0]["symbol"] == "BTCUSD"


@pytest.mark.parametrize(("quantity", "value"), [("-2478", "-21063"), ("2478", "-21063"), ("2478", "21063")])
async def test_a2_a3_a_short_is_negative_once(alpaca, backend, quantity, value):
    alpaca.positions = [
        position("F", side="short", qty=quantity, market_value=value, unrealized_pl="-1239", unrealized_plpc="-0.0625")
    ]
    [short] = (await snapshot_of(backend))["stock_positions"]
    assert short["quantity"] == -2478
    assert short["market_value"] == -21063
    assert short["unrealized_pl"] == -1239
    assert short["unrealized_pl_pct"] == -6.25


@pytest.mark.parametrize(
    ("more", "day_pl"), [({"last_equity": "1490.25"}, 10), ({}, None), ({"last_equity": "0"}, None)]
)
async def test_a4_an_account_needs_only_what_we_use(alpaca, backend, more, day_pl):
    account = {"id": ACCOUNT_ID, "cash": "1500.25", "buying_power": "3000.5", "equity": "1500.25", **more}
    with alpaca.answering("/v2/account", account):
        snapshot = await snapshot_of(backend)
    assert snapshot["account"]["balance"] == 1500.25
    assert snapshot["account"]["starting_balance"] is None
    assert snapshot["account"]["mode"] == "paper"
    assert snapshot["summary"]["day_pl"] == day_pl
    assert snapshot["summary"]["total_pl"] is None
    assert snapshot["summary"]["warnings"] == []


@pytest.mark.parametrize("empty", [{"symbol": "", "side": "", "asset_class": ""}, {}])
async def test_a5_a_spread_is_its_legs(alpaca, backend, empty):
    legs = [
        {
            "id": f"l{n}",
            "symbol": f"SPY270115C00{strike}000",
            "side": side,
            "qty": "2",
            "filled_qty": "0",
            "status": "new",
        }
        for n, strike, side in [(1, 600, "buy"), (2, 605, "sell")]
    ]
    alpaca.orders = [
        {"id": "p", "order_class": "mleg", "qty": "2", "limit_price": "1.1", "status": "new", "legs": legs, **empty}
    ]
    snapshot = await snapshot_of(backend)
    fields = "trade_id", "symbol", "side", "quantity", "strike", "expiration", "price"
    assert [pick(trade, *fields) for trade in snapshot["pending_trades"]] == [
        ("l1", "SPY", "buy", 2, 600, "2027-01-15", None),
        ("l2", "SPY", "sell", 2, 605, "2027-01-15", None),
    ]
    assert warnings_of(snapshot) == []


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"notional": "250", "qty": None, "limit_price": None}, [(None, None, None)], id="a6"),
        pytest.param({"order_class": "", "legs": None}, [(3, 60, None)], id="a9"),
        ({"filled_qty": "1", "status": "never_seen", "limit_price": None, "stop_price": "55"}, [(2, 55, None)]),
        ({"expires_at": "2026-05-26T16:00:00-04:00"}, [(3, 60, "2026-05-26T20:00:00+00:00")]),
        (
            {
                "status": "filled",
                "order_class": "bracket",
                "legs": [order(2, status="held"), order(2), order(3, status="canceled")],
            },
            [(3, 60, None)],
        ),
        ({"filled_qty": "3"}, []),
    ],
)
async def test_pending_trades(alpaca, backend, fields, expected):
    alpaca.orders = [order(**fields)]
    trades = (await snapshot_of(backend))["pending_trades"]
    assert [pick(trade, "quantity", "price", "expires_at") for trade in trades] == expected


@pytest.mark.parametrize(("filled", "left"), [("1", [2]), ("3", [])])
async def test_what_was_filled_between_the_calls_is_not_also_pending(alpaca, backend, filled, left):
    alpaca.orders = [order()]
    alpaca.fills = [fill(order_id=order()["id"], qty=filled, cum_qty=filled)]
    assert [trade["quantity"] for trade in (await snapshot_of(backend))["pending_trades"]] == left


@pytest.mark.parametrize(("data", "delta"), [({"latestQuote": {"bp": 7.5, "ap": 8.5}}, None), (option_snapshot(), 0.5)])
async def test_a7_an_adjusted_option_is_valued_and_its_underlying_has_no_totals(alpaca, backend, data, delta):
    alpaca.positions = [position(ADJUSTED, 1, 8), position(CALL, 1, 4)]
    alpaca.options[ADJUSTED] = data
    snapshot = await snapshot_of(backend)
    adjusted = snapshot["option_positions"][0]
    greeks = snapshot["summary"]["greeks"]
    assert adjusted["symbol"] == "XOM"
    assert adjusted["option_type"] == "put"
    assert adjusted["strike"] == 280
    assert adjusted["expiration"] == "2024-12-20"
    assert adjusted["market_value"] == 800
    assert adjusted["delta"] == delta
    assert ("no_greeks" in warnings_of(snapshot)) == (delta is None)
    assert set(greeks["XOM"].values()) == {None}
    assert greeks["SPY"]["delta"] == 50
    assert "odd_row" in warnings_of(snapshot)


async def test_a8_any_number_of_fraction_digits_and_order_by_instant(alpaca, backend):
    fractions = ["", ".123", ".12345", ".123456", ".123456789", ".5"]
    alpaca.fills = [fill(n, transaction_time=f"2026-03-17T14:30:05{digits}Z") for n, digits in enumerate(fractions)]
    alpaca.fills.reverse()
    times = [trade["executed_at"] for trade in (await snapshot_of(backend))["recent_trades"]]
    assert times == [
        f"2026-03-17T10:30:05{digits}-04:00" for digits in (".500000", ".123456", ".123456", ".123450", ".123000", "")
    ]


async def test_a10_a14_a_short_sale_is_a_sell_and_other_activities_are_no_trades(alpaca, backend):
    alpaca.fills = [fill(side="sell_short", qty="5"), {"activity_type": "OPTRD", "id": "x", "net_amount": "-5000"}]
    snapshot = await snapshot_of(backend)
    assert [pick(trade, "trade_id", "side", "quantity") for trade in snapshot["recent_trades"]] == [
        (fill()["id"], "sell", 5)
    ]
    assert warnings_of(snapshot) == []


async def test_a11_nothing_is_sent_before_the_limit_resets(alpaca, backend, clock):
    with alpaca.answering("", {"message": "rate limit exceeded"}, 429, X_RateLimit_Reset=int(clock.now) + 7):
        assert (await failure_of(backend.history())).reply().error.retry_after_s == 7
    clock.now += 6
    assert (await failure_of(snapshot_of(backend))).code == "rate_limited"
    assert len(alpaca.requests) == 1
    clock.now += 1
    assert (await snapshot_of(backend))["account"]["balance"] == 10_000


@pytest.mark.parametrize(("orders", "cost"), [(130, 4), (1100, 7)])
async def test_a12_long_lists(alpaca, backend, orders, cost):
    alpaca.fills = [fill(n) for n in range(130)]
    alpaca.orders = [order(n) for n in range(orders)]
    alpaca.page_size = 7
    alpaca.positions = [position(f"SPY360620C00{strike}000", 1, 4) for strike in range(500, 630)]
    snapshot = await snapshot_of(backend)
    assert [trade["trade_id"] for trade in snapshot["recent_trades"]] == [fill(n)["id"] for n in range(129, 109, -1)]
    assert len(snapshot["pending_trades"]) == orders
    await snapshot_of(backend)
    assert backend.cost == cost
    assert len([p for p in snapshot["option_positions"] if p["delta"] is not None]) == 13
    [sides] = (await backend.chain(ChainRequest("SPY", None, 100))).expirations.values()
    assert len(sides.calls) == 13
    assert len(sides.puts) == 13


@pytest.mark.parametrize(
    ("odd", "equity", "warnings"),
    [
        (position("X", current_price=None, market_value=None, unrealized_pl=None), None, ["unpriced"]),
        (position("X", market_value="n/a"), None, ["odd_row", "unpriced"]),
        (position("X", qty="lots"), 12_000, ["odd_row"]),
        (position("X", asset_class="treasury", avg_entry_price=None), 12_000, []),
        (position("X", asset_class="us_option"), 12_000, ["odd_row"]),
        (position("", side="sideways"), 12_000, ["odd_row", "odd_row"]),
    ],
)
async def test_an_odd_position_degrades_itself_and_no_total_silently(alpaca, backend, odd, equity, warnings):
    alpaca.positions = [position(), odd]
    snapshot = await snapshot_of(backend)
    assert snapshot["stock_positions"][0]["market_value"] == 1000
    assert len(snapshot["stock_positions"]) == 2
    assert snapshot["summary"]["equity"] == equity
    assert warnings_of(snapshot) == warnings


async def test_rows_that_cannot_be_read_at_all_are_warned_of_and_the_warnings_are_bounded(alpaca, backend):
    alpaca.positions = [None]
    alpaca.orders = [order(n, side="hold") for n in range(30)]
    alpaca.fills = [fill(1), fill(2, price=None), 7]
    snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["equity"] is None
    assert snapshot["pending_trades"] == []
    assert len(snapshot["recent_trades"]) == 1
    assert warnings_of(snapshot).count("odd_row") == 11 + 2


@pytest.mark.parametrize(
    ("fields", "day_pl"),
    [
        ({}, -12),
        pytest.param({"lastday_price": "0", "unrealized_pl": "-12"}, -12, id="opened today"),
        pytest.param({"lastday_price": "0"}, None, id="measured from a close of 0"),
        pytest.param({"current_price": None, "market_value": None}, None, id="unpriced"),
    ],
)
async def test_a_position_has_its_day_pl_where_that_can_be_trusted(alpaca, backend, fields, day_pl):
    alpaca.positions = [position(symbol, unrealized_intraday_pl="-12", **fields) for symbol in ("SPY", CALL)]
    snapshot = await snapshot_of(backend)
    assert [row["day_pl"] for row in snapshot["stock_positions"] + snapshot["option_positions"]] == [day_pl] * 2


@pytest.mark.parametrize("fields", [{}, {"avg_entry_price": "400"}, {"current_price": "400"}])
async def test_an_option_s_prices_are_per_share_even_if_one_comes_per_contract(alpaca, backend, fields):
    alpaca.positions = [position(CALL, 2, 4, **fields)]
    [option] = (await snapshot_of(backend))["option_positions"]
    assert pick(option, "avg_price", "current_price") == (4, 4)


async def test_a_bond_s_prices_both_stay_in_percent_of_face_value(alpaca, backend):
    await snapshot_of(backend)
    totals = {"market_value": "4987.5", "cost_basis": "4975", "avg_entry_price": "99.5"}
    alpaca.positions = [position("US912797KJ59", 5000, 99.75, asset_class="treasury", **totals)]
    alpaca.fills = [fill(symbol="US912797KJ59", qty="5000", price="99.5")]
    alpaca.cash -= 4975
    snapshot = await snapshot_of(backend)
    assert pick(snapshot["stock_positions"][0], "avg_price", "current_price", "market_value") == (99.5, 99.75, 4987.5)
    assert warnings_of(snapshot) == []


@pytest.mark.parametrize("kind", ["ACATS", "JNLS", "OPASN", "SPLIT"])
async def test_shares_that_arrive_without_an_order_are_no_trade(alpaca, backend, kind):
    arrival = fill(activity_type=kind, net_amount="0")
    with alpaca.answering("/FILL", [arrival]):
        assert (await snapshot_of(backend))["recent_trades"] == []


async def test_a_total_that_differs_from_the_broker_s_is_warned_of(alpaca, backend):
    alpaca.positions = [position()]
    alpaca.account_fields = {"equity": "11500"}
    assert warnings_of(await snapshot_of(backend)) == ["mismatch"]


async def test_if_only_the_request_for_greeks_fails_the_snapshot_stands(alpaca, backend):
    alpaca.hold_option()
    with alpaca.answering("/snapshots", {"message": "subscription does not permit"}, 403):
        snapshot = await snapshot_of(backend)
    assert snapshot["summary"]["equity"] == 10_800
    assert warnings_of(snapshot) == ["no_greeks"]


async def test_an_unknown_symbol_costs_no_other_its_quote(backend):
    assert list(await backend.quotes(["1X", "NOPE", "$NOPE", "SPY"])) == ["SPY"]


def parameter_name(spec, parameter):
    if "$ref" in parameter:
        parameter = spec["components"]["parameters"][parameter["$ref"].split("/")[-1]]
    return parameter["name"]


async def test_the_stand_in_and_our_requests_agree_with_alpaca_s_openapi_files(alpaca, backend, reference):
    await alpaca.fill(10)
    alpaca.hold_option()
    alpaca.place_order()
    alpaca.activities = [activity("CSD", 5)]
    await snapshot_of(backend)
    await backend.chain(ChainRequest("SPY", None, 5))
    await backend.quotes(["SPY", "ETH/USD", "$SPX"])
    await backend._data.close("SPY", date(2026, 5, 22))
    alpaca.history["KO"] = {date(2026, 5, 22): 520}
    alpaca.splits = [split("SPY", 4, 1, "2026-05-26"), split("KO", 1, 10, "2026-05-26")]
    assert await backend._data.closes("KO", date(2026, 5, 22))
    assert len(await backend._data.splits(["SPY", "KO"], date(2026, 5, 22))) == 2
    alpaca.daily_equity = {date(2026, 5, 22): 10_000}
    alpaca.end_option(CALL, -2, shares=200)
    assert (await backend.activity((await backend.activity(None)).cursor)).fills
    now = UtcTime.at(alpaca.clock())
    assert (await backend.valuations(None, now)).valuations
    alpaca.set_closes("ETH/USD", {date(2026, 5, 22): 3000})
    assert await backend.prices_at("ETH/USD", [now]) == [3000]
    specs = [
        json.loads((reference / "alpaca" / name).read_text()) for name in ("trading-api.json", "market-data-api.json")
    ]
    assert len({route for route, _ in alpaca.replies}) == len(alpaca.routes())
    for route, body in alpaca.replies:
        [spec] = [spec for spec in specs if route in spec["paths"]]
        schema = spec["paths"][route]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        Draft4Validator(as_json_schema({"allOf": [schema], "components": spec["components"]})).validate(body)
    for request in alpaca.requests:
        route = request.match_info.route.resource.canonical
        [spec] = [spec for spec in specs if route in spec["paths"]]
        listed = spec["paths"][route]["get"].get("parameters", [])
        assert set(request.query) <= {parameter_name(spec, parameter) for parameter in listed}
        kinds = filter(None, request.query.get("activity_types", "").split(","))
        assert set(kinds) <= set(specs[0]["components"]["schemas"]["ActivityType"]["enum"])
