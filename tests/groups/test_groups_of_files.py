"""Groups whose accounts are positions exports."""

import shutil

import pytest

from backends.origin import Origin, origin_of
from foliocast.bootstrap import wiring
from foliocast.settings import read_settings
from foliocast.settings.database_url import sqlite_url
from tests.harness.processes import ROOT

SAMPLES = ROOT / "examples" / "holdings"


def group_of(rig, **entries):
    tables = [f'[[account]]\nname = "{name}"\nbackend = "file"\n{entry}\n' for name, entry in entries.items()]
    (rig.folder / "accounts.toml").write_text("".join(tables) + f'[[group]]\nname = "g"\naccounts = {list(entries)}')
    rig.variables |= {"FOLIOCAST_CONFIG": rig.folder / "accounts.toml", "FOLIOCAST_GROUP": "g"}


def part_of_fidelity(part):
    return f'path = "{SAMPLES / "fidelity.csv"}"\nholdings_account = "{part}"'


@pytest.mark.parametrize(("second", "equity"), [("Individual", 54_850), ("238900156", None)])
async def test_two_accounts_of_a_file_add_up_and_one_picked_in_two_ways_does_not(rig, second, equity):
    group_of(rig, a=part_of_fidelity("Rollover IRA"), b=part_of_fidelity(second))
    await rig.worker()
    async with rig.agent() as agent:
        assert (await agent.status())["summary"]["equity"] == equity


@pytest.mark.parametrize(("second", "warned"), [("vanguard.csv", []), ("etrade.csv", ["b"])])
async def test_an_export_that_was_saved_over_the_wrong_file_is_warned_of(rig, second, warned):
    shutil.copy(SAMPLES / second, rig.folder / "b.csv")
    group_of(rig, a=f'path = "{SAMPLES / "etrade.csv"}"', b='path = "b.csv"')
    async with rig.agent() as agent:
        warnings = (await agent.status())["summary"]["warnings"]
    assert [each["message"].partition(":")[0] for each in warnings if each["code"] == "counted_twice"] == warned


async def test_a_list_of_trades_says_that_a_file_has_none(rig):
    group_of(rig, a=part_of_fidelity("Individual"))
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    await rig.worker()
    async with rig.agent() as agent:
        warnings = (await agent.call("list_trades"))["warnings"]
    assert "a: A positions export lists no trades, so none are known." in [each["message"] for each in warnings]


def test_each_source_of_prices_gives_a_file_a_history_and_alerts_of_its_own(pool):
    def origin(**variables):
        settings = read_settings({"FOLIOCAST_BACKEND": "file", "FOLIOCAST_HOLDINGS": "/a.csv", **variables})
        return Origin.parse(origin_of(wiring.backend(settings.accounts[0], pool).server)).lasting

    at_alpaca = {"FOLIOCAST_PRICES": "alpaca", "ALPACA_API_KEY": "k", "ALPACA_SECRET_KEY": "s"}
    assert origin() != origin(**at_alpaca)
    assert origin(**at_alpaca) == origin(**at_alpaca | {"ALPACA_API_KEY": "renewed"})


async def test_a_trade_and_an_alert_that_a_file_cannot_have_say_what_to_do_instead(rig):
    group_of(rig, a=part_of_fidelity("Individual"))
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(rig.folder / "foliocast.db")
    await rig.worker()
    async with rig.agent() as agent:
        refusal = await agent.refusal(account="a")
        alert = await agent.call("set_alert", account="a", metric="day_pl_pct", direction="below", threshold=-2)
    assert "foliocast account new --from" in refusal["message"]
    assert "FOLIOCAST_ORDERS" not in refusal["message"]
    [warning] = alert["warnings"]
    assert warning["code"] == "value_unknown"
    assert "can never fire" in warning["message"]
    assert "FOLIOCAST_PRICES" in warning["message"]
