"""Replies that broke other software (S1 to S5, S8, S9), more of their kinds, and recorded ones."""

import contextlib
from datetime import date, datetime
from decimal import Decimal

import pytest

from schemas.market import ChainRequest
from tests.harness.adapters import adapter_of, failure_of, pick, snapshot_of, warnings_of
from tests.harness.agent import exact
from tests.harness.schwab import CALL, HASH, NUMBER, option_quote, order, position, transaction


@pytest.fixture
def backend(schwab, pool):
    return adapter_of(schwab, pool)


def account(balances, **fields):
    return {"securitiesAccount": {"type": "MARGIN", "currentBalances": {"buyingPower": 9, **balances}, **fields}}


@pytest.mark.parametrize("positions", [{}, {"positions": None}])
async def test_s1_no_positions_is_flat_and_no_account_is_an_error(schwab, backend, positions):
    with schwab.answering(HASH, account({"cashBalance": 500.0, "liquidationValue": 500.0}, **positions)):
        snapshot = await snapshot_of(backend)
    assert snapshot["stock_positions"] == []
    assert snapshot["option_positions"] == []
    assert snapshot["summary"]["market_value"] == 0
    assert snapshot["summary"]["equity"] == 500
    assert snapshot["summary"]["day_pl"] is None
    assert snapshot["summary"]["warnings"] == []
    for body, field in (
        ({}, "securitiesAccount"),
        (account({}), "cash"),
        (account({"cashBalance": 0, "marginBalance": "?"}), "cash"),
    ):
        with schwab.answering(HASH, body):
            failure = await failure_of(snapshot_of(backend))
        assert failure.code == "bad_backend_reply"
        assert field in str(failure)


@pytest.mark.parametrize(
    ("body", "balance", "buying_power"),
    [
        (account({"cashBalance": 0, "marginBalance": -700, "shortBalance": 50, "moneyMarketFund": 1}), -649, 9),
        (account({"totalCash": 80, "cashAvailableForTrading": 70}, type="CASH"), 80, 70),
    ],
)
async def test_cash_with_a_loan_and_in_a_cash_account(schwab, backend, body, balance, buying_power):
    with schwab.answering(HASH, body):
        snapshot = await snapshot_of(backend)
    assert snapshot["account"]["balance"] == balance
    assert snapshot["account"]["buying_power"] == buying_power
    assert snapshot["account"]["mode"] == "live"


async def test_s2_a_short_option_and_the_spaces_in_its_symbol(schwab, backend):
    symbol = "F     270115C00012500"
    short = position(symbol, 0, 0.5, shortQuantity=2.0, marketValue=-60.0, shortOpenProfitLoss=40.0)
    schwab.positions = [short]
    schwab.quotes[symbol] = option_quote()
    [option] = (await snapshot_of(backend))["option_positions"]
    assert option["symbol"] == "F"
    assert option["option_type"] == "call"
    assert option["strike"] == 12.5
    assert option["expiration"] == "2027-01-15"
    assert option["quantity"] == -2
    assert option["current_price"] == Decimal("0.3")
    assert option["unrealized_pl"] == 40
    assert option["delta"] == 0.5
    assert schwab.calls("/quotes")[0].raw_path.endswith("symbols=F%20%20%20%20%20270115C00012500")


async def test_s3_a_status_that_is_not_final_is_pending_at_any_depth(schwab, backend):
    statuses = ["PENDING_ACKNOWLEDGEMENT", "UNKNOWN", "AWAITING_SOMETHING", "FILLED", "CANCELED"]
    wrapper = {"orderId": 7, "status": "WORKING", "childOrderStrategies": [order(8), order(9, status="REPLACED")]}
    schwab.orders = [order(n, status=status) for n, status in enumerate(statuses, 1)]
    schwab.orders.append(order(6, status="FILLED", childOrderStrategies=[wrapper]))
    snapshot = await snapshot_of(backend)
    assert [trade["trade_id"] for trade in snapshot["pending_trades"]] == ["1", "2", "3", "8"]
    assert warnings_of(snapshot) == []


async def test_a_partly_filled_spread_is_what_is_left_of_its_legs(schwab, backend, clock):
    [leg] = order(symbol=CALL)["orderLegCollection"]
    legs = [
        leg | {"quantity": 4},
        leg | {"legId": 2, "quantity": 8, "instruction": "SELL_TO_OPEN", "instrument": position()["instrument"]},
    ]
    schwab.orders = [order(5, quantity=4, remainingQuantity=3, orderLegCollection=legs)]
    schwab.fills = [transaction(1, clock.now, -2, orderId=5), transaction(2, clock.now, 2, CALL, orderId=5)]
    trades = (await snapshot_of(backend))["pending_trades"]
    assert [pick(trade, "trade_id", "side", "quantity", "price") for trade in trades] == [
        ("5:1", "buy", 2, None),
        ("5:2", "sell", 6, None),
    ]


