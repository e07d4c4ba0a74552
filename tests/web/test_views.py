"""The figures that the page is sent."""

import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from backends.holdings_file.notices import COMPUTED_GREEKS, NO_CASH
from foliocast.bootstrap.connections import Connections
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from paper_backend import transfers
from portfolio.views.warnings import for_a_person
from portfolio.what_if import STALE
from schemas.errors import Failure
from schemas.rules.gate.snapshot_merge import PLANS_UNKNOWN
from schemas.rules.verifying import LISTS_LAG, UNVERIFIED
from schemas.rules.what_if.notices import Remark
from schemas.snapshot import Notice
from tests.harness.broker_orders import option
from tests.harness.gated import gated_account
from tests.harness.waiting import until
from web.controls import Controls

A_DAY = 86_400


async def asked(agent, question, **given):
    return await agent.call("show_portfolio", view={"question": question, **given})


@pytest.fixture
async def account(request, rig, tmp_path):
    return await gated_account(getattr(request, "param", "paper"), rig, sqlite_url(tmp_path / "foliocast.db"))


@pytest.mark.parametrize("account", ["alpaca"], indirect=True)
async def test_options_stand_under_their_underlying_with_its_sums(account):
    await account.set_price(option(110), 2)
    await account.set_price(option(90, "put"), 1)
    account.open({"KO": (-10, 60), option(110): (-1, 3), "SPY": (100, 80), option(90, "put"): (2, 1)})
    overview = await asked(await account.agent(), "overview")

    spy, ko = overview["underlyings"]
    assert [(row.get("option_type"), row["market_value"]) for row in spy["rows"]] == [
        (None, 10_000),
        ("call", -200),
        ("put", 200),
    ]
    assert (spy["market_value"], spy["unrealized_pl"], spy["unrealized_pl_pct"]) == (10_000, 2100, None)
    assert (ko["market_value"], ko["unrealized_pl"], ko["unrealized_pl_pct"]) == (-500, 100, Decimal("16.67"))
    shares = [(share["label"], share["weight_pct"]) for share in overview["allocation"]]
    assert shares == [("SPY", Decimal("9.13")), ("KO", Decimal("-0.46")), ("Cash", Decimal("91.32"))]


async def test_an_export_is_dated_and_its_options_come_nearer_to_expiry(rig):
    rig.variables = {
        "NATS_URL": rig.variables["NATS_URL"],
        "FOLIOCAST_CONFIG": Path("examples/household.toml").resolve(),
    }
    async with rig.agent(FOLIOCAST_GROUP="household") as agent:
        overview = await asked(agent, "overview")
    today = datetime.now(ZoneInfo("America/New_York")).date()
    options = [row for underlying in overview["underlyings"] for row in underlying["rows"] if "expiration" in row]
    assert options
    assert [row["days_left"] for row in options] == [
        (date.fromisoformat(row["expiration"]) - today).days for row in options
    ]
    assert datetime.fromisoformat(overview["dated"]).date() < today


async def test_a_halt_never_goes_to_the_account_that_the_page_was_of_before(rig, tmp_path):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(tmp_path / "foliocast.db")
    controls = Controls("a test")
    for variables in {}, {"TRADING_TOKEN": "not-accepted"}:
        connections = Connections(read_settings(rig.environ(**variables)))
        rig.stack.push_async_callback(connections.close)
        await connections.open()
        deadline = connections.own_service.new_deadline()
        await controls.use(connections.own_service, deadline)
    with pytest.raises(Failure, match="could not be read, and so was not halted"):
        await controls.halt(None, "all", deadline)
    async with rig.agent() as agent:
        assert (await agent.trade("buy", 1, "KO"))["status"] == "executed"


async def test_the_smaller_holdings_are_one_share_of_the_allocation(account):
    symbols = [letter * 3 for letter in "ABCDEFGHIJ"]
    for symbol in symbols:
        await account.set_price(symbol, 10)
    account.open({symbol: number for number, symbol in enumerate(symbols, 1)})
    overview = await asked(await account.agent(), "overview")
    assert [(share["label"], share["value"]) for share in overview["allocation"][-3:-1]] == [
        ("DDD", 40),
        ("3 others", 60),
    ]
    assert sum(share["value"] for share in overview["allocation"]) == overview["equity"]


