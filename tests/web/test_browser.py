"""`foliocast web` in Chromium. `checked_page` adds the checks that hold for every page."""

import json
import re
import time
from datetime import UTC, datetime

import pytest
from mcp import types
from playwright.async_api import expect

from tests.harness.browser import (
    button,
    checked_page,
    figure,
    next_frames,
    position,
    region,
)
from tests.harness.platform import ACCOUNT, reply
from tests.harness.processes import clean_environ, run
from tests.harness.stacks import buy_one, paper_client, processes_in, stack_process
from tests.harness.waiting import until
from tests.harness.web_server import started_site, web_process

pytestmark = pytest.mark.asyncio(loop_scope="session")

MINUS = "\N{MINUS SIGN}"


def says(page, word):
    """How current the top of the page says it is."""
    return page.get_by_role("banner").get_by_text(word, exact=True)


def stock(symbol, quantity=1, price=10):
    figures = {
        "current_price": price,
        "market_value": price and price * quantity,
        "unrealized_pl": price and (price - 8) * quantity,
        "unrealized_pl_pct": price and 100 * (price - 8) / 8,
    }
    return {"symbol": symbol, "quantity": quantity, "avg_price": 8, **figures}


def holding(site, positions):
    """The platform answers with the list as it then is."""

    async def answer(request):
        return reply({"positions": positions})

    return site.platform.hooked(answer, "/positions")


def sixty_stocks():
    """S00 is the smallest."""
    return [stock(f"S{number:02}", number + 1) for number in range(60)]


async def test_a_trade_through_mcp_appears_without_a_reload(browser, site):
    async with checked_page(browser, await started_site(site)) as page, site.agent() as agent:
        await expect(region(page, "Positions")).to_contain_text("Nothing is held yet")
        await expect(figure(region(page, "Totals"), "Cash")).to_contain_text("$100,000.00")
        await expect(says(page, "Current")).to_be_visible()
        await expect(says(page, "Paper")).to_be_visible()
        assert "key" not in page.url
        await page.evaluate("window.isTheSamePage = true")

        await agent.trade("buy", 3, "KO")

        cash = (await agent.status())["account"]["balance"]
        await expect(position(page, "KO").get_by_role("cell").first).to_have_text("3")
        await expect(figure(region(page, "Totals"), "Cash")).to_contain_text(f"${cash:,.2f}")
        await expect(region(page, "Trades")).to_contain_text("Bought 3 KO")
        assert await page.evaluate("window.isTheSamePage")


async def test_a_killed_stack_is_started_again_and_a_stopped_one_waits_for_the_button(browser, tmp_path):
    environ = clean_environ(tmp_path / "home", FOLIOCAST_TIMEOUT=40)

    async def assert_follows_a_trade(quantity):
        await expect(says(page, "Current")).to_be_visible(timeout=60_000)
        async with paper_client(environ) as http:
            await buy_one(http)
        await expect(position(page, "KO").get_by_role("cell").first).to_have_text(str(quantity))

    try:
        async with (
            web_process(tmp_path, environ) as (process, link),
            checked_page(browser, link, may_be_refused=True) as page,
        ):
            await assert_follows_a_trade(1)

            names = "supervisor", "nats-server"
            for each in [stack_process(environ, name) for name in names]:
                each.kill()
            await expect(page.get_by_role("alert")).to_contain_text("Disconnected")
            await expect(says(page, "Disconnected")).to_be_visible()
            await assert_follows_a_trade(2)

            assert (await run("down", environ=environ)).returncode == 0
            await expect(page.get_by_role("alert")).to_contain_text("has been stopped")
            await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # back from the terminal
            # Long enough for the page's own retries, and for its alerts to be due again.
            age = page.get_by_role("banner").get_by_text(re.compile(r"\d+ s old"))
            age_when_stopped = int((await age.inner_text()).split()[0])

            async def has_aged():
                return int((await age.inner_text()).split()[0]) > age_when_stopped + 5

            await until(has_aged)
            assert [each.pid for each in processes_in(tmp_path)] == [process.popen.pid]
            await expect(position(page, "KO")).to_be_visible()

            await button(page, "Start it again").click()
            await assert_follows_a_trade(3)

            process.kill()
            await expect(page.get_by_role("alert")).to_contain_text("foliocast web does not answer")
    finally:
        await run("down", environ=environ)