async def test_s4_s8_s9_times_in_replies_and_in_queries(schwab, backend, clock):
    clock.now = datetime.fromisoformat("2026-03-17T15:00:00.123456Z").timestamp()
    schwab.fills = [
        transaction(1, 0, time="2026-01-16T17:19:49+0000"),
        transaction(2, 0, time="2026-03-17T14:30:05+0000"),
    ]
    times = [trade["executed_at"] for trade in (await snapshot_of(backend))["recent_trades"]]
    assert times == ["2026-03-17T10:30:05-04:00", "2026-01-16T12:19:49-05:00"]
    assert schwab.calls("/transactions")[0].query["endDate"] == "2026-03-18T15:00:00.123Z"


async def test_s5_minus_999_is_unknown(schwab, backend):
    schwab.hold_option()
    schwab.quotes[CALL] |= dict.fromkeys(["delta", "gamma", "theta", "vega", "rho", "volatility"], -999.0)
    snapshot = await snapshot_of(backend)
    for greek in "delta", "gamma", "theta", "vega":
        assert snapshot["option_positions"][0][greek] is None
    assert set(snapshot["summary"]["greeks"]["SPY"].values()) == {None}
    assert warnings_of(snapshot) == ["no_greeks"]
    [sides] = (await backend.chain(ChainRequest("SPY", None, 50))).expirations.values()
    [contract] = [contract for contract in sides.calls if contract.strike == 540]
    assert contract.iv is None
    assert contract.delta is None
    assert contract.rho is None
    assert contract.bid == 4


async def test_windows_shrink_when_schwab_refuses_or_cuts_them(schwab, backend, clock):
    schwab.furthest_days = 60
    schwab.orders = [order()]
    schwab.fills = [transaction(n, clock.now - 30 * 86_400) for n in range(1, 3001)] + [transaction(9999, clock.now)]
    snapshot = await snapshot_of(backend)
    assert len(snapshot["pending_trades"]) == 1
    assert snapshot["recent_trades"][0]["trade_id"] == "9999"


@pytest.mark.parametrize(
    ("odd", "equity", "warnings"),
    [
        (position(instrument={"assetType": "FIXED_INCOME", "cusip": "912828XX1"}), 11_000, []),
        (position(marketValue=None), None, ["unpriced"]),
        (position(longQuantity=0.0), 11_000, []),
        (position(longQuantity=[]), 11_000, ["odd_row"]),
        (
            position(instrument={"assetType": "OPTION", "symbol": "SPY_062036C540", "underlyingSymbol": "SPY"}),
            11_000,
            ["odd_row"],
        ),
        (position(instrument=None), 11_000, ["odd_row"]),
    ],
)
async def test_an_odd_position_degrades_itself_and_no_total_silently(schwab, backend, odd, equity, warnings):
    schwab.positions = [odd]
    snapshot = await snapshot_of(backend)
    assert len(snapshot["stock_positions"]) == 1
    assert snapshot["summary"]["equity"] == equity
    assert warnings_of(snapshot) == warnings


async def test_a_login_with_several_accounts_needs_schwab_account(schwab, backend, pool):
    schwab.numbers.insert(0, {"accountNumber": "11112222", "hashValue": "D4"})
    failure = await failure_of(backend.identify())
    assert "Set SCHWAB_ACCOUNT to one of this login's account numbers: …2222, …1357" in str(failure)
    assert (await snapshot_of(adapter_of(schwab, pool, SCHWAB_ACCOUNT="2468-1357")))["account"]["account_id"] == NUMBER


# The expected figures below were read from the files, or are worked out here without the product's code.


@pytest.fixture
def recorded(schwab, reference):
    with contextlib.ExitStack() as stack:

        def serve(part, name):
            text = (reference / "schwab" / f"{name}.json").read_text()
            stack.enter_context(schwab.answering(part, text))
            return exact(text)

        yield serve


