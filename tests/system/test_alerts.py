"""Alerts, with real processes."""

import asyncio
import contextlib
import json
import threading

import nats
import nats.js.errors
import pytest

from database import accounts
from foliocast.stack.hold import hold_file
from schemas.account_ref import AccountRef
from tests.harness.agent import exact, stdio_agent
from tests.harness.alerts import LOSS, all_sent, codes, fired_rows, listen, lose
from tests.harness.local_gateway import local_agent
from tests.harness.notified import SECRET, hook
from tests.harness.processes import FOLIOCAST, Process, clean_environ, run
from tests.harness.stacks import processes_in, stack_folder
from tests.harness.waiting import until


@contextlib.asynccontextmanager
async def account_locked(database):
    """Inside the block no alert can fire: the worker that tries waits for this transaction."""
    locked, released = threading.Event(), threading.Event()

    def hold(connection):
        row = connection.execute(accounts.ACCOUNTS.select()).one()
        accounts.lock(connection, AccountRef(row.backend, row.account_id))
        locked.set()
        while not released.wait(1):
            connection.execute(accounts.ACCOUNTS.select())  # PostgreSQL ends a transaction that is idle

    holding = asyncio.create_task(database.write(hold))
    try:
        await until(locked.is_set)
        yield
    finally:
        released.set()
        await holding


async def has_in_hand(rig):
    """Whether every snapshot has gone to a worker's alert job, which has not finished with them."""
    try:
        info = await rig.nats.jetstream().consumer_info("KV_foliocast_snapshots", "foliocast_alerts")
    except nats.js.errors.NotFoundError:  # a worker makes it only once it is ready
        return False
    return info.num_ack_pending and not info.num_pending


async def assert_told_under_one_id(database, events, phone):
    await all_sent(database, 60)
    [row] = await fired_rows(database)
    await until(lambda: events)
    assert {event["id"] for event in events} == {f"{row.alert_id}:fired"}
    assert {event["data"]["value"] for event in events} == {row.value} == {98_000}
    assert {text.splitlines()[-1] for text in phone.accepted} == {f"Event {row.alert_id}:fired"}


async def test_a_worker_is_killed_with_the_crossing_in_hand_before_it_fires(rig, database, database_url):
    events = await listen(rig.nats)
    async with hook() as phone, rig.agent(FOLIOCAST_DATABASE_URL=database_url) as agent:
        rig.variables |= {"FOLIOCAST_DATABASE_URL": database_url, "FOLIOCAST_NOTIFY": phone.url}
        doomed = await rig.worker_process()
        await agent.call("set_alert", **LOSS)
        async with account_locked(database):
            for fee, equity in (2000, 98_000), (-2000, 100_000):  # so only that one snapshot can fire it
                lose(rig.platform, fee)
                await rig.announce()
                await rig.settled(lambda snapshot, equity=equity: snapshot["summary"]["equity"] == equity)
            await until(lambda: has_in_hand(rig))
            await rig.worker_process()
            doomed.kill()
            assert await fired_rows(database) == []
        await assert_told_under_one_id(database, events, phone)


async def test_a_worker_is_killed_after_it_has_fired_and_before_anyone_is_told(rig, database, database_url):
    events = await listen(rig.nats)
    async with hook() as phone, rig.agent(FOLIOCAST_DATABASE_URL=database_url) as agent:
        rig.variables |= {"FOLIOCAST_DATABASE_URL": database_url, "FOLIOCAST_NOTIFY": f"{phone.url}?rto=60"}
        phone.answering.clear()
        survivor = await rig.worker_process()
        await agent.call("set_alert", **LOSS)
        async with account_locked(database):  # so that it is not frozen while it holds SQLite's lock
            survivor.freeze()  # so that the other is the one to fire
        await rig.server.restart()
        doomed = await rig.worker_process()
        async with account_locked(database):
            lose(rig.platform)
            await rig.announce()
            await rig.settled(lambda snapshot: snapshot["summary"]["equity"] == 98_000)
            await until(lambda: has_in_hand(rig))
            rig.server.freeze()
        await until(lambda: phone.tried)
        doomed.kill()
        # What the dead worker had written to the frozen server is lost with it.
        await rig.server.restart()
        await until(lambda: rig.nats.is_connected)
        assert events == []
        phone.status = 500
        phone.answering.set()
        await until(lambda: phone.answered)
        phone.status = 200
        survivor.thaw()
        await assert_told_under_one_id(database, events, phone)


async def test_a_bad_url_stops_the_worker_and_is_not_shown(rig):
    result = await rig.run("worker", FOLIOCAST_NOTIFY=f"json://127.0.0.1:1/ok nosuch://{SECRET}")
    assert result.returncode == 2
    assert "URL 2 of FOLIOCAST_NOTIFY is not one that Apprise can use" in result.stderr
    assert SECRET not in result.stdout + result.stderr


