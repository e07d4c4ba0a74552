"""Approvals, halts and the audit trail, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.harness.agent import held
from tests.harness.browser import (
    NARROW,
    WIDE,
    assert_no_sideways_scroll,
    button,
    checked_page,
    position,
    region,
    serious_violations,
)
from tests.harness.processes import run
from tests.harness.web_server import started_site

pytestmark = pytest.mark.asyncio(loop_scope="session")

MANY_SHARES = 400
"""Of KO. They need approval."""


async def waiting_order(agent, quantity=MANY_SHARES):
    plan = await agent.plan("buy", quantity, "KO")
    assert (await agent.confirm(plan))["status"] == "awaiting_approval"
    return plan


async def test_an_approval_lets_the_repeated_call_through_and_a_rejection_does_not(browser, site):
    async with checked_page(browser, await started_site(site)) as page, site.agent() as agent:
        rejected = await waiting_order(agent, MANY_SHARES + 1)
        approved = await waiting_order(agent)
        waiting = region(page, "2 orders wait for you").get_by_role("listitem")
        await button(waiting.filter(has_text=f"Buy {MANY_SHARES + 1} KO"), "Reject").click()
        await expect(region(page, "An order waits for you")).to_contain_text(f"Buy {MANY_SHARES} KO")
        assert (await agent.confirm(rejected))["code"] == "not_allowed"
        assert (await agent.confirm(approved))["status"] == "awaiting_approval"

        await button(page, "Approve").click()
        await expect(page.get_by_role("status")).to_contain_text("Approved")
        await expect(button(region(page, "Approved, and not yet sent"), "Approved")).to_be_focused()
        assert held(await agent.status(), "KO") == 0
        assert (await agent.confirm(approved))["status"] == "executed"

        await expect(position(page, "KO").get_by_role("cell").first).to_have_text(str(MANY_SHARES))
        await expect(button(page, "Approve")).to_have_count(0)
        await expect(region(page, "Audit trail")).to_contain_text("on the web page")


async def test_a_halt_stops_the_next_order_and_resume_lifts_it(browser, site):
    async with checked_page(browser, await started_site(site)) as page, site.agent() as agent:
        plan = await agent.plan("buy", 1, "KO")
        await button(page, "Halt").click()
        await expect(page.get_by_role("alert")).to_contain_text("Trading is halted")
        assert (await agent.confirm(plan))["code"] == "not_allowed"
        assert (await agent.refusal("buy", 1, "KO"))["code"] == "not_allowed"

        await button(page, "Resume").click()
        await expect(page.get_by_role("alert")).not_to_contain_text("halted")
        assert (await agent.trade("buy", 2, "KO"))["status"] == "executed"
        assert held(await agent.status(), "KO") == 2


async def test_an_approval_can_be_taken_back_and_a_short_sale_is_named(browser, site):
    async with checked_page(browser, await started_site(site)) as page, site.agent() as agent:
        plan = await waiting_order(agent)
        await button(page, "Approve").click()
        await button(region(page, "Approved, and not yet sent"), "Reject").click()
        await expect(page.get_by_role("status")).to_contain_text("Rejected")
        assert (await agent.confirm(plan))["code"] == "not_allowed"

        await agent.trade("buy", 2, "KO")
        await agent.plan("sell", 1, "KO")
        short_sale = await agent.plan("sell_short", 1, "SPY")
        await expect(region(page, "Open orders")).to_contain_text("Sell short 1 SPY")
        await expect(region(page, "Open orders")).to_contain_text("Sell 1 KO")

        await agent.confirm(short_sale)
        await agent.trade("sell", 1, "KO")
        await expect(region(page, "Trades")).to_contain_text("Sold short 1 SPY")
        await expect(region(page, "Trades")).to_contain_text("Sold 1 KO")
        await expect(region(page, "Audit trail")).to_contain_text("Sell short 1 SPY: filled 1 at")


async def test_a_second_press_does_not_undo_a_halt_and_a_halt_of_all_accounts_is_not_eased(browser, site):
    async with checked_page(browser, await started_site(site), may_be_refused=True) as page, site.agent() as agent:
        await button(page, "Halt").press("Enter")
        await expect(button(page, "Resume")).to_be_disabled()
        await page.keyboard.press("Enter")
        await button(page, "Allow selling down").click()
        await expect(button(page, "Resume")).to_be_disabled()
        await expect(page.get_by_role("alert")).to_contain_text("Only orders that reduce")
        await expect(region(page, "Audit trail")).not_to_contain_text("resumed")

        assert (await run("halt", environ=site.environ())).returncode == 0
        await expect(page.get_by_role("alert")).to_contain_text("Every account was halted")
        await expect(button(page, "Allow selling down")).to_have_count(0)
        easing = """fetch("/api/halt", {method: "POST", body: '{"level": "reducing"}'}).then(({status}) => status)"""
        assert await page.evaluate(easing) == 409

        await button(page, "Resume").click()
        await expect(page.get_by_role("alert")).to_contain_text("Other accounts stay halted")
        assert (await agent.trade("buy", 1, "KO"))["status"] == "executed"


async def test_an_account_that_was_never_read_is_not_shown_as_halted(browser, site):
    site.with_group("ira", "joint")
    site.platform.revoke("id-joint")
    async with checked_page(browser, await started_site(site), may_be_refused=True) as page:
        await expect(region(page, "Audit trail")).to_be_visible()
        await button(page, "Halt").click()
        await expect(page.get_by_role("status")).to_contain_text("joint could not be read, and so was not halted")
        await expect(page.get_by_role("alert")).to_contain_text("Trading is halted in ira.")
        await expect(page.get_by_role("alert")).to_contain_text("joint cannot be halted from here")
        await expect(button(page, "Halt")).to_be_visible()


async def test_axe_finds_no_serious_violation_with_an_order_waiting_and_while_halted(browser, site):
    site.platform.fill(symbol="SPY", price=1)
    site.platform.fill(symbol="AAPL", price=5000)
    async with checked_page(browser, await started_site(site)) as page, site.agent() as agent:

        async def assert_accessible():
            for scheme in "light", "dark":
                for size in NARROW, WIDE:
                    await page.emulate_media(color_scheme=scheme)
                    await page.set_viewport_size(size)
                    await assert_no_sideways_scroll(page)
                    assert await serious_violations(page) == [], (scheme, size)

        await agent.trade("buy", 1, "KO", limit_price=1, time_in_force="gtc")
        await agent.call("set_alert", metric="equity", direction="below", threshold=1, note="Look")
        await waiting_order(agent)
        await expect(button(page, "Approve")).to_be_enabled()
        await expect(region(page, "Alerts")).to_contain_text("Look")
        await expect(region(page, "What if")).to_contain_text("Equity then")
        await assert_accessible()

        await button(page, "Halt").click()
        await expect(page.get_by_role("alert")).to_contain_text("Trading is halted")
        await assert_accessible()
