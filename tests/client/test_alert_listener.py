import asyncio
from decimal import Decimal

import pytest

from foliocast_client import Client, NatsUnavailable
from schemas import wire
from schemas.alerts import Alert, fired_event
from schemas.names import Names
from schemas.times import UtcTime

NO_ALERTS = {
    "authorization": {
        "users": [{"user": "u", "password": "u", "permissions": {"subscribe": {"deny": ["foliocast.alerts.*"]}}}]
    },
    "no_auth_user": "u",
}


async def fire(store, account_id, alert_id):
    terms = {"metric": "equity", "direction": "below", "threshold": Decimal(2), "value": Decimal("1.10")}
    alert = Alert(alert_id=alert_id, status="fired", fired_at=UtcTime.at(0), **terms)
    await store.connection.send(Names("foliocast").alerts(account_id), wire.encode(fired_event(account_id, alert)))


@pytest.mark.parametrize(("account_id", "expected"), [("desk.a", ["one", "three"]), (None, ["one", "two"])])
async def test_each_alert_comes_once_and_junk_is_passed_over(server, store, account_id, expected):
    async with Client(server.url) as client, client.alerts(account_id) as alerts:
        await store.connection.send("foliocast.alerts.desk=2Ea", b"junk")
        for account, alert_id in ("desk.a", "one"), ("desk.a", "one"), ("b", "two"), ("desk.a", "three"):
            await fire(store, account, alert_id)
        events = [await anext(alerts), await anext(alerts)]
    assert [event.data.alert_id for event in events] == expected
    assert str(events[0].data.value) == "1.10"


async def test_listening_outlasts_a_restart_of_the_server(server, store):
    async with Client(server.url) as client, client.alerts() as alerts:
        await server.restart()
        heard = asyncio.ensure_future(anext(alerts))
        while not heard.done():
            await fire(store, "a", "one")
            await asyncio.wait([heard], timeout=0.1)
    assert heard.result().id == "one:fired"


async def test_listening_ends_with_the_client(server):
    async with Client(server.url) as client:
        alerts = await client.alerts().__aenter__()
    assert [event async for event in alerts] == []


@pytest.mark.parametrize("server", [NO_ALERTS], indirect=True)
async def test_a_missing_permission_is_an_error_and_not_silence(server):
    async with Client(server.url) as client:
        with pytest.raises(NatsUnavailable, match="does not allow"):
            await client.alerts("a").__aenter__()
