"""The monitor's tests, end to end through NATS. Run `pytest` here, with pytest-asyncio and the `foliocast` command."""

from contextlib import asynccontextmanager

import nats
import pytest
from faststream import TestApp
from msgspec.structs import replace

from foliocast_client.testing import wait_until
from monitor import Report, create_app, report_of

PUT = {"option_type": "put", "strike": 490, "expiration": "2026-06-18"}
CALL = {"option_type": "call", "strike": 500, "expiration": "2026-06-18"}


class Subscriber:
    """Another service, which hears the monitor's reports."""

    def __init__(self, connection):
        self.connection = connection
        self.reports = []

    async def receive(self, message):
        self.reports.append(Report.model_validate_json(message.data))

    async def report_on(self, snapshot):
        """The first report that covers the snapshot's last event."""
        seq = snapshot.freshness.event_seq
        return await wait_until(lambda: next((report for report in self.reports if report.event_seq >= seq), None))


@asynccontextmanager
async def monitoring(account):
    """The monitor runs on the test's own event loop, and has made its first report."""
    async with await nats.connect(account.env["NATS_URL"]) as connection:
        subscriber = Subscriber(connection)
        await connection.subscribe("risk.reports", cb=subscriber.receive)
        await connection.flush()
        async with TestApp(create_app(account.env, account.id)):
            await subscriber.report_on(account.snapshot())
            yield subscriber


@pytest.fixture
def account(foliocast_account):
    foliocast_account.open(cash=100_000, time="2026-05-26T10:00:00-04:00")
    foliocast_account.set_price("SPY", 500)
    return foliocast_account


@pytest.fixture
async def monitor(account):
    async with monitoring(account) as subscriber:
        yield subscriber


async def test_a_price_move_breaks_the_loss_limit_only_past_three_percent(account, monitor):
    account.trade("SPY", "buy", 100, 500)
    assert (await monitor.report_on(account.set_price("SPY", 470))).breaches == {}
    assert (await monitor.report_on(account.set_price("SPY", 469))).breaches == {"day_loss": "Down 3,100 today."}


async def test_the_delta_limit_counts_shares_and_calls_together(account, monitor):
    account.trade("SPY", "buy", 100, 500)
    account.trade("SPY", "buy", 8, 10, **CALL)
    assert (await monitor.report_on(account.set_price("SPY", 10, delta=0.5, **CALL))).breaches == {}
    report = await monitor.report_on(account.trade("SPY", "buy", 50, 500))
    assert report.breaches == {"delta:SPY": "It moves like 550 shares."}


def test_the_delta_limit_adds_up_a_stock_s_lots(account):
    snapshot = account.trade("F", "buy", 300, 10)
    two_lots = replace(snapshot, stock_positions=snapshot.stock_positions * 2)
    assert report_of(two_lots).breaches == {"delta:F": "It moves like 600 shares."}


async def test_a_short_put_is_reported_while_it_is_in_the_money(account, monitor):
    account.set_price("SPY", 5.33, iv=0.2, **PUT)
    assert (await monitor.report_on(account.trade("SPY", "sell_short", 1, 5.33, **PUT))).breaches == {}
    report = await monitor.report_on(account.set_price("SPY", 485))
    assert list(report.breaches.values()) == ["It is in the money, and assignment would cost 49,000."]
    assert (await monitor.report_on(account.advance(days=30))).breaches == {}  # it has expired


async def test_a_deposit_is_reported_and_does_not_hide_a_loss(account, monitor):
    assert (await monitor.report_on(account.trade("SPY", "buy", 100, 500))).cash_moved is None
    account.set_price("SPY", 450)
    report = await monitor.report_on(account.move_cash(10_000))
    assert report.cash_moved == 10_000
    assert report.breaches == {"day_loss": "Down 5,000 today."}


async def test_a_check_sees_the_trade_that_was_just_made(account, monitor):
    account.trade("F", "buy", 600, 10)
    reply = await monitor.connection.request("risk.check", account.id.encode(), timeout=10)
    assert list(Report.model_validate_json(reply.data).breaches) == ["delta:F"]


async def test_a_crash_breaks_the_loss_limit_on_its_second_day(foliocast_account):
    crash = foliocast_account.load("crash")
    async with monitoring(foliocast_account) as monitor:
        assert (await monitor.report_on(crash.play(until="2026-03-03T16:00:00-05:00"))).breaches == {}
        assert "day_loss" in (await monitor.report_on(crash.play(until="2026-03-04T16:00:00-05:00"))).breaches
