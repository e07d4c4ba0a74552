import json

import pytest

from foliocast.settings.database_url import sqlite_url
from mcp_gateway.tools import alerts
from tests.harness.alerts import LOSS, all_sent, codes, listen, lose, rows
from tests.harness.notified import hook
from tests.harness.platform import reply
from tests.harness.waiting import until

NAMES = {"set_alert", "list_alerts", "delete_alert"}


@pytest.fixture
def on_sqlite(rig, tmp_path):
    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(tmp_path / "foliocast.db")
    return rig


async def test_an_alert_is_set_fires_is_listed_and_is_deleted(rig, database, database_url):
    rig.variables["FOLIOCAST_DATABASE_URL"] = database_url
    events = await listen(rig.nats)
    await rig.worker()
    async with rig.agent() as agent:
        armed = await agent.call("set_alert", **LOSS, note="Stop trading")
        terms = {"alert_id": armed["alert_id"], **LOSS, "note": "Stop trading"}
        assert armed == {**terms, "status": "armed", "value": 100_000, "message": armed["message"], "warnings": []}
        assert await agent.call("list_alerts") == {"alerts": [{**terms, "status": "armed", "value_now": 100_000}]}
        lose(rig.platform)
        await rig.announce()
        [fired] = (await agent.call("list_alerts"))["alerts"]
        assert fired == {**terms, "status": "fired", "value": 98_000, "fired_at": fired["fired_at"]}
        await all_sent(database)
        assert await agent.call("delete_alert", alert_id=armed["alert_id"]) == fired
        assert await agent.call("list_alerts") == {"alerts": []}
    [event] = await until(lambda: events)
    assert event == {
        "specversion": "1.0",
        "id": f"{armed['alert_id']}:fired",
        "source": "foliocast/alerts/paper-001",
        "type": "alert.fired",
        "subject": "paper-001",
        "time": fired["fired_at"],
        "data": fired,
    }


async def test_a_condition_that_holds_fires_with_no_event_and_its_retry_arms_no_second(rig, database, database_url):
    rig.variables["FOLIOCAST_DATABASE_URL"] = database_url
    lose(rig.platform)
    await rig.worker()
    async with rig.agent() as agent:
        first = await agent.call("set_alert", **LOSS)
        assert codes(first) == ["holds_already"]
        await all_sent(database)
        retry = await agent.call("set_alert", **LOSS)
    assert (retry["alert_id"], retry["status"]) == (first["alert_id"], "fired")
    assert len(await rows(database)) == 1


async def test_the_same_alert_in_another_spelling_is_a_repeat(on_sqlite):
    on_sqlite.platform.fill(symbol="BRK.B")
    await on_sqlite.worker()
    async with on_sqlite.agent() as agent:
        first = await agent.call("set_alert", metric="delta", symbol="brk/b", direction="above", threshold=5)
        again = await agent.call(
            "set_alert", metric="delta", symbol="BRKB", direction="above", threshold="5.0", note="n"
        )
    assert (first["symbol"], first["value"]) == ("BRK.B", 1)
    assert again == first | {"note": "n"}


async def test_an_account_reaches_only_its_own_alerts(on_sqlite):
    on_sqlite.with_accounts({"a": "token-a", "b": "token-b"})
    await on_sqlite.worker()
    async with on_sqlite.agent(TRADING_TOKEN="token-a") as owner, on_sqlite.agent(TRADING_TOKEN="token-b") as other:
        alert_id = (await owner.call("set_alert", **LOSS))["alert_id"]
        assert await other.call("list_alerts") == {"alerts": []}
        assert "has no alert" in (await other.error("delete_alert", alert_id=alert_id))["message"]
        assert len((await owner.call("list_alerts"))["alerts"]) == 1


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"metric": "price", "symbol": "KO"}, "holds no KO"),
        ({"metric": "days_to_expiration", "symbol": "SPY"}, "holds no option on SPY"),
        ({"ticker": "SPY"}, "`ticker` is not an argument"),
    ],
)
async def test_an_alert_that_cannot_be_meant_is_refused(on_sqlite, given, said):
    on_sqlite.platform.fill()
    async with on_sqlite.agent() as agent:
        error = await agent.error("set_alert", **LOSS | given)
        assert (await agent.call("list_alerts"))["alerts"] == []
    assert error["code"] == "invalid_request"
    assert said in error["message"]


