import asyncio
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from database import accounts, alerts, outbox
from portfolio.alert_arming import arm
from schemas.account_ref import AccountRef
from schemas.alerts import MAX_ARMED, MAX_FIRED, Alert, StoredAlert
from schemas.errors import Failure
from schemas.rules.assembly import as_verified
from schemas.times import NewYorkTime, UtcTime
from tests.harness.alerts import fired_rows, rows, unsent
from tests.harness.samples import NOW, snapshot
from worker.alerts.checker import AlertChecker
from worker.snapshot_feed import WrittenSnapshot

ACCOUNT = AccountRef("home", "a")
YEAR = 365 * 86_400


async def set_alert(database, alert_id="one", threshold=500, *, at=NOW, value=1000, account=ACCOUNT, note=None):
    alert = Alert(
        alert_id=alert_id, status="armed", metric="equity", direction="below", threshold=Decimal(threshold), note=note
    )
    return await database.write(lambda it: arm(it, account, StoredAlert(alert, UtcTime.at(at)), Decimal(value)))


def written(equity, at, origin="home"):
    """The account's own clock is a year behind."""
    built = as_verified(snapshot(equity, at=at))
    account = replace(built.account, as_of=NewYorkTime.at(at - YEAR))
    built = replace(built, account=account, freshness=replace(built.freshness, origin=origin))
    return WrittenSnapshot(built, UtcTime.at(at))


async def check(database, *batch):
    await AlertChecker(database, lambda: NOW, own_clock=False, on_fired=lambda: None).check(list(batch))


async def test_racing_checks_fire_once_and_queue_each_message_once(database):
    await set_alert(database)
    await asyncio.gather(*(check(database, written(400 - n, NOW + 1 + n)) for n in range(8)))
    [row] = await fired_rows(database)
    [event, text] = sorted(await unsent(database), key=lambda message: message.destination)
    assert event.event_id == text.event_id == "one:fired"
    assert f'"value":{row.value}'.encode() in event.body


async def test_the_first_crossing_of_a_batch_fires_though_it_is_over(database):
    await set_alert(database)
    await check(database, written(300, NOW + 2), written(400, NOW + 1), written(900, NOW + 3), written(1, NOW - 1))
    assert [row.value for row in await fired_rows(database)] == [400]


@pytest.mark.parametrize("origin", ["another-home", None])
async def test_an_account_of_the_same_id_elsewhere_fires_nothing(database, origin):
    await set_alert(database)
    await check(database, written(1, NOW + 1, origin))
    assert await fired_rows(database) == []


async def test_racing_retries_arm_one_alert(database):
    armed = await asyncio.gather(*(set_alert(database, f"try-{n}") for n in range(8)))
    assert len({alert.alert_id for alert in armed}) == len(await rows(database)) == 1


@pytest.mark.parametrize(("later", "value", "expected"), [(5, 400, "one"), (61, 400, "two"), (5, 900, "two")])
async def test_a_retry_finds_the_alert_that_has_just_fired(database, later, value, expected):
    await set_alert(database, value=400)
    await check(database, written(400, NOW + 1))
    assert (await set_alert(database, "two", at=NOW + later, value=value)).alert_id == expected


async def test_racing_calls_cannot_pass_the_limit(database):
    calls = [set_alert(database, f"n{n}", n) for n in range(MAX_ARMED + 5)]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [result.code for result in results if isinstance(result, Failure)] == ["rejected"] * 5
    await set_alert(database, "other", account=AccountRef("home", "b"))


async def test_only_the_newest_fired_alerts_are_kept(database):
    await set_alert(database, "stays-armed", -1)
    for turn in range(3):
        for n in range(40):
            await set_alert(database, f"{turn}-{n}", 500 + n, at=NOW + 100 * turn)
        await check(database, written(1, NOW + 100 * turn + 1))
    kept = {row.alert_id for row in await rows(database)}
    assert len(kept) == MAX_FIRED + 1
    assert {"stays-armed", "0-20", "2-39"} <= kept
    await database.write(partial(alerts.forget_fired_before, moment=UtcTime.at(NOW + YEAR)))
    assert [row.alert_id for row in await rows(database)] == ["stays-armed"]


@pytest.mark.parametrize(("own_clock", "shift"), [(False, 0), (True, -YEAR)])
@pytest.mark.parametrize(("after", "until", "found"), [(0, 1, 1), (1, 2, 0), (-1, 0.5, 0)])
async def test_fired_between_leaves_out_its_start_and_takes_its_end(database, own_clock, shift, after, until, found):
    await set_alert(database, note="100% é")
    await set_alert(database, "armed", -1)
    await check(database, written(400, NOW + 1))
    span = UtcTime.at(NOW + shift + after), UtcTime.at(NOW + shift + until)
    fired = await database.read(
        lambda it: alerts.fired_between(it, accounts.find(it, ACCOUNT), *span, own_clock=own_clock)
    )
    assert [(alert.value, alert.note) for alert in fired] == [(400, "100% é")] * found


async def test_of_racing_claims_on_a_message_one_wins(database):
    await set_alert(database)
    await check(database, written(400, NOW + 1))
    message, _ = await database.read(outbox.waiting)
    claim = partial(outbox.claim, message=message, until=UtcTime.at(NOW + 6))
    claims = await asyncio.gather(*(database.write(claim) for _ in range(6)))
    assert sum(each is not None for each in claims) == 1
