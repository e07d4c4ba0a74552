"""When the accounts file is read again, and what happens while it is broken."""

import asyncio
import signal

import pytest

from foliocast.bootstrap.connector import Connector
from foliocast.settings import read_settings, reloading
from tests.harness.agent import http_agent
from tests.harness.reloads import (
    accepted,
    metric,
    saved,
    start,
    start_gateway,
    start_worker,
)
from tests.harness.waiting import until


@pytest.mark.parametrize("text", ["[[account", None])
async def test_a_broken_file_leaves_the_last_good_one_in_force_until_it_is_mended(rig, desk, caplog, text):
    await start_worker(rig)
    url = await start_gateway(rig)
    refused = metric("reloads_total", outcome="refused")
    if text is None:
        desk.path.unlink()
    else:
        desk.path.write_text(text)
    await until(lambda: metric("reloads_total", outcome="refused") == refused + 2)
    assert metric("failing") == 1
    assert "the last good one stays in force" in caplog.text
    assert "FOLIOCAST_CONFIG" in caplog.text
    async with http_agent(url, "ira-token") as agent:
        await agent.trade()
    await rig.shows(1, "id-ira")
    assert metric("reloads_total", outcome="refused") == refused + 2

    desk.add("new")
    await saved(desk, readers=2)
    assert metric("failing") == 0
    await rig.settled(account_id="id-new")


async def test_a_refused_file_is_taken_up_once_a_token_file_that_only_it_names_is_mended(rig, desk, caplog):
    url = await start_gateway(rig)
    desk.add_group("home", "ira")
    desk.token_file("home").write_text("ira-token")
    desk.save()
    await until(lambda: "have the same token" in caplog.text)
    desk.token_file("home").write_text("home-token")
    await accepted(url, "home-token")
    assert metric("failing") == 0


async def test_a_bug_in_a_reload_stops_neither_the_worker_nor_later_reloads(rig, desk, caplog, monkeypatch):
    working = await start_worker(rig)
    desk.add("new")
    with monkeypatch.context() as patch:
        patch.setattr(reloading, "read_settings", lambda *_, **__: 1 / 0)
        desk.save()
        await until(lambda: "ZeroDivisionError" in caplog.text or working.done())
        assert not working.done()
        assert metric("failing") == 1
    await saved(desk)
    await rig.settled(account_id="id-new")


async def test_sighup_has_the_file_read_at_once(rig, desk, monkeypatch):
    monkeypatch.setattr(reloading, "LOOK_EVERY", 3600)
    await start_worker(rig)
    for name in "new", "newer":  # the reading that follows the start could find the first
        desk.add(name)
        desk.save()
        signal.raise_signal(signal.SIGHUP)
        await rig.settled(account_id=f"id-{name}")


async def test_a_token_file_that_never_rests_does_not_hold_up_a_reload(rig, desk):
    async def keep_touching():
        while True:
            desk.token_file("play").touch()
            await asyncio.sleep(0)

    await start_worker(rig)
    start(rig, keep_touching())
    desk.add("new")
    desk.save()
    await rig.settled(account_id="id-new")


async def test_a_reload_before_the_first_call_is_kept(rig, desk):
    connector = Connector(read_settings(rig.environ()))
    rig.stack.push_async_callback(connector.aclose)
    del desk.accounts["play"]
    desk.save()
    await connector.take(read_settings(rig.environ(), allow_missing=True))
    assert [account.name for account in (await connector.open()).settings.accounts] == ["ira"]