async def test_a_sum_that_lacks_a_price_is_unknown(account):
    account.open({"KO": 10, "SPY": 1})
    account.feed.prices = {what: price for what, price in account.feed.prices.items() if what.symbol != "KO"}
    agent = await account.agent()
    overview = await asked(agent, "overview")
    assert [(each["symbol"], each["market_value"], each["weight_pct"]) for each in overview["underlyings"]] == [
        ("KO", None, None),
        ("SPY", 100, None),
    ]
    assert "equity unknown" in (await agent.call("show_portfolio"))["summary"]
    assert "No price for KO, so the totals that need it are unknown." in str(overview["warnings"])
    assert "null" not in str((await asked(agent, "what_if", price_change_pct=10))["warnings"])
    assert {point["pl"] for point in (await asked(agent, "profit_curve"))["points"]} <= {None, 0}


async def test_the_profit_curve_is_the_what_if_at_each_move(account):
    account.open({"SPY": 10, "KO": -4})
    agent = await account.agent()
    curve = {point["price_change_pct"]: point["pl"] for point in (await asked(agent, "profit_curve"))["points"]}
    assert (curve[-30], curve[0], curve[10]) == (-240, 0, 80)
    assert (await asked(agent, "what_if", price_change_pct=10))["pl"] == 80


async def test_a_deposit_is_marked_and_buys_the_benchmark_too(rig, tmp_path):
    now = rig.platform.clock()
    rig.platform.clock = lambda: now - 40 * A_DAY
    rig.platform.open_account("saver", "saver-token")
    transfers.move_cash(rig.platform.ledger("saver"), "deposit", Decimal(50_000), now - 20 * A_DAY)
    rig.variables |= {"TRADING_TOKEN": "saver-token", "FOLIOCAST_DATABASE_URL": sqlite_url(tmp_path / "foliocast.db")}
    await rig.worker()
    async with rig.agent() as agent:

        async def with_the_deposit():
            curve = await asked(agent, "equity_curve", period="all", benchmark="SPY")
            return curve["performance"]["net_deposits"] == 50_000 and curve

        curve = await until(with_the_deposit)

    points = curve["points"]
    [marked] = [point for point in points if point["deposited"]]
    assert (marked["deposited"], marked["equity"]) == (50_000, 150_000)
    assert points[points.index(marked) - 1]["equity"] == points[0]["benchmark"] == 100_000
    growth_before = (marked["benchmark"] - 50_000) / 100_000
    growth_after = points[-1]["benchmark"] / marked["benchmark"]
    whole = curve["performance"]["benchmark"]["return_pct"]
    assert abs(100 * (growth_before * growth_after - 1) - whole) < Decimal("0.05")
    assert marked["benchmark"] > 125_000


@pytest.mark.parametrize("view", ["overview", {"question": "approve"}, {"question": "trades", "offset": -1}, {}])
async def test_a_question_that_the_page_would_not_ask_is_refused(account, view):
    account.open()
    answer = await (await account.agent()).attempt("show_portfolio", view=view)
    assert answer["error"]["code"] == "invalid_request"


def test_no_warning_tells_a_person_of_a_field_a_null_or_a_call():
    of_a_what_if = [Notice(*remark.value) for remark in Remark]
    warnings = [*of_a_what_if, COMPUTED_GREEKS, LISTS_LAG, NO_CASH, PLANS_UNKNOWN, STALE, UNVERIFIED]
    assert [each.message for each in for_a_person(warnings) if re.search("`|null|again", each.message)] == []


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (
            "ira: `day_pl` is null. `pl` lacks `iv`.",
            "ira: Today's profit is unknown. The profit lacks implied volatility.",
        ),
        ("`foliocast doctor` lists `NULL`.", "`foliocast doctor` lists `NULL`."),
    ],
)
def test_a_warning_s_fields_become_words_and_its_commands_and_symbols_stay(written, shown):
    assert for_a_person([Notice("any", written)]) == [Notice("any", shown)]
