import asyncio
import logging
import math
import time

import pytest
from prometheus_client import REGISTRY

from database import accounts, outbox
from foliocast.settings.database_url import sqlite_url
from runtime.clocks import Now
from runtime.notifier import NotifyUrl, NotSent
from schemas.account_ref import AccountRef
from schemas.errors import NatsUnavailable
from schemas.rules.assembly import as_verified
from schemas.times import UtcTime
from snapshot_store.publishing import publish_confirmed
from tests.harness.alerts import LOSS, all_sent, fired_rows, listen, lose, unsent
from tests.harness.notified import SECRET, hook
from tests.harness.samples import NOW, snapshot
from tests.harness.waiting import until
from worker import WorkerOptions
from worker.outbox import GIVE_UP_AFTER, OutboxSender
from worker.state import AccountState

NO_ALERTS_SUBJECT = {
    "authorization": {
        "users": [{"user": "guest", "password": "guest", "permissions": {"publish": {"deny": ["foliocast.alerts.*"]}}}]
    },
    "no_auth_user": "guest",
}


@pytest.mark.parametrize(
    ("options", "set_at", "due"),
    [
        ({}, -60, 8),
        ({"ttl": 0}, -60, 10),
        ({"ttl": 0.01}, -60, 1),
        ({"ttl": 600}, -60, 60),
        ({}, 2, 2.01),
        ({"backend_has_own_clock": True}, 2, 2.01),
        ({"backend_has_own_clock": True}, -60, math.inf),
    ],
)
def test_when_an_account_with_an_armed_alert_is_rebuilt(options, set_at, due):
    account = AccountState("a", None, WorkerOptions(keep_warm=0, **options), alert_set_at=NOW + set_at)
    demand = account.demand(as_verified(snapshot()), 1, None, Now(NOW + 3, NOW + 3))
    assert (demand.due - NOW if demand else math.inf) == pytest.approx(due)


async def set_and_cross(rig, **variables):
    await rig.worker(**variables)
    async with rig.agent() as agent:
        alert = await agent.call("set_alert", **LOSS)
    lose(rig.platform)
    await rig.announce()
    return f"{alert['alert_id']}:fired"


async def test_a_new_worker_keeps_the_account_warm_for_an_old_alert(rig, database, database_url):
    rig.variables |= {"FOLIOCAST_DATABASE_URL": database_url, "CACHE_TTL_PORTFOLIO": 1}
    first = await rig.worker()
    async with rig.agent() as agent:
        await agent.call("set_alert", **LOSS)
    first.cancel()
    await asyncio.wait([first])
    await rig.worker()
    rebuilds = rig.platform.rebuilds
    await until(lambda: rig.platform.rebuilds >= rebuilds + 2)
    lose(rig.platform)
    await all_sent(database)


async def test_snapshots_are_delivered_for_alerts_only_while_one_is_armed(rig, tmp_path):
    async def is_delivered():
        consumers = await rig.nats.jetstream().consumers_info("KV_foliocast_snapshots")
        return any(each.name == "foliocast_alerts" and each.push_bound for each in consumers)

    async def is_not_delivered():
        return not await is_delivered()

    rig.variables["FOLIOCAST_DATABASE_URL"] = sqlite_url(tmp_path / "foliocast.db")
    await rig.worker()
    async with rig.agent() as agent:
        for _ in range(2):
            alert = await agent.call("set_alert", **LOSS)
            await until(is_delivered)
            await agent.call("delete_alert", alert_id=alert["alert_id"])
            await until(is_not_delivered)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_crossing_that_came_and_went_while_the_database_was_away_fires(rig, postgres, restarts):
    rig.variables |= {"FOLIOCAST_DATABASE_URL": postgres.url, "CACHE_TTL_PORTFOLIO": 1}
    events = await listen(rig.nats)
    worker = await rig.worker()
    async with rig.agent() as agent:
        await agent.call("set_alert", **LOSS)
    await postgres.stop()
    if restarts:
        worker.cancel()
        await asyncio.wait([worker])
        await rig.worker()
    for fee, equity in (100, 99_900), (1900, 98_000), (-2000, 100_000):
        lose(rig.platform, fee)
        await rig.settled(lambda snapshot, equity=equity: snapshot["summary"]["equity"] == equity)
    for _ in range(20):  # more than the bucket keeps
        await rig.refresh(b'{"max_age_s": 0}')
    assert events == []
    await postgres.start()
    [event] = await until(lambda: events, 30)
    assert event["data"]["value"] == 98_000