async def test_markup_is_shown_as_text(browser, site):
    symbol, note, name, warning, client = (f"<IMG SRC={what} ONERROR=X>" for what in "SNAWC")
    accounts = site.folder / "accounts.toml"
    accounts.write_text(
        f'[[account]]\nname = "{name}"\nurl = "{site.platform.url}"\ntoken_env = "TRADING_TOKEN"\n'
        f'[[group]]\nname = "home"\naccounts = {json.dumps([name])}\n'
    )
    site.variables |= {"FOLIOCAST_CONFIG": accounts, "FOLIOCAST_GROUP": "home"}
    warnings = [{"code": "notice", "message": warning}]
    cash = dict.fromkeys(("balance", "starting_balance", "buying_power"), 1000)
    account = {"account_id": ACCOUNT, **cash, "as_of": datetime.now(UTC).isoformat(), "warnings": warnings}
    options = {"client_info": types.Implementation(name=client, version="1")}
    with holding(site, [stock(symbol)]), site.platform.answering(reply(account), "/account"):
        async with checked_page(browser, await started_site(site)) as page, site.agent(options=options) as agent:
            await agent.call("set_alert", account=name, metric="equity", direction="below", threshold=1, note=note)
            await agent.plan("buy", 1, "KO", account=name)

            await expect(region(page, "Positions")).to_contain_text(symbol)
            await expect(region(page, "Allocation")).to_contain_text(symbol)
            await expect(region(page, "Alerts")).to_contain_text(note)
            await expect(page.get_by_role("list", name="Accounts")).to_contain_text(name)
            await expect(region(page, "Totals")).to_contain_text(warning)
            await expect(region(page, "Audit trail")).to_contain_text(client)
            await expect(page.locator("[onerror]")).to_have_count(0)


async def test_an_update_keeps_the_scroll_position_the_focus_the_typing_and_a_selection(browser, site):
    stocks = sixty_stocks()
    with holding(site, stocks):
        async with checked_page(browser, await started_site(site)) as page:

            async def update(quantity):
                """The table is sorted by value, so the row may move."""
                stocks[40] = stock("S40", quantity)
                await site.announce()
                await expect(position(page, "S40").get_by_role("cell").first).to_have_text(str(quantity))
                await next_frames(page)

            await expect(region(page, "What if").get_by_text("Equity then")).to_be_visible()
            await expect(region(page, "Performance").get_by_text("Net deposits")).to_be_visible()
            search = page.get_by_label("Filter positions")
            await search.press("s")
            await search.press("Home")
            await update(55)
            await expect(search).to_be_focused()
            await expect(search).to_have_value("s")
            assert await search.evaluate("input => input.selectionStart") == 0

            selected = position(page, "S45").get_by_text("S45", exact=True)
            await selected.select_text()
            await selected.scroll_into_view_if_needed()
            table_top = (await region(page, "Positions").bounding_box())["y"]
            assert await page.evaluate("scrollY") > 0
            await update(54)
            assert (await region(page, "Positions").bounding_box())["y"] == table_top
            await update(42)
            assert await page.evaluate("getSelection().toString()") == "S45"


async def test_positions_sort_filter_and_turn_pages_and_a_null_reads_unknown(browser, site):
    with holding(site, [*sixty_stocks(), stock("NOPRICE", price=None)]):
        async with checked_page(browser, await started_site(site)) as page:
            positions = region(page, "Positions")
            names = positions.get_by_role("rowheader")
            await expect(names.first).to_contain_text("S59")
            in_a_page = await names.count()
            assert in_a_page < 61
            await expect(figure(region(page, "Totals"), "Equity")).to_have_text("unknown")

            for first in range(in_a_page + 1, 62, in_a_page):
                await button(positions, "Next positions").click()
                await expect(positions).to_contain_text(f"Rows {first} to {min(first + in_a_page - 1, 61)} of 61")
            await expect(names.last).to_contain_text("NOPRICE")
            await expect(position(page, "NOPRICE")).to_contain_text("unknown")
            await expect(position(page, "NOPRICE")).not_to_contain_text("$0.00")
            await expect(button(positions, "Next positions")).to_be_disabled()

            await button(positions, "Value").click()
            await expect(names.first).to_contain_text("S00")
            await expect(positions.locator("[aria-sort=ascending]")).to_contain_text("Value")
            await button(positions, "Position").press("Enter")
            await expect(names.first).to_contain_text("NOPRICE")

            await page.get_by_label("Filter positions").fill("s4")
            await expect(names).to_contain_text([f"S4{digit}" for digit in range(10)])
            await expect(names).to_have_count(10)
            await page.get_by_label("Filter positions").fill("absent")
            await expect(positions).to_contain_text("No position matches")
            await page.get_by_label("Filter positions").fill("")
            await expect(names).to_have_count(in_a_page)


