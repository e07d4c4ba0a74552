"""The page as an MCP App, under the official host bridge."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.harness.browser import (
    NARROW,
    WIDE,
    assert_no_sideways_scroll,
    button,
    checked_page,
    figure,
    npm_file,
    position,
    region,
    serious_violations,
)
from tests.harness.browser_programs import NODE_MODULES
from tests.harness.waiting import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

URI = "ui://foliocast/portfolio"
TABS = {"Positions": "Positions", "Activity": "Trades", "What if": "What if", "Overview": "Performance"}
"""With a region that each has."""


@pytest.fixture(scope="session")
def host_script():
    command = [npm_file(".bin/esbuild"), "--bundle", Path(__file__).with_name("chat_host.js")]
    environ = os.environ | {"NODE_PATH": str(NODE_MODULES)}
    return subprocess.run(command, env=environ, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextlib.asynccontextmanager
async def chat(browser, host_script, agent):
    """Yields the host's page and the app's frame."""

    async def call_tool(name, arguments):
        result = await agent.client.call_tool(name, arguments)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    [resource] = (await agent.client.read_resource(URI)).contents
    async with checked_page(browser) as host:
        await host.expose_function("callTool", call_tool)
        await host.add_script_tag(content=host_script)
        shown = {"html": resource.text, "result": await call_tool("show_portfolio", {}), "theme": "dark"}
        await host.evaluate("shown => showApp(shown)", shown)
        await expect(region(host.frame_locator("iframe"), "Totals")).to_be_visible()
        yield host, host.frames[1]


async def test_the_app_shows_the_account_and_follows_a_trade(browser, host_script, site):
    site.platform.fill(symbol="SPY", quantity=10, price=100)
    await site.worker()
    async with site.agent_process() as agent, chat(browser, host_script, agent) as (_, app):
        await expect(figure(region(app, "Totals"), "Cash")).to_contain_text("$99,000.00")

        await agent.trade("buy", 3, "KO")
        plan = await agent.plan("buy", 400, "KO")
        assert (await agent.confirm(plan))["status"] == "awaiting_approval"
        await button(app, "Positions").click()
        await expect(position(app, "KO").get_by_role("cell").first).to_have_text("3")
        await expect(app.get_by_text("An order waits for approval")).to_be_visible()

        await button(app, "Overview").click()
        await expect(app.get_by_role("slider", name="Equity over time")).to_be_visible()
        await button(app, "What if").click()
        await expect(figure(region(app, "What if"), "Profit")).to_contain_text("\N{MINUS SIGN}$")
        await app.get_by_role("slider", name="Prices", exact=True).press("End")
        await expect(figure(region(app, "What if"), "Profit")).to_contain_text("+$")
        await expect(app.get_by_role("slider", name="Profit against the move of prices")).to_be_visible()

        for tab, part in TABS.items():
            await button(app, tab).click()
            await expect(region(app, part)).to_be_visible()
            for name in "Approve", "Reject", "Halt", "Resume":
                await expect(button(app, name)).to_have_count(0)


async def test_the_app_takes_its_hosts_theme_reports_its_size_and_is_accessible(browser, host_script, site):
    site.platform.fill(symbol="SPY", price=1)
    site.platform.fill(symbol="AAPL", price=5000)
    await site.worker()
    async with site.agent() as agent, chat(browser, host_script, agent) as (host, app):

        async def has_light_text():
            red = await app.evaluate("parseInt(getComputedStyle(document.body).color.slice(4))")
            return red > 128

        async def has_dark_text():
            return not await has_light_text()

        async def fills_its_frame():
            return await app.evaluate("Math.abs(document.body.getBoundingClientRect().height - innerHeight) <= 1")

        async def assert_accessible(size):
            await host.set_viewport_size(size)
            for tab, part in TABS.items():
                await button(app, tab).click()
                await expect(region(app, part)).to_be_visible()
                await expect(app.get_by_text("Loading…")).to_have_count(0)
                await until(fills_its_frame)
                await assert_no_sideways_scroll(app)
                assert await serious_violations(app) == [], tab

        assert await has_light_text()
        await assert_accessible(WIDE)
        await host.evaluate("bridge.setHostContext({theme: 'light'})")
        await until(has_dark_text)
        await assert_accessible(NARROW)

        assert await host.evaluate("bridge.teardownResource({})") == {}


async def test_the_tool_names_its_page_and_a_client_without_apps_gets_a_text(site):
    site.platform.fill(symbol="KO", quantity=10, price=100)
    async with site.agent() as agent:
        [tool] = [tool for tool in (await agent.client.list_tools()).tools if tool.name == "show_portfolio"]
        [listed] = [each for each in (await agent.client.list_resources()).resources if str(each.uri) == URI]
        [resource] = (await agent.client.read_resource(URI)).contents
        answer = await agent.call("show_portfolio")

    assert tool.meta["ui"]["resourceUri"] == URI
    assert listed.mime_type == resource.mime_type == "text/html;profile=mcp-app"
    for code in "/api/", "fetch(", "EventSource", '"Approve"', '"approve"', '"Halt"', '"halt"', '"resume"':
        assert code not in resource.text
    assert "cash $99,000.00" in answer["summary"]
    assert "1 position: KO $" in answer["summary"]
    assert answer["freshness"]["source"] == "direct"