async def test_each_url_is_retried_by_itself_and_none_is_ever_shown(rig, database, database_url, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    caplog.set_level(logging.DEBUG, "urllib3")
    rig.variables["FOLIOCAST_DATABASE_URL"] = database_url
    events = await listen(rig.nats)
    async with hook() as hanging, hook() as failing, hook() as good:
        hanging.answering.clear()
        failing.status = 500
        event_id = await set_and_cross(rig, FOLIOCAST_NOTIFY=f"{hanging.url}?rto=60 {failing.url} {good.url}")
        await until(lambda: events and good.accepted and len(failing.tried) >= 2)
        assert hanging.accepted == []
        assert SECRET not in repr([*await unsent(database), *await fired_rows(database)])
        failing.status = 200
        hanging.answering.set()
        await all_sent(database)
    assert hanging.tried == failing.accepted == good.tried
    assert event_id in good.tried[0]
    assert len(events) == 1
    assert "URL 2 of FOLIOCAST_NOTIFY could not be reached" in caplog.text
    assert SECRET not in caplog.text


async def test_a_url_that_never_answers_times_out():
    async with hook() as hanging:
        hanging.answering.clear()
        with pytest.raises(NotSent, match="URL 1 of FOLIOCAST_NOTIFY did not answer"):
            await NotifyUrl(1, hanging.url).send("title", "text", timeout=0.2)


async def test_a_message_is_given_up_a_day_after_its_first_failure(database, store, clock, caplog):
    def dropped():
        return REGISTRY.get_sample_value("foliocast_deliveries_total", {"to": "url", "outcome": "dropped"})

    dropped_before = dropped()
    async with hook() as failing:
        failing.status = 500
        url = NotifyUrl(1, failing.url)
        sender = OutboxSender(database, store.connection, [url], clock, lambda: None)

        async def send_until(failures):
            sender.send_due(await database.read(outbox.waiting))
            return [row.failures for row in await unsent(database)] == failures

        long_ago = UtcTime.at(clock.now - 10 * GIVE_UP_AFTER)
        await database.write(
            lambda it: outbox.add(it, accounts.lock(it, AccountRef("b", "a")), "e", url.digest, b"text", long_ago)
        )
        await until(lambda: send_until([1]))
        clock.now += GIVE_UP_AFTER - 1
        await until(lambda: send_until([2]))
        clock.now += 10
        await until(lambda: send_until([]))
    assert len(failing.tried) == 3
    assert "Gave up sending the event e" in caplog.text
    assert dropped() == dropped_before + 1


@pytest.mark.nats
@pytest.mark.parametrize("server", [NO_ALERTS_SUBJECT], indirect=True)
async def test_a_publish_that_is_not_permitted_is_not_counted_as_sent(rig, database, database_url, caplog):
    async def failed_twice():
        return any(row.failures >= 2 for row in await unsent(database))

    rig.variables["FOLIOCAST_DATABASE_URL"] = database_url
    await set_and_cross(rig)
    await until(failed_twice)
    assert "may have refused a message on foliocast.alerts.paper-001 (permissions violation" in caplog.text


@pytest.mark.nats
@pytest.mark.parametrize("comes_back", [False, True])
async def test_a_publish_into_a_server_that_is_dying_is_not_counted_as_sent(server, store, comes_back):
    server.freeze()
    publishing = asyncio.create_task(publish_confirmed(store.connection, "foliocast.alerts.a", b"{}", {}))
    await until(lambda: store.connection.client.stats["out_msgs"])
    if comes_back:
        await server.restart()
    with pytest.raises(NatsUnavailable):
        await publishing


async def test_a_message_waits_for_nats_and_is_published_when_it_is_back(server, store, database):
    async def send_until(is_done):
        sender.send_due(await database.read(outbox.waiting))
        return is_done(await unsent(database))

    sender = OutboxSender(database, store.connection, [], time.time, lambda: None)
    server.kill()
    await database.write(
        lambda it: outbox.add(it, accounts.lock(it, AccountRef("b", "a")), "e", "alerts", b"{}", UtcTime.at(0))
    )
    await until(lambda: send_until(lambda rows: rows[0].failures))
    await server.up()
    await until(lambda: send_until(lambda rows: not rows))
