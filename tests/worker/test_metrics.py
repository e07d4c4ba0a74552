"""The metrics of alerts, approvals and refused orders."""

from prometheus_client import REGISTRY

from database.urls import sqlite_url
from portfolio.orders.oversight import Oversight
from tests.harness.alerts import LOSS, lose
from tests.harness.databases import opened
from tests.harness.notified import hook
from tests.harness.waiting import until
from worker import orders_job


def value(name, **labels):
    return REGISTRY.get_sample_value(f"foliocast_{name}", labels)


def growth(name, **labels):
    """Other tests in this process count too."""
    before = value(name, **labels)
    return lambda: value(name, **labels) - before


async def test_an_alert_and_each_try_to_send_it_are_counted(rig, tmp_path):
    fired = growth("alerts_fired_total")
    published = growth("deliveries_total", to="nats", outcome="sent")
    failed = growth("deliveries_total", to="url", outcome="failed")
    sent = growth("deliveries_total", to="url", outcome="sent")
    async with hook() as receiver:
        receiver.status = 500
        rig.variables |= {"FOLIOCAST_DATABASE_URL": sqlite_url(tmp_path / "a.db"), "FOLIOCAST_NOTIFY": receiver.url}
        await rig.worker()
        async with rig.agent() as agent:
            await agent.call("set_alert", **LOSS)
        lose(rig.platform)
        await rig.announce()
        await until(failed)
        assert sent() == 0
        receiver.status = 200
        await until(lambda: sent() and published())
    assert (fired(), published(), sent()) == (1, 1, 1)


async def test_an_order_counts_as_waiting_until_it_is_rejected_and_then_as_refused(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(orders_job, "COUNT_EVERY", 0.05)
    refused = growth("trades_total", outcome="not_allowed")
    url = sqlite_url(tmp_path / "a.db")
    rig.variables |= {"FOLIOCAST_DATABASE_URL": url, "FOLIOCAST_APPROVE_OVER": 0}
    await rig.worker()
    async with rig.agent() as agent, opened(url) as database:
        order = await agent.trade()
        await until(lambda: value("approvals_waiting") == 1)
        person = Oversight(database, "a test")
        await person.reject(*await person.waiting())
        await until(lambda: value("approvals_waiting") == 0)
        await agent.confirm(order)
    assert refused() == 1
