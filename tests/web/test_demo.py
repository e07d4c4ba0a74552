"""`foliocast web --demo`. With INSTALLED_FOLIOCAST, it is that program that is tested."""

import os
import re
import signal
import time

import pytest
from playwright.async_api import expect

from tests.harness.browser import button, checked_page, region
from tests.harness.processes import FOLIOCAST, clean_environ, nats_program
from tests.harness.stacks import processes_in
from tests.harness.web_server import web_process

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_demo_needs_no_node_shows_a_year_fills_what_is_approved_and_leaves_nothing(browser, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    environ = clean_environ(
        tmp_path / "home", TMPDIR=temporary, PATH=tmp_path / "no-programs", FOLIOCAST_NATS_SERVER=nats_program()
    )
    program = os.environ.get("INSTALLED_FOLIOCAST", FOLIOCAST)
    async with web_process(tmp_path, environ, "--demo", program=program) as (process, link):
        async with checked_page(browser, link) as page:
            curve = page.get_by_role("slider", name="Equity over time")
            await curve.press("Home")
            await expect(curve).to_have_attribute("aria-valuenow", "0")
            first_day = re.match(r"\w+ \d+, \d+", await curve.get_attribute("aria-valuetext"))[0]
            assert time.time() - time.mktime(time.strptime(first_day, "%b %d, %Y")) > 355 * 86_400
            assert int(await curve.get_attribute("aria-valuemax")) > 50
            await expect(region(page, "Performance")).to_contain_text("The same money in SPY")
            await expect(region(page, "Positions")).to_contain_text(re.compile(r"\d (call|put), "))
            await expect(region(page, "Open orders")).to_contain_text("Working")
            await expect(region(page, "Totals")).not_to_contain_text("unknown")

            waiting = region(page, "An order waits for you")
            await expect(waiting).to_contain_text("MSFT")
            shares = re.search(r"Buy (\d+) MSFT", await waiting.inner_text())[1]
            await button(waiting, "Approve").click()
            await expect(page.get_by_role("status")).to_contain_text("Approved")
            await expect(region(page, "Trades").get_by_role("listitem").first).to_contain_text(f"Bought {shares} MSFT")
            await expect(waiting).to_have_count(0)

        assert list(temporary.iterdir())
        process.popen.send_signal(signal.SIGINT)
        await process.exited()
    assert "Traceback" not in process.log
    assert processes_in(tmp_path) == []
    assert list(temporary.iterdir()) == []
    assert not (tmp_path / "home").exists()