async def test_stale_and_unverified_figures_have_a_banner(browser, site):
    async def trade_meanwhile(request):
        site.platform.fill(symbol="KO", price=1)

    async with checked_page(browser, await started_site(site)) as page:
        await expect(says(page, "Current")).to_be_visible()
        await expect(page.get_by_role("alert", include_hidden=True)).to_have_text("")

        await page.clock.set_fixed_time(time.time() + 3600)  # as when the machine has slept
        await expect(page.get_by_role("alert")).to_contain_text("Stale")
        await expect(says(page, "Stale")).to_be_visible()

        with site.platform.hooked(trade_meanwhile, "/positions"):
            await site.announce()
            await expect(page.get_by_role("alert")).to_contain_text("Unverified")
            await expect(says(page, "Unverified")).to_be_visible()
        await site.announce()
        await expect(says(page, "Current")).to_be_visible()


async def test_the_sliders_and_a_chart_work_from_the_keyboard(browser, site):
    with holding(site, [stock("KO", 100, 50)]):
        async with checked_page(browser, await started_site(site)) as page:
            what_if = region(page, "What if")
            profit = figure(what_if, "Profit")
            await expect(profit).to_have_text(f"{MINUS}$500.00")

            await what_if.get_by_role("slider", name="Prices", exact=True).press("ArrowRight")
            await expect(profit).to_have_text(f"{MINUS}$450.00")
            await page.keyboard.press("End")
            await expect(profit).to_have_text("+$1,500.00")
            for label, value in ("Volatility", "+1 points"), ("Time", "1 day on"):
                await page.keyboard.press("Tab")
                await page.keyboard.press("ArrowRight")
                await expect(what_if.get_by_role("slider", name=label)).to_have_attribute("aria-valuetext", value)

            chart = what_if.get_by_role("slider", name="Profit against the move of prices")
            await expect(chart).to_be_visible()
            await page.keyboard.press("Tab")
            await expect(chart).to_be_focused()
            await page.keyboard.press("Home")
            await expect(chart).to_have_attribute("aria-valuetext", f"Prices {MINUS}30%, Profit {MINUS}$1,500.00")
            await expect(chart.get_by_text(f"{MINUS}$1,500.00")).to_be_visible()
            await page.keyboard.press("ArrowRight")
            await expect(chart).to_have_attribute("aria-valuenow", "1")
            await page.keyboard.press("End")
            await expect(chart).to_have_attribute("aria-valuetext", "Prices +30%, Profit +$1,500.00")

            await button(what_if, "Reset").press("Enter")
            await expect(profit).to_have_text("$0.00")


async def test_a_group_shows_its_total_each_account_and_one_that_is_missing(browser, site):
    site.with_group("ira", "joint")
    site.variables["CACHE_TTL_PORTFOLIO"] = 2
    site.platform.fill(symbol="KO", quantity=10, price=100, account_id="id-ira")
    site.platform.fill(symbol="SPY", quantity=20, price=100, account_id="id-joint")
    async with checked_page(browser, await started_site(site), may_be_refused=True) as page:
        cash = figure(region(page, "Totals"), "Cash")
        accounts = page.get_by_role("list", name="Accounts").get_by_role("listitem")
        await expect(cash).to_contain_text("$197,000.00")
        await expect(accounts).to_contain_text(["$99,000.00", "$98,000.00"])
        await expect(position(page, "SPY")).to_contain_text("joint")

        await button(accounts, "ira").click()
        await expect(cash).to_contain_text("$99,000.00")
        await expect(position(page, "KO")).to_be_visible()
        await expect(position(page, "SPY")).to_have_count(0)
        await page.get_by_role("combobox", name="Account").select_option("")
        await expect(cash).to_contain_text("$197,000.00")

        await button(accounts, "ira").click()
        await expect(cash).to_contain_text("$99,000.00")
        await page.reload()
        await expect(page.get_by_role("combobox", name="Account")).to_have_value("ira")
        await page.get_by_role("combobox", name="Account").select_option("")

        site.platform.revoke("id-joint")
        await site.announce("id-joint")
        await expect(accounts.filter(has_text="joint")).to_contain_text("Missing")
        await expect(figure(region(page, "Totals"), "Equity")).to_have_text("unknown")
        await expect(position(page, "KO")).to_be_visible()
        await expect(says(page, "Incomplete")).to_be_visible()
        await expect(region(page, "Allocation")).not_to_contain_text("$")


async def test_without_a_database_the_page_has_the_parts_that_need_none(browser, site):
    del site.variables["FOLIOCAST_DATABASE_URL"], site.variables["FOLIOCAST_APPROVE_OVER"]
    site.platform.fill(symbol="KO", quantity=10)
    async with checked_page(browser, await started_site(site)) as page:
        await expect(position(page, "KO")).to_be_visible()
        await expect(region(page, "Trades")).to_contain_text("Bought 10 KO")
        await expect(region(page, "What if")).to_contain_text("Equity then")
        await expect(region(page, "Performance")).to_contain_text("FOLIOCAST_DATABASE_URL")
        for absent in button(page, "Halt"), region(page, "Alerts"), region(page, "Audit trail"):
            await expect(absent).to_have_count(0)
