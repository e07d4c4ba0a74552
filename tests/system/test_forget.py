"""`foliocast forget`, and a desk that runs on the users of examples/cluster/users.conf."""

import asyncio

import pytest
from sqlalchemy import func, select

from database import accounts, forgetting
from database.columns import metadata
from database.orders.tables import AUDIT
from database.urls import sqlite_url
from portfolio.orders.oversight import Oversight
from schemas.account_ref import AccountRef
from schemas.held_orders import NONE_HELD
from schemas.leases import CheckedCredentials
from snapshot_store import forgetting as nats_forgetting
from tests.harness.alerts import LOSS, all_sent, listen, lose
from tests.harness.databases import add, added, opened
from tests.harness.platform import reply
from tests.harness.processes import run
from tests.harness.roles import ExampleRoles
from tests.harness.waiting import until


def test_every_table_that_refers_to_an_account_is_emptied_or_kept():
    referring = {table for table in metadata.tables.values() if "account" in table.c}
    assert referring == {*forgetting.EMPTIED, *forgetting.KEPT}


async def rows_of(database, account_id):
    def count(connection):
        number = select(accounts.ACCOUNTS.c.number).where(accounts.ACCOUNTS.c.account_id == account_id)
        counts = {
            table.name: connection.scalar(select(func.count()).where(table.c.account.in_(number)))
            for table in [*forgetting.EMPTIED, *forgetting.KEPT]
        }
        return {name.removeprefix("foliocast_") for name, rows in counts.items() if rows}

    return await database.read(count)


async def subjects_in(connection):
    jetstream = connection.jetstream()
    found = set()
    for name in "trades", "snapshots", "leases", "plans":
        stream = "foliocast_trades" if name == "trades" else f"KV_foliocast_{name}"
        found |= set((await jetstream.stream_info(stream, subjects_filter=">")).state.subjects or ())
    return found


@pytest.mark.nats
async def test_a_desk_runs_and_forgets_an_account_with_the_example_s_permissions(rig, database, database_url):
    roles = await ExampleRoles(rig).up()
    rig.with_group("gone", "stays")
    rig.variables |= {"FOLIOCAST_DATABASE_URL": database_url, "FOLIOCAST_APPROVE_OVER": 2000}
    rig.variables["NATS_URL"] = roles.url_of("gateway")
    worker = await rig.worker(NATS_URL=roles.url_of("worker"))
    await rig.connect(servers=roles.url_of("subscriber"))
    fired = await listen(rig.nats)
    for name in "gone", "stays":
        async with rig.agent(FOLIOCAST_GROUP="", TRADING_TOKEN=f"{name}-token") as agent:
            assert (await agent.trade("buy", 1))["status"] == "executed"
            assert (await agent.trade("buy", 50))["status"] == "awaiting_approval"
            await agent.call("set_alert", **LOSS)
    lose(rig.platform, account_id="id-gone")
    await rig.refresh(b'{"max_age_s": 0}', "id-gone")
    async with rig.agent() as group:
        assert (await group.status())["freshness"]["source"] == "snapshot"
    await all_sent(database)
    await until(lambda: fired)
    person = Oversight(database, "a test")
    await person.halt("all", "id-gone")
    await person.halt("all", "id-stays")
    used = {"alerts", "gates", "orders", "order_ids", "history_progress", "records", "fills"}

    async def is_recorded():
        return used <= await rows_of(database, "id-gone") & await rows_of(database, "id-stays")

    await until(is_recorded)
    rig.with_group("stays")
    rig.variables["NATS_URL"] = roles.url_of("operator")
    assert "still serves id-gone" in (await rig.run("forget", "id-gone", "--yes")).stderr
    worker.cancel()
    await asyncio.wait([worker])
    await rig.connect(servers=roles.url_of("worker"), inbox_prefix="foliocast.inbox.worker")
    subjects = await subjects_in(rig.nats)
    its_own = {subject for subject in subjects if subject.endswith("id-gone")}
    assert len(its_own) == 4
    audited = await person.latest_audit_lines(["id-gone"], 0, 100)

    done = await rig.run("forget", "id-gone", stdin=b"y\n")

    assert done.returncode == 0, done
    for line in "Snapshots: ", "Events: ", "Trades: 3", "Alerts: 1", "its rules and its halt":
        assert line in done.stdout.partition("Forgot id-gone")[2]
    assert await subjects_in(rig.nats) == subjects - its_own
    assert await rows_of(database, "id-gone") == {"gates", "orders", "order_ids"}
    assert {account.account_id for account in await person.rules()} == {"id-gone", "id-stays"}
    assert used <= await rows_of(database, "id-stays")
    assert set(await person.halts()) == {"id-gone", "id-stays"}
    newest, *earlier = await person.latest_audit_lines(["id-gone"], 0, 100)
    assert earlier == audited
    assert "forgotten" in newest.text
    assert "Violation" not in roles.log


@pytest.mark.nats
async def test_only_that_account_s_keys_go_and_others_events_are_still_delivered(store, rig):
    await store.create()
    jetstream = rig.nats.jetstream()
    waiting = await jetstream.pull_subscribe("foliocast.trades.*", "waiting")
    for number, account_id in enumerate(["x_*", "*", "y"]):
        await rig.announce(account_id, account_id.encode())
        await store.copy_held_orders(AccountRef("0123456789", account_id), NONE_HELD)
        await store.write_checked_credentials(f"token{number}", CheckedCredentials(account_id, 0))
    for stored in await nats_forgetting.find(store.connection, "*"):
        await nats_forgetting.remove(store.connection, stored)
    left = [len(await nats_forgetting.find(store.connection, account_id)) for account_id in ["x_*", "*", "y"]]
    assert left == [3, 0, 3]
    assert [message.data for message in await waiting.fetch(2)] == [b"x_*", b"y"]


async def test_nothing_goes_of_an_account_that_is_named_or_may_be_or_without_a_yes(rig, tmp_path):
    rig.variables["FOLIOCAST_DATABASE_URL"] = url = sqlite_url(tmp_path / "named.db")
    async with opened(url) as database:
        await add(database, "paper-001")
        await add(database, "old")
        named, declined, unknown = await asyncio.gather(
            rig.run("forget", "paper-001", "--yes"),
            rig.run("forget", "old", stdin=b"n\n"),
            rig.run("forget", "odl", "--yes"),
        )
        with rig.platform.answering(reply({}, 500)):
            unsure = await rig.run("forget", "old", "--yes")
        assert "The settings still name paper-001" in named.stderr
        assert "Remove it for good?" in declined.stdout
        assert "Nothing is stored to remove of an account 'odl'" in unknown.stderr
        assert "knows: old, paper-001." in unknown.stderr
        assert "did not tell its id" in unsure.stderr
        assert {each.returncode for each in (named, declined, unknown, unsure)} == {1}
        assert await added(database) == ["paper-001", "old"]
        assert await database.read(lambda connection: connection.execute(select(AUDIT)).all()) == []


async def test_a_paper_account_is_forgotten_once_it_is_deleted(newcomer):
    await run("status", environ=newcomer)
    assert "account delete paper-001" in (await run("forget", "paper-001", "--yes", environ=newcomer)).stderr
    await run("account", "delete", "paper-001", "--yes", environ=newcomer)
    done = await run("forget", "paper-001", "--yes", environ=newcomer)
    assert "Snapshots: " in done.stdout, done
    assert "Nothing is stored" in (await run("forget", "paper-001", "--yes", environ=newcomer)).stderr