async def test_in_a_sandbox_an_alert_fires_by_its_clock_and_the_developer_is_not_notified(tmp_path):
    async def send(type, time, **data):
        box.stdin.write(json.dumps({"type": type, "time": time, "data": data}).encode() + b"\n")
        assert "error" not in exact(await box.stdout.readline())

    async with hook() as phone:
        environ = clean_environ(tmp_path / "home", FOLIOCAST_NOTIFY=phone.url)
        box = await asyncio.create_subprocess_exec(FOLIOCAST, "sandbox", env=environ, stdin=-1, stdout=-1)
        try:
            attached = environ | exact(await box.stdout.readline())["env"]
            connection = await nats.connect(attached["NATS_URL"])
            events = await listen(connection)
            await send("trade.executed", "2026-05-26T14:00:00Z", symbol="SPY", side="buy", quantity=100, price=500)
            async with local_agent(attached) as agent:
                alert = await agent.call("set_alert", metric="day_pl_pct", direction="below", threshold=-2)
                await agent.call("set_alert", metric="day_pl_pct", direction="above", threshold=2)
                await send("cash.moved", "2026-05-26T14:10:00Z", kind="deposit", amount=50_000)
                await send("cash.moved", "2026-05-26T14:20:00Z", kind="withdrawal", amount=-50_000)
                await send("price.changed", "2026-05-26T15:00:00Z", symbol="SPY", price=470)
                await send("price.changed", "2026-05-26T16:00:00Z", symbol="SPY", price=500)
                [event] = await until(lambda: events)
                fired, armed = (await agent.call("list_alerts"))["alerts"]
            await connection.close()
        finally:
            box.stdin.close()
            await box.wait()
    assert (codes(alert), attached["FOLIOCAST_NOTIFY"], phone.tried) == ([], "", [])
    assert (fired["value"], fired["fired_at"]) == (-3, "2026-05-26T15:00:00+00:00")
    assert event["data"] == fired
    assert armed["status"] == "armed"


@contextlib.asynccontextmanager
async def armed_stack(environ, tmp_path):
    """A stack that nothing but an alert on its account holds, and that stops as soon as nothing does."""
    folder = stack_folder(environ)
    folder.create()
    folder.clients.take(shared=True)
    up = Process([FOLIOCAST, "up", "--linger", "0.2"], tmp_path / "up.log", environ).start()
    await until(lambda: "credentials" in up.log, 60)
    async with stdio_agent(environ) as agent:

        async def is_watched():
            """On a busy machine the worker may see the alert only after the answer. A repeat sets no second one."""
            return "The embedded stack stays up" in (await agent.call("set_alert", **LOSS))["message"]

        await until(is_watched, 60)
    folder.clients.release()
    yield
    assert await up.exited() == 0
    assert processes_in(tmp_path) == []


async def test_the_embedded_stack_stays_up_until_its_alert_has_fired_and_been_told(newcomer, tmp_path):
    async with hook() as phone, armed_stack(newcomer | {"FOLIOCAST_NOTIFY": phone.url}, tmp_path):
        await run("account", "rotate", "paper-001", environ=newcomer)  # which starts the worker anew
        await until(lambda: stack_folder(newcomer).log.read_text().count("The worker is ready") == 2, 60)
        phone.status = 500
        assert (await run("account", "withdraw", "paper-001", 2000, environ=newcomer)).returncode == 0
        await until(lambda: len(phone.tried) >= 2)
        phone.status = 200
        await until(lambda: phone.accepted)
    assert "Equity is 98,000" in phone.accepted[0]


@pytest.mark.parametrize("change", ["use", "delete"])
async def test_an_alert_on_an_account_that_the_stack_has_lost_does_not_hold_it(newcomer, tmp_path, change):
    created = exact((await run("account", "new", "--json", environ=newcomer)).stdout)
    environ = newcomer if change == "use" else newcomer | {"TRADING_TOKEN": created["token"]}
    async with armed_stack(environ, tmp_path):
        flags = ["--yes"] if change == "delete" else []
        result = await run("account", change, created["account_id"], *flags, environ=newcomer)
        assert result.returncode == 0, result.stderr
        if change == "use":
            assert "stay armed, but are not checked" in result.stdout
    assert not hold_file(stack_folder(environ)).exists()


async def test_a_stack_that_was_started_without_the_gateway_s_url_is_named_with_its_fix(newcomer):
    assert (await run("status", environ=newcomer)).returncode == 0
    async with hook() as phone, local_agent(newcomer | {"FOLIOCAST_NOTIFY": phone.url}) as agent:
        first = await agent.call("set_alert", **LOSS)
        assert codes(first) == ["not_notified"]
        assert "foliocast down" in first["warnings"][0]["message"]
        assert "No alert is checked" in (await run("down", environ=newcomer)).stdout
        again = await agent.call("set_alert", **LOSS)
    assert (again["alert_id"], again["warnings"]) == (first["alert_id"], [])


async def test_without_an_alert_no_command_speaks_of_alerts(newcomer):
    assert (await run("status", environ=newcomer)).returncode == 0
    created = exact((await run("account", "new", "--json", environ=newcomer)).stdout)
    assert "alert" not in (await run("account", "use", created["account_id"], environ=newcomer)).stdout
    assert (await run("down", environ=newcomer)).stdout == "Stopped 1 stack.\n"