async def test_a_read_only_gateway_has_them_and_says_what_they_change(on_sqlite):
    await on_sqlite.worker()
    async with on_sqlite.agent(FOLIOCAST_READ_ONLY=1) as agent:
        hints = {tool.name: tool.annotations for tool in (await agent.client.list_tools()).tools}
        alert = await agent.call("set_alert", **LOSS)
        await agent.call("delete_alert", alert_id=alert["alert_id"])
    assert {name for name, hint in hints.items() if not hint.read_only_hint} == {"set_alert", "delete_alert"}
    assert {name for name, hint in hints.items() if hint.destructive_hint} == {"delete_alert"}


async def test_without_a_database_they_are_not_offered(rig):
    async with rig.agent() as agent:
        assert not NAMES & {tool.name for tool in (await agent.client.list_tools()).tools}
        assert (await agent.error("set_alert", **LOSS))["code"] == "unsupported"


async def test_a_worker_with_another_database_is_not_taken_for_a_watcher(on_sqlite):
    await on_sqlite.worker(FOLIOCAST_DATABASE_URL="")
    async with on_sqlite.agent() as agent:
        alert = await agent.call("set_alert", **LOSS)
    assert codes(alert) == ["not_watched", "database_mismatch"]
    assert "Run `foliocast worker`" in alert["warnings"][1]["message"]


async def test_a_gateway_with_another_database_does_not_pass_its_alerts_off_as_all(on_sqlite, tmp_path):
    await on_sqlite.worker()
    async with on_sqlite.agent() as agent:
        alert = await agent.call("set_alert", **LOSS)
    async with on_sqlite.agent(FOLIOCAST_DATABASE_URL=sqlite_url(tmp_path / "other.db")) as stray:
        listed = await stray.call("list_alerts")
        refusal = await stray.error("delete_alert", alert_id=alert["alert_id"])
    assert (listed["alerts"], codes(listed)) == ([], ["database_mismatch"])
    assert "another database" in listed["warnings"][0]["message"]
    assert "another database" in refusal["message"]


@pytest.mark.parametrize(
    ("of_worker", "warnings", "said"),
    [(None, ["not_notified"], "No person is notified"), ("/other", ["not_notified"], "is told"), ("", [], "is told")],
)
async def test_the_answer_goes_by_the_worker_s_urls_and_not_the_gateway_s(on_sqlite, of_worker, warnings, said):
    async with hook() as phone, on_sqlite.agent(FOLIOCAST_NOTIFY=phone.url) as agent:
        await on_sqlite.worker(FOLIOCAST_NOTIFY="" if of_worker is None else phone.url + of_worker)
        answer = await agent.call("set_alert", **LOSS)
    assert codes(answer) == warnings
    assert said in answer["message"]


async def test_a_value_that_is_unknown_is_null_and_warned_of(on_sqlite):
    row = {"symbol": "SPY", "quantity": 1, "avg_price": 1, "current_price": None, "market_value": None}
    with on_sqlite.platform.answering(reply({"positions": [row | {"unrealized_pl": None}]}), "/positions"):
        await on_sqlite.worker()
        async with on_sqlite.agent() as agent:
            answer = await agent.call("set_alert", **LOSS)
    assert (answer["value"], codes(answer)) == (None, ["value_unknown"])


async def test_alerts_are_listed_and_deleted_while_the_backend_fails(on_sqlite):
    await on_sqlite.worker()
    async with on_sqlite.agent(FOLIOCAST_TIMEOUT=4) as agent:
        alert = await agent.call("set_alert", **LOSS)
        with on_sqlite.platform.answering(reply("down", 500)):
            await on_sqlite.announce()
            listed = await agent.call("list_alerts")
            await agent.call("delete_alert", alert_id=alert["alert_id"])
    assert (listed["alerts"][0]["value_now"], codes(listed)) == (None, ["not_watched"])


async def test_a_stale_snapshot_gives_no_present_value(on_sqlite):
    await on_sqlite.worker(CACHE_TTL_PORTFOLIO=0)
    await on_sqlite.settled()
    async with on_sqlite.agent(FOLIOCAST_STALE_IF_ERROR=600) as agent:
        with on_sqlite.platform.answering(reply({}, 503)):
            await agent.reads_from("stale")
            alert = await agent.call("set_alert", **LOSS)
            listed = await agent.call("list_alerts")
    assert (alert["value"], codes(alert)) == (None, ["value_unknown"])
    assert (listed["alerts"][0]["value_now"], codes(listed)) == (None, ["not_watched"])


def test_the_listing_is_small():
    assert len(json.dumps([tool.listing("unknown") for tool in alerts.TOOLS], separators=(",", ":"))) < 1600