async def test_a_recorded_account(schwab, pool, recorded):
    recorded("/accountNumbers", "account_numbers")
    recorded("A1" * 32, "made_up_account")
    recorded("/orders", "made_up_open_orders")
    transactions = recorded("/transactions", "transactions")
    snapshot = await snapshot_of(adapter_of(schwab, pool, SCHWAB_ACCOUNT="12345678"))
    assert snapshot["account"]["balance"] == 10_000
    assert snapshot["summary"]["market_value"] == 21_180
    assert snapshot["summary"]["equity"] == 31_180
    assert snapshot["summary"]["unrealized_pl"] == 980
    assert snapshot["summary"]["day_pl"] == 100
    assert snapshot["stock_positions"][0]["current_price"] == 210
    assert snapshot["stock_positions"][0]["unrealized_pl_pct"] == 5
    assert [pick(p, "quantity", "strike", "current_price") for p in snapshot["option_positions"]] == [
        (-1, 230, Decimal("4.2")),
        (2, 190, 3),
    ]
    assert snapshot["pending_trades"][0]["quantity"] == 6
    assert snapshot["pending_trades"][0]["price"] == 205.5
    assert snapshot["pending_trades"][0]["expires_at"] == "2027-03-01T21:00:00+00:00"
    sale = snapshot["recent_trades"][1]
    assert sale["symbol"] == "MRVL"
    assert sale["option_type"] == "call"
    assert sale["strike"] == 155
    assert sale["expiration"] == "2025-03-21"
    assert sale["side"] == "sell"
    assert sale["price"] == Decimal("2.06")
    assert sale["executed_at"] == "2025-01-17T12:19:49-05:00"
    costs = {str(row["activityId"]): row["transferItems"][-1]["cost"] for row in transactions}
    multiplier = {"sell": 100, "buy": -100}
    cash_flows = {t["trade_id"]: t["quantity"] * t["price"] * multiplier[t["side"]] for t in snapshot["recent_trades"]}
    assert cash_flows == costs


async def test_recorded_filled_spreads_are_not_pending(backend, recorded):
    assert len(recorded("/orders", "orders")) == 5
    assert (await snapshot_of(backend))["pending_trades"] == []


@pytest.mark.parametrize(
    ("name", "symbol", "figures", "as_of"),
    [
        (
            "quote_equity",
            "NVDA",
            {"last": "123.2291", "bid": "123.2", "ask": "123.22", "volume": "392925469", "change": "-0.4709"},
            "2025-01-30T19:59:59.972000-05:00",
        ),
        (
            "quote_index",
            "$SPX",
            {"last": "6071.17", "bid": "None", "ask": "None", "volume": "3079257414", "change": "31.86"},
            "2025-01-30T16:55:21.590000-05:00",
        ),
    ],
)
async def test_recorded_quotes(backend, recorded, name, symbol, figures, as_of):
    recorded("/quotes", name)
    quote = (await backend.quotes([symbol]))[symbol]
    assert {field: str(getattr(quote, field)) for field in figures} == figures
    assert quote.as_of.isoformat() == as_of


async def test_recorded_greeks(schwab, backend, recorded):
    recorded("/quotes", "quote_option")
    schwab.positions = [position("NVDA  250307P00095000", 2, 1)]
    greeks = (await snapshot_of(backend))["summary"]["greeks"]["NVDA"]
    assert list(map(str, greeks.values())) == ["-21.774068", "1.229808", "-15.977628", "14.62337"]


@pytest.mark.parametrize(("name", "key"), [("chain_spx", "2025-05-20:9"), ("chain_aapl_puts", "2025-02-21:36")])
async def test_recorded_chains(backend, recorded, name, key):
    reply = recorded("/chains", name)
    day = date.fromisoformat(key[:10])
    chain = await backend.chain(ChainRequest(reply["symbol"], day, 20))
    calls = reply["callExpDateMap"].get(key, {})
    puts = reply["putExpDateMap"].get(key, {})
    strikes = sorted({*calls, *puts}, key=lambda strike: abs(Decimal(strike) - reply["underlyingPrice"]))[:20]
    for contracts, side in (chain.expirations[day].calls, calls), (chain.expirations[day].puts, puts):
        rows = [side[strike][0] for strike in sorted(strikes, key=Decimal) if strike in side]
        assert [(c.strike, c.bid, c.ask, c.open_interest, 100 * c.iv, c.delta) for c in contracts] == [
            pick(row, "strikePrice", "bid", "ask", "openInterest", "volatility", "delta") for row in rows
        ]
    assert len(chain.expirations[day].puts) >= 10


async def test_recorded_expirations(schwab, backend, recorded, clock):
    clock.now = datetime.fromisoformat("2025-07-20T12:00Z").timestamp()
    listed = [
        row["expirationDate"] for row in recorded("/expirationchain", "option_expiration_chain")["expirationList"]
    ]
    schwab.quotes["SPY   250721C00520000"] = option_quote()
    chain = await backend.chain(ChainRequest("SPY", None, 5))
    assert list(map(str, chain.available_expirations)) == listed
    assert list(chain.expirations) == [date(2025, 7, 21)]
